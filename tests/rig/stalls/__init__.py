"""Plants hangs, slow ranks and deaths in real jobs, and scores what `snap` and `catch` say."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.rig import launchers, toolchain
from tests.terminal import descendants

JOB = Path(__file__).with_name("job.py")
CUDAVIEW = [sys.executable, "-m", "cudaview"]
SIZE = 3
_WITHOUT_A_LINE = ("stop", "exit")


class Case(NamedTuple):
    launcher: str
    wait: str
    fault: str
    rank: int
    ending: str = ""  # under `catch`: `itself`, `time-out` or `stall`. Without one, `snap` looks at it
    size: int = SIZE  # only torchrun can start another number

    def __str__(self):
        return "-".join(map(str, filter(lambda part: part != "", self[:5])))

    @property
    def argv(self):
        words = [JOB, *self[:4]]
        if self.launcher == "torchrun":
            return launchers.torchrun(self.size, *words)
        python = ["env", "GLOO_SOCKET_IFNAME=lo", "OMP_NUM_THREADS=1", launchers.torch_python(), *words]
        return launchers.mpiexec(SIZE, *python) if self.launcher == "mpi" else launchers.isolated(*python)

    @property
    def line(self):
        lines = enumerate(JOB.read_text().splitlines(), 1)
        return (
            None if self.fault in _WITHOUT_A_LINE else next(n for n, line in lines if line.endswith(f"# {self.fault}"))
        )


_WAITS = ("ddp", "reduce", "work", "fsdp", "barrier", "dtensor", "thread", "future", "ring", "objects")
_FAULTS = (
    "sleep", "lock", "file", "socket", "regex", "child", "queue", "pool", "poll", "loop", "worker", "stop",
    "slow-input", "slow-code",
)  # fmt: skip
_LAUNCHERS = ("torchrun", "mpi", "spawn")
PLANTED = [
    *(Case(_LAUNCHERS[n % 3], _WAITS[n * 7 % 10], _FAULTS[n % 14], n // 2 % SIZE) for n in range(28)),
    *(Case(launcher, "ddp", fault, 1, "itself") for launcher in _LAUNCHERS for fault in ("raise", "crash")),
    Case("torchrun", "ddp", "file", 2, "time-out"),
    Case("spawn", "barrier", "queue", 0, "time-out"),
    Case("mpi", "work", "lock", 1, "stall"),
    Case("torchrun", "fsdp", "worker", 0, "stall"),
]
HEALTHY = [
    Case("torchrun", "ddp", "uneven", 0),
    Case("mpi", "reduce", "checkpoints", 0),
    Case("spawn", "fsdp", "computes", 0),
    Case("torchrun", "thread", "none", 0),
    Case("spawn", "work", "long-steps", 0),
]


@contextlib.contextmanager
def running(case, *before, **env):
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/errors", "w") as errors:
        env = os.environ | {"PYTHONPATH": str(toolchain.ROOT)} | env
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors, "start_new_session": True}
        with subprocess.Popen([*before, *case.argv], cwd=folder, env=env, **options) as job:
            try:
                said = b""
                while said.count(b"ready") < case.size:
                    said += (more := job.stdout.readline())
                    assert more, Path(errors.name).read_text()
                yield job, Path(folder)
            finally:
                for pid in (*descendants(job.pid), job.pid) if job.returncode is None else ():
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)


def snap(job, *options):
    argv = [*CUDAVIEW, "snap", "--json", *options, str(job.pid)]
    return json.loads(subprocess.run(argv, cwd=toolchain.ROOT, capture_output=True).stdout)


def report_on(case):
    if not case.ending:
        with running(case) as (job, _):
            return snap(job, "--for", "6s")
    options = ["--stall", "6s"] * (case.ending == "stall")
    env = {"TIME_OUT": "20"} if case.ending == "time-out" else {}
    with running(case, *CUDAVIEW, "catch", "--report", "report.json", *options, **env) as (job, folder):
        job.stdout.read()
        job.wait()
        return json.loads((folder / "report.json").read_text())


def score(case, report):
    """Gives `named` if the first finding has the culprit and its line, and `innocent` if any blames another."""
    first, *_ = findings = report["findings"] or [{}]
    blaming = [each for each in findings if each.get("waiting_ranks") or each.get("id") in ("straggler", "slow-rank")]
    if any(set(each.get("ranks", ())) - {case.rank} for each in blaming):
        return "innocent"
    line = first.get("line") or first.get("surfaced_at", {}).get("line")
    return "named" if first.get("ranks") == [case.rank] and line == case.line else "missed"
