"""A real Slurm of two nodes, on this machine, inside a network namespace of its own."""

import contextlib
import os
import signal
import subprocess

from tests.conftest import missing, need
from tests.rig.launchers import isolated

CONFIGURATION = """ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
SlurmctldLogFile={folder}/controller.log
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 Port=17001 CPUs=4
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.1 Port=17002 CPUs=4
PartitionName=all Nodes=n1,n2 Default=YES OverSubscribe=FORCE
"""
# Slurm resolves no address on a machine that has only 127.0.0.1.
START = """cd "$0"
ip addr add 192.0.2.1/32 dev lo
head -c 64 /dev/urandom >key && chmod 600 key
munged -F -f --socket="$0/munge" --key-file="$0/key" --pid-file="$0/munge.pid" --seed-file="$0/seed" 2>munge.log &
until [ -S munge ]; do sleep 0.1; done
slurmctld -D -c 2>/dev/null &
for node in n1 n2; do slurmd -D -N $node 2>/dev/null & done
until [ "$(sinfo -h -t idle -o %D 2>/dev/null)" = 2 ]; do sleep 0.2; done
echo ready
wait
"""


@contextlib.contextmanager
def cluster(folder):
    """Gives the words to put before a Slurm command."""
    os.environ["PATH"] += "" if "/usr/sbin" in os.environ["PATH"] else ":/usr/sbin"
    need("munged", "slurmctld", "slurmd", "srun", "nsenter")
    if os.getuid():
        missing("root, for Slurm")
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, host=os.uname().nodename.split(".")[0]))
    setting = f"SLURM_CONF={folder}/slurm.conf"
    argv = isolated("env", setting, "sh", "-c", START, folder)
    with subprocess.Popen(argv, stdout=subprocess.PIPE, start_new_session=True) as daemons:
        try:
            assert daemons.stdout.readline() == b"ready\n"
            yield ["nsenter", f"--net=/proc/{daemons.pid}/ns/net", "env", setting]
        finally:
            os.killpg(daemons.pid, signal.SIGTERM)
