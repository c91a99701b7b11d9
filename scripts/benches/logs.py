import gzip
import re
import tempfile
import time
from pathlib import Path

from tests.test_logs import SAMPLES, nvlog, text_of

from cudaview.logs import stream
from cudaview.logs.reader import read
from scripts.benches.measure import CUDAVIEW, cost, medians, report, seconds

RECORD = re.compile(r"(\d\d):(\d\d):(\d\d):(\d{3})\|(\w{3})\|")


def elapsed(work) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def back_end(path: Path) -> None:
    real = SAMPLES / "backend-nvlog.txt.gz"
    path.write_bytes(gzip.decompress(real.read_bytes()) if real.exists() else nvlog(5000).encode() * 10)
    bare, ours, command = medians(
        lambda: elapsed(lambda: sum(1 for _ in RECORD.finditer(path.read_text()))),
        lambda: elapsed(lambda: read(stream.blocks(str(path)))),
        lambda: seconds(*CUDAVIEW, "explain", path),
    )
    report(
        f"a regex pass over {path.stat().st_size / 1e6:.0f} MB of {'real' if real.exists() else 'made-up'} NVLOG",
        bare,
        "s",
    )
    report("reading it takes", ours / bare, "times", 10)
    report("the whole command", command, "s")


def flood(path: Path) -> None:
    record = "".join(text_of("memcheck").splitlines(keepends=True)[1:10])
    chunk = "".join(
        record.replace("(101,0,0) in block (1,", f"({n % 256},0,0) in block ({n // 256},").replace(
            "0x7f398000", f"0x7f39{n:04x}"
        )
        for n in range(20_000)
    ).encode()
    rates = []
    for size in (10**8, 10**9):
        with path.open("ab") as file:
            while file.tell() < size:
                file.write(chunk)
        taken, megabytes = cost(*CUDAVIEW, "explain", path)
        rates.append(taken / path.stat().st_size)
    report("a sanitizer log of 1 GB", taken, "s")
    report("its peak memory", megabytes, "MB", 150)
    report("its time for each byte, against 100 MB", rates[1] / rates[0], "times", 1.2)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        back_end(Path(folder, "nvlog"))
        flood(Path(folder, "sanitizer"))
