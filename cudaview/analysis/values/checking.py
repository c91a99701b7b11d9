"""Holds a rewind against the GPU: what its block stored, or the registers of one of its warps."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from cudaview.binary.sass.semantics.evaluation import Lanes
from cudaview.binary.sass.semantics.reals import bytes_of, decode
from cudaview.emulator.dataflow import Dataflow, Held, How
from cudaview.emulator.recording import STORED, of_thread
from cudaview.model.rewinds import Agreement, Check, Ending

# As a share of the largest number in the array: a few units in the last place, after a long chain of such instructions.
_TOLERANCES = {"F64": 1e-12, "F32": 1e-4, "TF32": 2e-3, "F16": 2e-3, "BF16": 1.6e-2, "E4M3": 0.13, "E5M2": 0.26}
_MOST_TRIED = 4000  # moments
_STACK_POINTER = "R1"  # the driver chooses it


def _inexact(flow: Dataflow) -> tuple[str, ...]:
    """The instructions that ran, and that a GPU rounds in its own way."""
    mnemonics = flow.history.opcodes()
    special = {".".join(each.split(".")[:2]) for each in mnemonics if each.startswith("MUFU")}
    return tuple(
        sorted(special | {each.partition(".")[0] for each in mnemonics if "MMA." in each and each[0] in "HQD"})
    )


def _kind_of(flow: Dataflow, held: Held) -> str:
    """Gives the type of the instruction that made a value, which may be two numbers in one register."""
    step = flow.made(held._replace(size=1, bits=held.bits & 0xFF))
    return step.kind if step.how is How.COMPUTED else ""


def _apart(ours: Lanes, theirs: Lanes, kind: str, is_exact: bool) -> int:
    """Counts the numbers that differ. Any two NaNs are equal."""
    if kind not in _TOLERANCES:
        return int((ours != theirs).sum())
    with np.errstate(all="ignore"):
        first, second = decode(ours, kind), decode(theirs, kind)
        allowed = 0 if is_exact else _TOLERANCES[kind] * np.abs(first[np.isfinite(first)]).max(initial=0)
        return int((~((first == second) | (abs(first - second) <= allowed) | np.isnan(first) & np.isnan(second))).sum())


def _verdict(count: int, apart: int, unequal: int, inexact: tuple[str, ...], of_registers: bool = False) -> Check:
    if not count:
        return Check()
    if apart:
        return Check(Agreement.DIFFERENT, of_registers, count, apart)
    return (
        Check(Agreement.CLOSE, of_registers, count, 0, inexact)
        if unequal
        else Check(Agreement.EQUAL, of_registers, count)
    )


def against_stores(flow: Dataflow, after: Mapping[int, bytes]) -> Check:
    """`after` has each piece of memory that the block writes, as the GPU left it. Atomics are left out."""
    recording, inexact = flow.recording, _inexact(flow)
    if recording.ending is not Ending.FINISHED or not after.keys() >= recording.written.keys():
        return Check()
    stored, count, apart, unequal = recording.moment(len(recording)).stored, 0, 0, 0
    bounds = [int.from_bytes(each.data, "little") for each in recording.captured.arguments if len(each.data) == 8]
    for start, marks in recording.written.items():
        ours, theirs = np.frombuffer(stored[start], np.uint8), np.frombuffer(after[start], np.uint8)
        offsets = np.flatnonzero(marks == STORED)
        count += len(offsets)
        for own in np.split(offsets, offsets.searchsorted(np.array(sorted(bounds), np.uint64).astype(np.intp) - start)):
            if not len(differing := own[ours[own] != theirs[own]]):
                continue
            first = int(differing[0])
            kind = _kind_of(flow, Held(len(recording), 0, "global", start + first, 1, "", int(ours[first])))
            size = bytes_of(kind) if kind else 1
            cells = np.unique(own // size * size)[:, None] + np.arange(size)
            pair = [data.take(cells, mode="clip").view(f"u{size}")[:, 0].astype(np.uint64) for data in (ours, theirs)]
            unequal += _apart(pair[0], pair[1], kind, is_exact=True)
            apart += size * _apart(pair[0], pair[1], kind, is_exact=not inexact)
    return _verdict(count, apart, unequal, inexact)


def against_registers(
    flow: Dataflow, pc: int, threads: Mapping[int, Mapping[str, int]], unknown: Collection[str] = ()
) -> tuple[Check, int | None]:
    """Finds the moment at which some threads of a warp stood at a PC with these registers, or came nearest to that."""
    recording, history, leader, inexact = flow.recording, flow.history, min(threads), _inexact(flow)
    turns = history.where(lambda turn, _: turn.pc == pc and turn.issued >> leader & 1).tolist()
    names = [name for name in threads[leader] if name != _STACK_POINTER and name not in unknown]

    def compared(turn: int) -> list[str]:
        return [name for name in names if history.writer(turn, leader, name)[0] is not None]

    def distance(turn: int) -> int:
        before = recording.frame(turn).before
        return sum(of_thread(before[name], leader) != threads[leader][name] for name in compared(turn))

    distances: dict[int, int] = {}
    for turn in turns[:_MOST_TRIED]:
        distances[turn] = distance(turn)
        if not distances[turn]:
            break
    if not distances:
        is_whole = recording.ending is Ending.FINISHED
        return Check(Agreement.DIFFERENT, True, len(names), len(names)) if is_whole else Check(), None
    turn, count, apart, unequal = min(distances, key=distances.__getitem__), 0, 0, 0
    if distances[turn] and len(turns) > _MOST_TRIED:
        return Check(), None
    for name in compared(turn):
        having = [thread for thread in threads if history.writer(turn, thread, name)[0] is not None]
        ours = np.array([of_thread(recording.frame(turn).before[name], thread) for thread in having], np.uint64)
        theirs, count = np.array([threads[thread].get(name, 0) for thread in having], np.uint64), count + len(having)
        if (ours != theirs).any():
            kind = _kind_of(flow, flow.register(turn, having[int((ours != theirs).argmax())], name))
            cells = f"u{min(4, bytes_of(kind)) if kind else 4}"
            ours, theirs = (each.astype(np.uint32).view(cells).astype(np.uint64) for each in (ours, theirs))
            kind = "" if kind == "F64" else kind
            unequal += _apart(ours, theirs, kind, is_exact=True)
            apart += min(len(having), _apart(ours, theirs, kind, is_exact=not inexact))
    return _verdict(count, apart, unequal, inexact, of_registers=True), turn
