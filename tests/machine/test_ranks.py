"""Finding the ranks among a launcher's descendants."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

from cudaview.errors import CudaviewError
from cudaview.machine import ranks
from cudaview.machine.local import LocalMachine

# Each line of output says that one more process is up.
WORKER = """
import os, subprocess, sys, time
if sys.argv[1:] == ["with-helper"]:
    os.fork()
elif sys.argv[1:]:
    for rank in sys.argv[1:]:
        subprocess.Popen([*sys.orig_argv[:3], "with-helper"], env={**os.environ, "RANK": rank})
os.write(1, b"up\\n")
time.sleep(300)
"""


@contextlib.contextmanager
def job(script, processes, **variables):
    env = {"PATH": os.environ["PATH"], "PYTHON": sys.executable, "WORKER": WORKER, **variables}
    with subprocess.Popen(["sh", "-c", script], env=env, stdout=subprocess.PIPE, start_new_session=True) as launcher:
        try:
            for _ in range(processes):
                launcher.stdout.readline()
            yield launcher.pid
        finally:
            os.killpg(launcher.pid, signal.SIGKILL)


def found(*pids, **variables):
    with contextlib.closing(LocalMachine(os.environ | variables)) as machine:
        return ranks.find(machine, pids)


@pytest.mark.parametrize(
    ("script", "processes", "expected"),
    [
        ('"$PYTHON" -c "$WORKER" 1 0; :', 5, [0, 1]),
        ('SLURM_PROCID=3 "$PYTHON" -c "$WORKER" 6 7; :', 5, [6, 7]),
        ('for r in 0 1; do PMI_RANK=$r sh -c \'"$PYTHON" -c "$WORKER" | cat\' & done; wait', 2, [0, 1]),
        ('for r in 0 0; do RANK=$r "$PYTHON" -c "$WORKER" & done; wait', 2, [None, None]),
        ('"$PYTHON" -c "$WORKER"; :', 1, [None]),
    ],
)
def test_launchers_shells_and_helpers_are_left_out(script, processes, expected):
    with job(script, processes) as pid:
        listed = found(pid)
    assert [rank.rank for rank in listed] == expected
    assert all(rank.command.startswith(sys.executable) for rank in listed)


def test_with_no_pid_it_keeps_to_the_allocation_and_refuses_two_jobs():
    ours = {"SLURM_JOB_ID": str(os.getpid())}
    script = '"$PYTHON" -c "$WORKER" 0 1'
    with job(script, 5, **ours), job(script, 5, SLURM_JOB_ID="another"):
        assert [rank.rank for rank in found(**ours)] == [0, 1]
        second = job('RANK=5 "$PYTHON" -c "$WORKER"', 1, MASTER_PORT="1", **ours)
        with second, pytest.raises(CudaviewError, match="more than one job"):
            found(**ours)


def test_a_process_that_is_not_there():
    with pytest.raises(CudaviewError, match="no process 99999999"):
        found(99999999)
