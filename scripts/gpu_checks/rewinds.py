"""Rewinds a block of each sound kernel, and holds it against what the GPU stores."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cudaview.analysis.values.checking import against_stores
from cudaview.emulator.dataflow import Dataflow
from cudaview.emulator.recording import Recording
from cudaview.model.target import Program
from cudaview.session.rewind.rerun import Rerun
from cudaview.session.threads import in_own_thread
from scripts.gpu_checks.bench import RIG_ARCH, Bench, Stage, check, expect
from tests.rig import libraries, toolchain
from tests.rig.wrong.bugs import SOUND, compacted
from tests.rig.wrong.launching import saved


def _architecture() -> str:
    said = subprocess.check_output(["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"], text=True)
    return f"sm_{said.split()[0].replace('.', '')}"


async def _rewinds(kernels: list, bench: Bench) -> str:
    arch = RIG_ARCH if bench.rig else _architecture()
    with ThreadPoolExecutor() as pool:
        launches = saved(list(pool.map(lambda kernel: kernel.launched(arch, 0), kernels)), bench.scratch / "launches")
    library, verdicts = toolchain.mock_driver(arch) if bench.rig else "libcuda.so.1", {}
    program = Program(sys.executable, ["-m", "tests.rig.wrong.launching", str(launches), str(library)])
    async with Rerun.of(await bench.open(program)) as run:
        while launch := await run.next_launch():
            captured = await run.captured(launch)
            recording = await in_own_thread(Recording(captured, captured.shape.grid.volume - 1).run)
            await run.finish_launch(launch)
            after = {at: await run.session.capturing.read(at, len(marks)) for at, marks in recording.written.items()}
            found = against_stores(Dataflow(recording), after)
            verdicts[launch.kernel.name] = "" if found.holds else f"{found}, {recording.ending}, {recording.fault}"
            print(launch.kernel.name, found, flush=True)
    expect((len(verdicts), {name: why for name, why in verdicts.items() if why}), (len(kernels), {}))
    return f"{len(kernels)} kernels store on the GPU what their rewinds store"


_ORDERLY = [kernel for kernel in SOUND if kernel is not compacted]  # whose result depends on no order of atomics
_GROUPS = {
    "cuda": [kernel for kernel in _ORDERLY if kernel.source.endswith(".cu")],
    "triton": [kernel for kernel in _ORDERLY if kernel.source.endswith(".py") and not kernel.is_real],
    "packages": [kernel for kernel in _ORDERLY if kernel.is_real and libraries.is_installed()],
}
for name, group in _GROUPS.items():
    if group:
        check(Stage.DEBUGGING, name=f"rewinds_of_{name}")(partial(_rewinds, group))
