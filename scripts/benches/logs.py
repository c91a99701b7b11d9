"""How fast logs are read: a training job's output, floods, folders, flight records and the back end's log."""

import gzip
import pickle
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from cudaview.logs import stream
from cudaview.logs.reader import read
from scripts.benches.measure import CUDAVIEW, ENV, GDB, cost, medians, report, seconds
from tests.logs.forms import prefixed
from tests.logs.test_logs import LOGS, SAMPLES, nvlog, text_of
from tests.rig.sshd import Server

ROUND_TRIP = 0.4  # seconds. It must stand out from the noise of reading 1,000 logs
RECORD = re.compile(r"(\d\d):(\d\d):(\d\d):(\d{3})\|(\w{3})\|")
FAILURE = LOGS / "jobs/timeout-after-crash.log"


def elapsed(work) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def fill(path: Path, chunk: str, size: int) -> None:
    with path.open("ab") as file:
        while file.tell() < size:
            file.write(chunk.encode())


def training_line(step: int) -> str:
    """Gives what jobs print while all is well: metrics, a progress bar, colours, and NCCL's chatter."""
    rank, loss = step % 8, step * 0.37 % 5
    if step % 10 == 3:
        return f"\r {step % 100:3}%|{'█' * (step % 20):<20}| {step}/90000 [01:02<12:34:56, 3.1it/s, loss={loss:.3f}]"
    if step % 10 == 6:
        return f"\x1b[1;36m(Worker_TP{rank} pid=41{rank})\x1b[0m INFO 01-02 10:00:00 [log.py:12] KV cache: 3%\n"
    if step % 100 == 9:
        return f"node7:41{rank}:46{rank} [{rank}] NCCL INFO Channel 00/0 : {rank}[{rank}] -> 0[0] via P2P/CUMEM\n"
    return (
        f"[rank{rank}]: 2026-01-02 10:00:{step % 60:02} INFO train.py:212 step {step} | loss {loss:.4f} | lr 3.0e-04 "
        f"| top-1 error {loss / 9:.3f} | cuda:{rank} memory allocated {step % 79} GiB\n"
    )


def training(path: Path) -> None:
    fill(path, "".join(map(training_line, range(20_000))), 5 * 10**8)
    with path.open("a") as file:
        file.write(FAILURE.read_text())
    grep, ours = medians(
        lambda: seconds("grep", "-ci", "error", path), lambda: seconds(*CUDAVIEW, "explain", path), runs=3
    )
    report("500 MB of training output", path.stat().st_size / 1e6 / ours, "MB/s")
    report("its time, against grep -ci error", ours / grep, "times", 5)
    report("its peak memory", cost(*CUDAVIEW, "explain", path)[1], "MB", 100)
    path.unlink()


def folder(path: Path) -> None:
    path.mkdir()
    (path / "job.log").write_text(FAILURE.read_text())
    for name in ("model.safetensors", "optimizer.pt", "shard_0"):
        with (path / name).open("wb") as file:
            file.write(b"PK\3\4")
            file.truncate(20 << 30)
    alone, among = medians(
        lambda: seconds(*CUDAVIEW, "explain", path / "job.log"), lambda: seconds(*CUDAVIEW, "explain", path)
    )
    report("a failed job's log", alone, "s")
    report("a folder with that and 60 GB of checkpoints", among / alone, "times", 1.3)


def traceback(rank: int, error: str) -> str:
    frames = "".join(
        f'  File "/srv/net/part{n}.py", line {7 * n}, in forward\n    x = self.part{n}(x)\n' for n in range(24)
    )
    return prefixed(f"[rank{rank}]: ")(f"Traceback (most recent call last):\n{frames}{error}\n")


FLOODS = {
    "tracebacks": lambda n: traceback(n % 8, f"KeyError: 'sample {n}'"),
    "errors": lambda n: f"ERROR 01-02 10:00:{n % 60:02} [engine.py:9] request {n}: CUDA error: misaligned address\n",
    "warnings": lambda n: f"[rank{n % 8}]: WARNING step {n}: CUDA out of memory. Tried to allocate {n % 99}.00 MiB\n",
    "asserts": lambda n: (
        f"pick.cu:41: pick: block: [{n // 64},0,0], thread: [{n % 64},0,0] Assertion `i < n` failed.\n"
    ),
}


def floods(path: Path) -> None:
    for name, line in FLOODS.items():
        fill(path, "".join(map(line, range(5000))), 10**8)
        bare, ours = medians(
            lambda: seconds(sys.executable, "-c", "import sys\nfor line in open(sys.argv[1]): pass", path),
            lambda: seconds(*CUDAVIEW, "explain", path),
            runs=3,
        )
        report(f"100 MB of {name}, against a bare loop over its lines", ours / bare, "times", 20)
        path.unlink()


