import os
import sys
import time

import cudaview
from scripts.benches.measure import ENV, GDB, bare_gdb, medians, report, seconds
from tests.conftest import cuda_program
from tests.faces.dap_client import Client
from tests.rig.toolchain import KERNELS

SOURCE, LINE = KERNELS / "live/looping.cu", 9


def _each(step, blocks: int) -> float:
    """On a full GPU, the mock driver takes a second for a step."""
    count, began = 90 if blocks == 2 else 6, time.perf_counter()
    for _ in range(count):
        step()
    return (time.perf_counter() - began) / count


def bare(program: str, blocks: int) -> float:
    with bare_gdb(program) as ask:
        ask(f"-exec-arguments {blocks}")
        ask(f"-break-insert -f {SOURCE.name}:{LINE}")
        ask("-exec-run", "*stopped")
        ask("-break-delete 1")
        questions = ("-stack-list-frames", "-stack-list-variables --all-values")
        return _each(lambda: (ask("-exec-next", "*stopped"), *map(ask, questions)), blocks)


def from_python(program: str, blocks: int) -> float:
    with cudaview.debug(program, [blocks], gdb=GDB) as session:
        session.break_(f"{SOURCE.name}:{LINE}")
        session.run()
        session.delete()
        return _each(lambda: (session.next(), session.backtrace(), session.locals()), blocks)


def through_dap(program: str, blocks: int) -> float:
    with Client(validates=False) as client:
        client.launch(program=program, args=[blocks], gdb=GDB).break_at(SOURCE, LINE)
        client.start()
        client.break_at(SOURCE)
        return _each(lambda: (client.move("next"), client.locals()), blocks)


def main() -> None:
    program = cuda_program("looping")
    for name, blocks in (("2 blocks", 2), ("64 full SMs", 512)):
        os.environ["MOCK_CUDA_SMS"] = ENV["MOCK_CUDA_SMS"] = "64" if blocks > 2 else "4"
        faces = (bare, from_python, through_dap)
        own, python, dap = medians(*(lambda face=face, blocks=blocks: face(program, blocks) for face in faces), runs=3)
        report(f"cuda-gdb's step, stack and variables, on {name}", 1000 * own, "ms")
        report("from Python", python / own, "times", 1.5)
        report("through DAP", dap / own, "times", 1.5)
    del os.environ["MOCK_CUDA_SMS"], ENV["MOCK_CUDA_SMS"]
    imports = medians(
        *(lambda code=code: seconds(sys.executable, "-c", code) for code in ("import cudaview", "")), runs=11
    )
    report("`import cudaview` adds", 1000 * (imports[0] - imports[1]), "ms", 5)
