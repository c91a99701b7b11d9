"""A job does the same with `catch` as without it. Each case runs both ways."""

import os
import shlex
import signal
import subprocess
import sys

import pexpect
import pytest

from tests.rig import launchers, toolchain

CATCH = [sys.executable, "-m", "cudaview", "catch"]
ENV = {"PYTHONPATH": str(toolchain.ROOT)}
COUNT = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN, signal.SIGRTMIN + 1])  # these queue, so none is merged
print("up", flush=True)
count = 0
while signal.sigwaitinfo([signal.SIGRTMIN, signal.SIGRTMIN + 1]).si_signo == signal.SIGRTMIN:
    count += 1
print(count)
"""
# `$C` is nothing, or `cudaview catch`.
SCRIPTS = {
    "descriptors": "$C cat <(echo open)",
    "the list of descriptors": "$C ls /proc/self/fd 7</dev/null",
    "order in a file": "$C sh -c 'for i in 1 2 3; do echo out$i; echo err$i >&2; done' >both 2>&1; cat both",
    "order in a pipe": "$C sh -c 'for i in 1 2 3; do echo out$i; echo err$i >&2; done' 2>&1 | cat",
    "a late worker": "mkfifo go; { $C sh -c '(read _ <go; echo a >&2; echo b) &'; echo >go; rm go; } 2>&1 | cat",
    "no #!": "echo 'echo $1' >plain; chmod +x plain; $C ./plain word",
    "closed errors": "$C sh -c 'echo hi; ls /proc/$$/fd' 2>&-",
    "closed input": "$C sh -c 'ls /proc/$$/fd' <&-",
    "a reader that leaves": "$C sh -c 'yes >&2' 2>&1 | head -1; echo ${PIPESTATUS[0]}",
    "ignored signals": "trap '' HUP USR1; $C grep '^Sig[IB]' /proc/self/status",
    "limits and the mask": "ulimit -c 0; umask 027; $C sh -c 'ulimit -a; umask'",
    "input": "printf 'a\\nb\\n' | { $C sh -c 'read line; echo $line'; cat; }",
    "a full disk": "$C sh -c 'exit 7' >/dev/full 2>/dev/null; echo $?",
    "a variable": "env FOO=0 $C ${C:+FOO=1} sh -c 'echo ${C:+1}${C:-0}$FOO' | grep -c '00$\\|1$'",
}


def both_ways(run):
    alone, caught = run([]), run(CATCH)
    assert caught == alone
    return alone


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_a_script(script, tmp_path):
    def run(prefix):
        env = os.environ | ENV | {"C": " ".join(prefix)}
        done = subprocess.run(["bash", "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    assert both_ways(run)[1]


@pytest.mark.parametrize("send", [os.killpg, os.kill])
def test_a_signal_arrives_once(send, tmp_path):
    def run(prefix):
        argv = [*prefix, sys.executable, "-c", COUNT]
        with subprocess.Popen(argv, cwd=tmp_path, stdout=subprocess.PIPE, start_new_session=True) as job:
            job.stdout.readline()
            send(job.pid, signal.SIGRTMIN)
            os.kill(job.pid, signal.SIGRTMIN + 1)
            return job.stdout.read()

    assert both_ways(run) == b"1\n"


@pytest.mark.parametrize("name", ["INT", "TERM", "SEGV", "KILL"])
def test_it_dies_of_the_jobs_signal(name, tmp_path):
    def run(prefix):
        return subprocess.run([*prefix, "sh", "-c", f"kill -{name} $$"], cwd=tmp_path, capture_output=True).returncode

    assert both_ways(run) == -signal.Signals[f"SIG{name}"]


def test_on_a_terminal(tmp_path):
    """Keys, the size, job control, and a loop that Ctrl-C ends."""

    def run(prefix):
        shell = pexpect.spawn("bash --norc --noediting", cwd=tmp_path, env=os.environ | ENV | {"PS1": "@@"}, timeout=60)
        job = shlex.join([*prefix, "sh", "-c", 'echo u"p"; read key; stty size <&2; echo $key$key; read _'])
        shell.sendline(f"for i in 1 2; do {job}; done; echo went-$((1+1))")
        shell.expect("up")
        shell.setwinsize(33, 99)
        shell.sendline("q")
        shell.expect(r"33 99\s+qq")
        shell.sendintr()
        shell.expect("@@")
        after_the_loop = shell.before
        shell.sendline(job)
        shell.expect("up")
        shell.sendcontrol("z")
        shell.expect("Stopped")
        shell.sendline("fg")
        shell.sendline("z")
        shell.expect("zz")
        shell.close(force=True)
        return b"went-2" in after_the_loop, b"up" in after_the_loop

    assert both_ways(run) == (False, False)


@pytest.mark.parametrize("inside", [False, True])
def test_under_real_mpi(inside, tmp_path):
    program = launchers.mpi_program(toolchain.KERNELS / "ranks.c")

    def run(prefix):
        argv = launchers.mpiexec(3, *prefix, program) if inside else [*prefix, *launchers.mpiexec(3, program)]
        done = subprocess.run(argv, cwd=tmp_path, env=os.environ | ENV, capture_output=True, text=True)
        return done.returncode, sorted(done.stdout.splitlines()), done.stderr

    assert both_ways(run) == (0, [f"rank {rank} of 3" for rank in range(3)], "")
