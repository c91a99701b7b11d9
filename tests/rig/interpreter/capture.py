"""The machine's state as a dump, with every register as the code left it."""

from __future__ import annotations

import mmap
import time

import numpy as np

from cudaview.emulator.state import ASSERT, TRAP, Block, Path, Warp, lanes_in
from cudaview.emulator.synchronisation import BETWEEN_WARPS
from tests.rig import dumpfile
from tests.rig.interpreter.machine import Machine

GPUS = {
    7: ("Mock T4", "TU104GL-A", "sm_75"),
    8: ("Mock A100", "GA100GL-A", "sm_80"),
    9: ("Mock H100", "GH100GL-A", "sm_90"),
    10: ("Mock B200", "GB100GL-A", "sm_100"),
    12: ("Mock RTX PRO 6000", "GB202GL-A", "sm_120"),
}
UNIFORM_REGISTERS = 63
READY, BLOCKED_ON_ALL, BLOCKED_ON_B0 = 1, 7, 10  # CUDBGCBUThreadState
SCOPES = {"BSYNC": 1, "WARPSYNC": 1, "BAR": 3, "UCGABAR_WAIT": 4}  # CUDBGBarrierScope


def thread_state(warp: Warp, path: Path) -> int:
    """The state is that of the unit which keeps lanes together. It may know nothing of a whole warp that waits."""
    if path.wait is None:
        return READY
    if path.wait.opcode in BETWEEN_WARPS and len(warp.paths) == 1 and warp.block.launch.machine.habits.driver < 590:
        return READY
    return BLOCKED_ON_B0 + path.wait.barrier if path.wait.opcode == "BSYNC" else BLOCKED_ON_ALL


def barrier_scope(path: Path) -> int:
    return SCOPES[path.wait.opcode] if path.wait else 0


def shown_pc(warp: Warp, path: Path) -> int:
    return path.opened if path.opened and warp.block.launch.machine.habits.lingers else path.pc


def shown_shared(block: Block) -> bytes:
    shared = bytearray(block.shared)
    if block.launch.machine.habits.stale_mbarriers:
        for offset, word in block.initial_mbarriers.items():
            shared[offset : offset + len(word)] = word
    return bytes(shared)


def error_pc(warp: Warp) -> int | None:
    """An assert and a trap leave none."""
    return warp.fault.pc if warp.fault and warp.fault.exception not in (ASSERT, TRAP) else None


def _warp(warp: Warp, registers: int) -> dumpfile.Warp:
    def by_lane(prefix: str, count: int) -> list[list[int]]:
        return np.array([warp.values[f"{prefix}{n}"] for n in range(count)]).T.tolist()

    regs, predicates, lanes = by_lane("R", registers), by_lane("P", 7), {}
    carrying = warp.fault.guilty if warp.exception == ASSERT else warp.alive
    for path in warp.paths:
        for n in lanes_in(path.lanes):
            lanes[n] = dumpfile.Lane(
                shown_pc(warp, path),
                dict(enumerate(regs[n])),
                warp.returns[n],
                warp.exception if carrying >> n & 1 else 0,
                thread_state(warp, path),
                dict(enumerate(predicates[n])),
            )
    written = [name for name in warp.values if name.startswith("U")]
    uniform = {int(name[2:]): warp.read(name, 0) for name in written if name.startswith("UR")}
    return dumpfile.Warp(
        dict(sorted(lanes.items())),
        warp.active,
        error_pc(warp),
        barrier=barrier_scope(warp.paths[0]),
        slot=warp.slot,
        uniform={n: value for n, value in uniform.items() if n < UNIFORM_REGISTERS},
        uniform_predicates={int(name[2:]): warp.read(name, 0) for name in written if name.startswith("UP")},
        broken=warp.broken,
    )


def captured(gpu: Machine, flags: tuple[str, ...] = ()) -> dumpfile.Dump:
    """An allocation that is an mmap is too large to keep, and is written as zeros."""
    launch, blocks = gpu.grid, {}
    registers = launch.cubin.registers(launch.kernel)
    for _, warp in sorted(gpu.warps.items()):
        if warp.block not in blocks:
            blocks[warp.block] = dumpfile.Block(warp.sm, warp.block.index, {}, shown_shared(warp.block))
        blocks[warp.block].warps[warp.position] = _warp(warp, registers)
    memory = {start: len(data) if isinstance(data, mmap.mmap) else bytes(data) for start, data in gpu.memory.items()}
    return dumpfile.Dump(
        launch.cubin,
        launch.kernel,
        launch.grid,
        launch.block,
        list(blocks.values()),
        launch.params,
        memory,
        (*GPUS[launch.cubin.major], gpu.sms),
        registers=registers,
        driver=gpu.habits.driver,
        flags=flags,
        time=int(time.time()),
    )
