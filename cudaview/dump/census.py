"""A census of a dump's threads. The lanes are sorted into cohorts by NumPy, so Python sees only those."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cudaview.analysis.lanes import waiting_marked
from cudaview.binary import sass
from cudaview.dump.gpu import GpuDump
from cudaview.dump.layout import Kind
from cudaview.model.census import Census, Cohort
from cudaview.model.frames import own_line
from cudaview.model.gpu import LaneState
from cudaview.model.program import SASS_BYTES, Place

_WAITS_FOR_BLOCK = 3  # CUDBGBarrierScope
_LARGEST_BLOCK = 1024
MOST_PCS = 100_000  # that are looked up; a full GPU of sound warps has far fewer


def _cohorts(dump: GpuDump) -> list[tuple[int, ...]]:
    """The warp, PC, stack, activity, mask and first lane's row of each."""
    lanes = dump.lanes
    rows = np.flatnonzero(np.isin(dump.warp_of_lane, list(dump.seat_of)))
    if not len(rows):
        return []
    stack = np.zeros(len(lanes), np.int64)
    numbers: dict[tuple[int, ...], int] = {}
    stack[list(dump.returns)] = [numbers.setdefault(one, len(numbers) + 1) for one in dump.returns.values()]
    warp, lane = dump.warp_of_lane[rows], lanes["id"][rows]
    keys = np.stack([warp, lanes["pc"][rows], stack[rows], dump.warp_table["active"][warp] >> lane & 1])
    order = np.lexsort(keys[::-1])
    keys = keys[:, order]
    starts = np.flatnonzero(np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0)))
    masks = np.bitwise_or.reduceat(1 << lane[order], starts)
    return list(zip(*keys[:, starts].tolist(), masks.tolist(), rows[order][starts].tolist(), strict=True))


def called_from(dump: GpuDump, return_pc: int) -> list[Place]:
    """A caller is on the line of its call, which is the instruction before."""
    first, *inlined_at = dump.code.chain(return_pc - SASS_BYTES)
    return [replace(first, pc=return_pc), *inlined_at]


def _placed(dump: GpuDump, found: list[tuple[int, ...]]) -> Iterator[Cohort]:
    block_of, barriers, rows = (
        dump.block_of_warp.tolist(),
        dump.warp_table["barrier"].tolist(),
        [one[-1] for one in found],
    )
    threads = zip(*(dump.lanes[name][rows].tolist() for name in ("x", "y", "z", "id")), strict=True)
    for (warp, pc, _, active, mask, row), (x, y, z, lane) in zip(found, threads, strict=True):
        number, block = dump.homes[block_of[warp]]
        kernel = dump.kernel(number)
        base = x + kernel.block.x * (y + kernel.block.y * z) - lane if kernel else -1
        state = LaneState.FAULTED if warp in dump.trap_of else LaneState.ACTIVE if active else LaneState.DIVERGENT
        if state is LaneState.ACTIVE and barriers[warp] == _WAITS_FOR_BLOCK:
            state = LaneState.WAITING
        yield Cohort(
            *dump.seat_of[warp],
            number,
            block,
            base if 0 <= base < _LARGEST_BLOCK else None,
            mask,
            state,
            pc,
            dump.returns.get(row, ()),
        )


def census(dump: GpuDump) -> Census:
    found = _cohorts(dump)
    pcs = sorted({cohort[1] for cohort in found})[:MOST_PCS]
    returns = sorted({pc for stack in set(dump.returns.values()) for pc in stack})[:MOST_PCS]
    dump.code.want([*pcs, *returns, *(trap.pc for trap in dump.traps if trap.pc)])
    # All that needs no disassembly comes first, while nvdisasm runs.
    placed = list(_placed(dump, found))
    places = {pc: own_line(called_from(dump, pc)) for pc in returns} | {pc: own_line(dump.code.chain(pc)) for pc in pcs}

    texts = {pc: dump.code.text(pc) for pc in pcs}
    cohorts = waiting_marked(placed, texts)
    masks = {pc: mask for pc, text in texts.items() if (mask := sass.lane_mask(text)) is not None}
    named, of_lane = {}, _register_sections(dump) if any(isinstance(one, str) for one in masks.values()) else ()
    for cohort, (*_, row) in zip(cohorts, found, strict=True) if masks else ():
        if isinstance(operand := masks.get(cohort.pc), int):
            named[cohort] = operand
        elif operand and of_lane[row] and (word := dump.sections.data(int(of_lane[row]), 4 * int(operand[1:]), 4)):
            named[cohort] = int.from_bytes(word, "little")
    functions = {pc: dump.code.listing(pc) for pc in (*pcs, *returns)}
    exited = {(trap.device, trap.sm) for trap in dump.traps if trap.warp is None}
    return Census(cohorts, {kernel.id: kernel for kernel in dump.kernels}, places, functions, named, faulted_sms=exited)


def _register_sections(dump: GpuDump) -> np.typing.NDArray[np.int64]:
    """For each lane's row, or 0."""
    sections = dump.sections.of(Kind.REGISTERS)
    of_lane = np.zeros(len(dump.lanes) + 1, np.int64)
    of_lane[dump.lanes.rows_named_by(dump.sections.headers[sections])] = sections
    return of_lane