def remote_folder(path: Path) -> None:
    (logs := path / "logs").mkdir(parents=True)
    for rank in range(1000):
        steps = "".join(f"[rank{rank}]: step {step} loss 0.{step}\n" for step in range(1000))
        (logs / f"rank{rank}.log").write_text(steps + traceback(rank, "KeyError: 'labels'"))
    servers = [Server(path / name, GDB, delay) for name, delay in (("quick", 0), ("slow", ROUND_TRIP / 2))]

    def explain(server: Server) -> float:
        with mock.patch.dict(ENV, PATH=server.path):
            return seconds(*CUDAVIEW, "explain", "--ssh", "far", logs)

    near, far = medians(*(lambda server=server: explain(server) for server in servers), runs=3)
    report("a remote folder of 1,000 logs, with no delay", near, "s")
    report("its round trips, ssh's own among them", round((far - near) / ROUND_TRIP), "trips", 48)
    report("its peak memory", cost(*CUDAVIEW, "explain", "--via", "env", logs)[1], "MB", 200)


def write_records(path: Path, ranks: int, group: int = 8) -> None:
    """Writes full rings of 2,000 calls with 40 frames each, half of them in a group of a few ranks. Rank 5 is late."""
    path.mkdir()
    frames = [{"name": f"forward{n}", "filename": f"/srv/net/part{n}.py", "line": n} for n in range(400)]

    def entry(number: int, own: str) -> dict:
        done, tensors = number < 50_000, {"sizes": [[2048, 512]], "dtypes": ["BFloat16"]}
        return {
            "record_id": number, "collective_seq_id": number // 2, "op_id": number // 2, "p2p_seq_id": 0,
            "process_group": (own, "tensor") if number % 2 else ("0", "default_pg"), "pg_id": number % 2,
            "profiling_name": "nccl:all_reduce", "is_p2p": False, "thread_name": "python", "thread_id": "1",
            "state": "completed" if done else "scheduled", "retired": done, "timeout_ms": 600_000,
            "time_created_ns": 18 * 10**17 + number * 10**6, "frames": frames[number % 360 :][:40],
            "time_discovered_started_ns": None, "time_discovered_completed_ns": None,
            **{f"{side}_{key}": list(value) for side in ("input", "output") for key, value in tensors.items()},
        }  # fmt: skip

    for rank in range(ranks):
        first, own, last = rank - rank % group, str(rank // group + 1), 50_000 - (rank == 5)
        if rank not in (first, 5):
            (path / f"trace_{rank}").hardlink_to(path / f"trace_{first}")
            continue
        members = {"0": range(ranks), own: range(first, first + group)}
        config = {name: {"name": name, "desc": "", "ranks": str(list(of))} for name, of in members.items()}
        entries = [entry(number, own) for number in range(last - 1999, last + 1)]
        record = {"version": "2.10", "pg_config": config, "pg_status": {}, "entries": entries}
        (path / f"trace_{rank}").write_bytes(pickle.dumps(record, 2))


def flight_records(path: Path) -> None:
    path.mkdir()
    for ranks in (128, 1024, 4096):
        write_records(path / str(ranks), ranks)
    if peer := shutil.which("torchfrtrace"):
        theirs, ours = medians(
            lambda: seconds(peer, path / "128", "--prefix", "trace_"),
            lambda: seconds(*CUDAVIEW, "explain", path / "128"),
            runs=3,
        )
        report("128 full flight records, against torchfrtrace", theirs / ours, "times", 15, at_least=True)
    (some, _), (many, megabytes) = (cost(*CUDAVIEW, "explain", path / name) for name in ("1024", "4096"))
    report("4,096 of them", many, "s")
    report("the time for each, against 1,024", many / some / 4, "times", 1.2)
    report("its peak memory", megabytes, "MB", 200)


def back_end(path: Path) -> None:
    real = SAMPLES / "backend-nvlog.txt.gz"
    path.write_bytes(gzip.decompress(real.read_bytes()) if real.exists() else nvlog(5000).encode() * 10)
    bare, ours, command = medians(
        lambda: elapsed(lambda: sum(1 for _ in RECORD.finditer(path.read_text()))),
        lambda: elapsed(lambda: read(stream.blocks(path.open("rb")))),
        lambda: seconds(*CUDAVIEW, "explain", path),
    )
    kind = "real" if real.exists() else "made-up"
    report(f"a regex pass over {path.stat().st_size / 1e6:.0f} MB of {kind} NVLOG", bare, "s")
    report("reading it takes", ours / bare, "times", 10)
    report("the whole command", command, "s")


def flood_chunk() -> str:
    record, records = "".join(text_of("memcheck").splitlines(keepends=True)[1:10]), []
    for n in range(20_000):
        thread = record.replace("(101,0,0) in block (1,", f"({n % 256},0,0) in block ({n // 256},")
        records.append(thread.replace("0x7f398000", f"0x7f39{n:04x}"))
    return "".join(records)


def flood(path: Path) -> None:
    chunk, rates = flood_chunk(), []
    for size in (10**8, 10**9):
        fill(path, chunk, size)
        taken, megabytes = cost(*CUDAVIEW, "explain", path)
        rates.append(taken / path.stat().st_size)
    report("a sanitizer log of 1 GB", taken, "s", 39)
    report("its peak memory", megabytes, "MB", 100)
    report("its time for each byte, against 100 MB", rates[1] / rates[0], "times", 1.2)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        training(Path(scratch, "training"))
        folder(Path(scratch, "run"))
        floods(Path(scratch, "flood"))
        remote_folder(Path(scratch, "remote"))
        flight_records(Path(scratch, "flight"))
        back_end(Path(scratch, "nvlog"))
        flood(Path(scratch, "sanitizer"))
