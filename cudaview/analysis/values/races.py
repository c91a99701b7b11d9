"""Runs a block's warps in other orders, and reports a race only if one of them changes what the block stores."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from cudaview.analysis.values.naming import KINDS, Naming, number_text, pointer_below
from cudaview.binary.sass import registers
from cudaview.emulator.dataflow import Dataflow, Held, How, Step
from cudaview.emulator.recording import STORED, Recording
from cudaview.model.arrays import ELEMENTS, Array, element_named, plain_type
from cudaview.model.claims import Sure, derived
from cudaview.model.facts.values import AddBarrier, Race, RaceWitness, WriteFirst
from cudaview.model.findings import Finding, Severity
from cudaview.model.rewinds import Ending

_SOME_NUMBER, _NAN = 0x3F, 0xFF  # bytes with which to fill shared memory
_MOST_STEPS, _MOST_TRIED = 200_000, 4
Order = tuple[Sequence[int], int]  # the rank of each warp, and the fill


def orders(warps: int) -> Iterator[Order]:
    """Of any two warps, each runs as far ahead of the other as it can in one of these."""
    yield range(warps), _SOME_NUMBER
    yield range(warps, 0, -1), _NAN


def race_in(
    flow: Dataflow,
    arrays: Sequence[Array] = (),
    progress: Callable[[int], None] = lambda issued: None,
    tried: Sequence[Order] = (),
) -> Finding | None:
    first = flow.recording
    uses_shared = first.stores["shared"].turns or any(each.startswith("LDS") for each in flow.history.opcodes())
    if first.ending is not Ending.FINISHED or not uses_shared:
        return None
    unwritten = None  # another order may show that the write only comes too late
    for ranks, fill in tried or orders(len(first.block.warps)):
        second = Recording(first.captured, first.index, ranks, fill).run(progress, most=20 * first.issued)
        differences = list(_differences(first, second)) if second.ending is Ending.FINISHED else []
        other = Dataflow(second) if differences else flow
        for pair in differences[:: max(1, len(differences) // _MOST_TRIED)]:
            finding = _witness(Naming(flow, arrays), Naming(other, arrays), *pair)
            if finding and isinstance(finding.what, Race) and finding.what.write:
                return finding
            unwritten = unwritten or finding
    return unwritten


def _differences(first: Recording, second: Recording) -> Iterator[tuple[Held, Held]]:
    """Gives some of the elements that both store, and that differ."""
    ours, theirs = (each.moment(len(each)).stored for each in (first, second))
    for start in sorted(ours.keys() & theirs.keys()):
        differ = np.frombuffer(ours[start], np.uint8) != np.frombuffer(theirs[start], np.uint8)
        offsets = np.flatnonzero(differ & (first.written[start] == STORED) & (second.written[start] == STORED))
        for offset in offsets[:: max(1, len(offsets) // _MOST_TRIED)].tolist():
            pointer = pointer_below(first.captured, start + offset)
            element = element_named(plain_type(pointer[1].type.rstrip("* "))) if pointer else ""
            size = ELEMENTS[element].size if element else 1
            at = offset - (start + offset) % size
            yield (
                Held.in_memory(len(first), "global", start + at, KINDS.get(element, "U8"), ours[start][at : at + size]),
                Held.in_memory(
                    len(second), "global", start + at, KINDS.get(element, "U8"), theirs[start][at : at + size]
                ),
            )


def _identity(naming: Naming, step: Step) -> tuple[int, int, int] | None:
    """Tells one run of an instruction from any other, in any order of the warps."""
    if step.how in (How.UNWRITTEN, How.GIVEN):
        return None
    runs = naming.flow.history.runs_of(step.turn, step.thread)
    return naming.flow.recording.turn(step.turn).pc, step.thread, int(runs.searchsorted(step.turn))


def _witness(one: Naming, other: Naming, stored: Held, stored_too: Held) -> Finding | None:
    """Walks back along what differs in the two runs, as far as a read of shared memory that met different writes."""
    own, theirs = stored, stored_too
    for _ in range(_MOST_STEPS):
        steps = one.flow.step(own), other.flow.step(theirs)
        if own.home == theirs.home == "shared" and own.offset == theirs.offset:
            writes = _identity(one, steps[0]), _identity(other, steps[1])
            if writes[0] != writes[1] or not writes[0]:
                return _finding((one, other), steps, one.name(stored))
        pairs = _differing_inputs(one, other, *steps)
        if not (pair := next(pairs, None)):
            return None
        own, theirs = pair
    return None


def _differing_inputs(one: Naming, other: Naming, own: Step, theirs: Step) -> Iterator[tuple[Held, Held]]:
    def pcs(naming: Naming, step: Step) -> dict[int, int]:
        turns = [turn for turn, _ in step.choices] + [step.turn] * (step.how in (How.MOVED, How.COMPUTED))
        return {naming.flow.recording.turn(turn).pc: turn for turn in turns}

    ours, others = pcs(one, own), pcs(other, theirs)
    if list(ours) == list(others) and [each[2:4] for each in own.inputs] == [each[2:4] for each in theirs.inputs]:
        yield from (pair for pair in zip(own.inputs, theirs.inputs, strict=True) if pair[0].bits != pair[1].bits)
    for pc in ours.keys() & others.keys():  # a predicate or an address may be what differs
        for name in sorted(registers.read(one.flow.recording.instruction(ours[pc])), key=lambda name: "P" not in name):
            pair = one.flow.register(ours[pc], own.thread, name), other.flow.register(others[pc], theirs.thread, name)
            if pair[0].bits != pair[1].bits and own.thread == theirs.thread:
                yield pair


def _finding(namings: tuple[Naming, Naming], steps: tuple[Step, Step], reaches: str) -> Finding | None:
    (naming, _), read = namings, steps[0].held
    written = [n for n in (0, 1) if steps[n].how is not How.UNWRITTEN]
    if any(steps[n].how is How.COMPUTED for n in written):  # an atomic
        return None
    racing = next((n for n in written[::-1] if _races(namings[n], steps[n], namings[1 - n], steps[1 - n])), None)
    if written and racing is None:
        return None
    write, writer, values = None, None, ("", "")
    if racing is not None:
        write, writer = namings[racing].place(steps[racing]), naming.thread(steps[racing].thread)
        values = (number_text(steps[1 - racing].held) if len(written) == 2 else "", number_text(steps[racing].held))
    captured, reader = naming.captured, naming.thread(read.thread)
    return Finding(
        "race",
        Severity.ERROR,
        Race(naming.place(read), write, captured.name),
        (derived(RaceWitness(naming.block, naming.name(read), reader, writer, values, reaches)),),
        (AddBarrier() if write else WriteFirst(),),
        sure=Sure.DERIVED,
        kernel=captured.kernel.name,
        launch=captured.number,
        place=naming.place(read),
        block=naming.block,
        thread=reader,
    )


def _races(naming: Naming, write: Step, other: Naming, instead: Step) -> bool:
    """Whether the other run has the same write at the same address too, but after the read or under another."""
    identity, recording = _identity(naming, write), other.flow.recording
    assert identity
    pc, thread, count = identity
    runs = other.flow.history.where(lambda turn, _: turn.pc == pc and turn.ran >> thread & 1)
    if count >= len(runs):
        return False
    turn, address = int(runs[count]), write.held.offset
    is_tile = recording.instruction(turn).opcode[0] == "U"
    covers = any(
        ((address - touch.addresses).view(np.uint64) < touch.data.shape[1])[(touch.slots == thread) | is_tile].any()
        for touch in recording.frame(turn).stores
    )
    rival = instead.held.thread if turn >= instead.held.turn else instead.thread
    return covers and rival // 32 != thread // 32
