"""How fast logs are read: a training job's output, a sanitizer's flood, the back end's log, and a folder."""

import gzip
import re
import tempfile
import time
from pathlib import Path

from cudaview.logs import stream
from cudaview.logs.reader import read
from scripts.benches.measure import CUDAVIEW, cost, medians, report, seconds
from tests.logs.test_logs import LOGS, SAMPLES, nvlog, text_of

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
    report("its time, against grep -ci error", ours / grep, "times", 8)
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
        back_end(Path(scratch, "nvlog"))
        flood(Path(scratch, "sanitizer"))
