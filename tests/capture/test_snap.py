"""`snap` on running jobs: real torchrun, MPI and Slurm, and real cuda-gdb on the mock driver."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from cudaview.guard import variables
from cudaview.machine.local import LocalMachine
from cudaview.machine.processes import state_of
from tests.capture.test_capture import CUDAVIEW, cudaview
from tests.conftest import cuda_program, dump, need
from tests.rig import launchers, slurm, toolchain
from tests.terminal import Terminal, descendants

TRAIN = toolchain.ROOT / "examples/train.py"
ENV = {"PYTHONPATH": str(toolchain.ROOT)}
# A driver whose pipe needs more than one byte, in a container with a host name of its own.
SLOW_DRIVER = """
import os, shutil, sys
named = lambda name: os.environ[name].replace("%h", "trainer-0").replace("%p", str(os.getpid()))
os.mkfifo(named("CUDA_COREDUMP_PIPE"))
pipe, received = os.open(named("CUDA_COREDUMP_PIPE"), os.O_RDWR), 0
print("up", flush=True)
while received < 4096:
    received += len(os.read(pipe, 1 << 20))
shutil.copy(sys.argv[1], named("CUDA_COREDUMP_FILE"))
"""


@contextlib.contextmanager
def job(argv, lines, folder, **env):
    """Starts a job, and waits for some lines of its output."""
    options = {"cwd": folder, "env": os.environ | ENV | env, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([*map(str, argv)], **options) as process:
        try:
            for _ in range(lines):
                assert process.stdout.readline()
            yield process
        finally:
            for pid in (*descendants(process.pid), process.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def all_run(process):
    return process.poll() is None and not {state_of(LocalMachine(), pid) for pid in descendants(process.pid)} & {*"tT"}


def spin():
    need("nvcc", "g++")
    return toolchain.cuda_program(toolchain.ROOT / "examples/spin.cu")


def test_the_python_rank_that_holds_up_the_rest(tmp_path):
    with job([*CUDAVIEW, "catch", *launchers.torchrun(3, TRAIN, "late")], 3, tmp_path) as process:
        status, (first, tree), _ = cudaview(tmp_path, "snap", "--for", "3s", process.pid)
        assert first["key"] == "straggler||train.py:13|ranks"
        assert (status, first["id"], first["ranks"], first["waiting_ranks"]) == (1, "straggler", [1], [0, 2])
        assert "Rank 1 is at train.py:13, in load_batch" in first["evidence"][0]
        assert [line.strip() for line in tree["exhibits"][0]["lines"] if "rank" in line] == [
            "ranks 0-2",
            "rank 1",
            "ranks 0, 2",
        ]
        assert all_run(process)


def test_a_healthy_torchrun_job_is_the_same_under_catch(tmp_path):
    alone, caught = (
        subprocess.run(
            [*prefix, *launchers.torchrun(2, TRAIN)], cwd=tmp_path, env=os.environ | ENV, capture_output=True
        )
        for prefix in ([], [*CUDAVIEW, "catch"])
    )
    assert (caught.returncode, caught.stdout.count(b"at step 2"), len(caught.stderr)) == (0, 2, len(alone.stderr))


@pytest.mark.parametrize("route", [[], ["--via", "env"]])
def test_the_mpi_rank_that_skipped_a_barrier(route, newest_gdb, tmp_path):
    with job(launchers.mpiexec(3, launchers.mpi_program(toolchain.KERNELS / "ranks.c"), 2), 3, tmp_path) as process:
        _, (first, *_), _ = cudaview(tmp_path, "snap", "--attach", *route, "--gdb", newest_gdb, process.pid)
        assert (first["id"], first["ranks"], first["waiting_ranks"]) == ("straggler", [2], [0, 1])
        assert "ranks.c:7, in load_data" in first["evidence"][0] and "MPI_Barrier" in first["evidence"][1]
        assert all_run(process)


def test_a_gpu_is_read_and_its_job_goes_on(gdb, tmp_path):
    with job([spin()], 1, tmp_path) as process:
        status, (first, *_), _ = cudaview(tmp_path, "snap", "--attach", "--gdb", gdb, process.pid)
        assert (status, first["id"], first["line"]) == (0, "spin", 7)
        assert all_run(process)


def test_a_far_machine_needs_no_py_spy(server, tmp_path):
    server()
    script = "import time\ndef idle(): print(flush=True); time.sleep(999)\nidle()"
    (tmp_path / "idle.py").write_text(script)
    with job([sys.executable, "idle.py"], 1, tmp_path) as process:
        _, (stalled, tree), _ = cudaview(tmp_path, "snap", "--for", "2s", "--ssh", "far", process.pid)
        assert (stalled["id"], stalled["line"]) == ("job-stalled", 2)
        assert "| idle  idle.py:2" in tree["exhibits"][0]["lines"]


def test_a_dump_needs_consent(tmp_path):
    with job([*CUDAVIEW, "catch", spin()], 1, tmp_path) as process:
        with Terminal("snap", "--attach", "--gdb", "/bin/false", "--force", process.pid) as terminal:
            terminal.send("y\r").see("snap --yes").wait_for_exit()
        assert all_run(process)
        with Terminal("snap", "--yes", process.pid) as terminal:
            terminal.see("holds no exception", r"32 +waiting +spin.cu:8")
        assert process.wait() == -signal.SIGABRT


def test_yes_takes_dumps_by_the_drivers_own_names(tmp_path):
    env = {variables.TRIGGERED: "1", variables.PIPE: "pipe.%t", variables.FILE: "my core.%t.%p"}
    with job([spin()], 1, tmp_path, **env) as process:
        _, findings, said = cudaview("/", "snap", "--yes", process.pid)
        assert "no-exception" in [finding["id"] for finding in findings] and "my core." in said
        assert process.wait() == -signal.SIGABRT


def test_slow_drivers_are_all_asked_together(tmp_path):
    env = {variables.TRIGGERED: "1", variables.PIPE: "pipe.%h.%p", variables.FILE: "core.%h.%p"}
    rank = shlex.join([sys.executable, "-c", SLOW_DRIVER, dump("hang")[0]])
    with job(["sh", "-c", f"for r in 0 1 2; do RANK=$r {rank} & done; wait"], 3, tmp_path, **env) as process:
        _, (first, *_), _ = cudaview(tmp_path, "snap", "--yes", process.pid)
    times = [path.stat().st_mtime for path in tmp_path.glob("core.trainer-0.*")]
    assert first["ranks"] == [0, 1, 2] and max(times) - min(times) < 9  # one after another, they are 10 s apart


def test_every_rank_runs_again_after_a_kill(newest_gdb, tmp_path):
    with job([spin()], 1, tmp_path) as process:
        status = Path(f"/proc/{process.pid}/status")
        with subprocess.Popen([*CUDAVIEW, "snap", "--attach", "--gdb", newest_gdb, str(process.pid)]) as snap:
            while "TracerPid:\t0" in status.read_text():
                assert snap.poll() is None
            snap.kill()
        while "TracerPid:\t0" not in status.read_text():
            pass
        assert all_run(process)


def test_a_rank_that_cannot_be_read_is_listed(tmp_path):
    with job(["sh", "-c", "echo; exec sleep 999"], 1, tmp_path) as process:
        _, (finding,), _ = cudaview(tmp_path, "snap", "--no-attach", process.pid)
    assert finding["id"] == "rank-not-python"


@pytest.fixture(scope="module")
def cluster():
    folder = Path(tempfile.mkdtemp())  # munge's socket needs a short path
    with slurm.cluster(folder) as prefix:
        yield prefix
    shutil.rmtree(folder, ignore_errors=True)


def test_via_srun(cluster, capsys, tmp_path):
    via = shlex.join([*cluster, "srun", "--unbuffered"])
    status, (finding,), _ = cudaview(tmp_path, "explain", "--via", f"{via} -N1 -n1", dump("fault")[0])
    assert (status, finding["lanes"]) == (1, [16])
    status, _, said = cudaview(tmp_path, "explain", "--via", f"{via} -N2 -n2", dump("fault")[0])
    assert status == 2 and "-N1 -n1" in said


def test_the_reports_of_two_nodes_merge(cluster, tmp_path):
    """The nodes share this machine, so each task of `snap` is given the rank of its own node."""
    rank = f"echo $$ >pid.$SLURM_PROCID; RANK=$SLURM_PROCID exec {launchers.torch_python()} {TRAIN} late"
    env = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500", "GLOO_SOCKET_IFNAME": "lo"}
    with job([*cluster, "srun", "-N2", "-u", *CUDAVIEW, "catch", "sh", "-c", rank], 2, tmp_path, **env):
        try:
            snap = f"{shlex.join(CUDAVIEW)} snap --for 3s --json $(cat pid.$SLURM_PROCID)"
            argv = [*cluster, "srun", "-N2", "-o", "snap.%n.json", "sh", "-c", snap]
            subprocess.run(argv, cwd=tmp_path, env=os.environ | ENV)
        finally:
            subprocess.run([*cluster, "scancel", "--signal=KILL", "--user=root"])
    alone, _ = json.loads((tmp_path / "snap.0.json").read_text())["findings"]
    assert (alone["id"], alone["hosts"]) == ("job-stalled", ["n1"]) and "Rank 1 was not seen" in alone["evidence"][-1]
    _, (first, _), _ = cudaview(tmp_path, "explain", "snap.0.json", "snap.1.json")
    assert (first["id"], first["ranks"], first["waiting_ranks"]) == ("straggler", [1], [0])
    assert first["hosts"] == ["n2"]


def test_a_crash_on_one_node(cluster, tmp_path):
    argv = [
        *cluster,
        "srun",
        "-N2",
        *CUDAVIEW,
        "catch",
        "sh",
        "-c",
        f"exec {cuda_program('gather')} $((SLURM_PROCID + 1))",
    ]
    assert (
        subprocess.run(argv, cwd=tmp_path, env=os.environ | ENV, capture_output=True).returncode == 128 + signal.SIGABRT
    )
    _, (first, *_), _ = cudaview(tmp_path, "explain", *tmp_path.glob("cudaview-dumps/*/report.json"))
    assert (first["ranks"], first["line"], first["lanes"]) == ([1], 3, [5])


@pytest.mark.parametrize(
    ("error", "action"),
    [
        ("CUDA error: uncorrectable ECC error encountered", "exclude-node"),
        ("OSError: [Errno 116] Stale file handle", "retry"),
    ],
)
def test_a_batch_script_acts_on_the_report(error, action, cluster, tmp_path):
    os.mkfifo(elsewhere := tmp_path / "elsewhere")
    job = f"[ $SLURMD_NODENAME = n1 ] || exec echo $SLURMD_NODENAME >elsewhere; echo '{error}' >&2; exit 1"
    env = os.environ | ENV | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def run(*argv):
        return subprocess.run([*cluster, *argv], cwd=tmp_path, env=env, capture_output=True, text=True).stdout.strip()

    number = run("sbatch", "--parsable", "-w", "n1", toolchain.ROOT / "examples/requeue.sbatch", "sh", "-c", job)
    try:
        if action == "exclude-node":
            assert elsewhere.read_text() == "n2\n"
        while action == "retry" and "Restarts=1" not in (shown := run("scontrol", "show", "job", number)):
            assert "JobState=FAILED" not in shown
    finally:
        run("scancel", number)
    assert json.loads((tmp_path / f"report.{number}.json").read_text())["findings"][0]["action"] == action
