"""Finds the block that stores at an address, by rewinding as few as it can."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain

import numpy as np

from cudaview.binary.sass.accesses import access_of
from cudaview.binary.sass.semantics.evaluation import Lanes, evaluate, in_every_lane
from cudaview.binary.sass.semantics.expressions import Expression, Leaf, Load, SpecialRegister, Variable
from cudaview.binary.sass.semantics.lifting import lift
from cudaview.binary.sass.semantics.memory import address as address_of
from cudaview.emulator.captured import Captured
from cudaview.emulator.dataflow import Dataflow, How, leaves_of
from cudaview.emulator.recording import Recording
from cudaview.emulator.state import Offsets
from cudaview.model.gpu import lowest_bit
from cudaview.model.rewinds import Ending

PATIENCE = 30.0  # seconds for trying blocks in turn, where their addresses give no lead
_MOST_BLOCKS, _MOST_STORES, _LIKELIEST, _DEEPEST = 1 << 21, 12, 3, 60


class Storers:
    def __init__(self, captured: Captured, progress: Callable[[int], None] = lambda issued: None) -> None:
        self.captured, self._progress = captured, progress
        self.flow = lru_cache(12)(self._rewound)
        self.tried: set[int] = set()
        self.unfinished: Dataflow | None = None  # a block that could not be run to its end
        self._probe: tuple[Offsets, list[Offsets]] | None = None

    def _rewound(self, index: int) -> Dataflow:
        flow = Dataflow(Recording(self.captured, index).run(self._progress))
        self.tried.add(index)
        self.unfinished = self.unfinished or (None if flow.recording.ending is Ending.FINISHED else flow)
        return flow

    def storing(self, address: int, is_sure: bool) -> Dataflow | None:
        """Unless it `is_sure` that some block stores there, only the likely ones are tried."""
        ending = time.monotonic() + PATIENCE
        for index in chain(self.likeliest(address), range(self.captured.shape.grid.volume) if is_sure else ()):
            if stores_at((flow := self.flow(index)).recording, address):
                return flow
            if self.unfinished or time.monotonic() > ending:
                break
        return None

    def likeliest(self, address: int) -> list[int]:
        """Works out the stores of one block again for all, and takes each block to write the same pattern."""
        written, shifts = self._probe = self._probe or self._probed()
        hits, near = list[int](), list[tuple[int, int]]()
        for shift in shifts:
            wanted = address - shift
            at = written.searchsorted(wanted).clip(1, len(written) - 1) if len(written) > 1 else np.zeros_like(wanted)
            distances = np.minimum(abs(written[at] - wanted), abs(written[at - 1] - wanted))
            hits += np.flatnonzero(distances == 0)[::-1][:_LIKELIEST].tolist()
            near += [(int(distances[index]), int(index)) for index in np.argsort(distances, kind="stable")[:_LIKELIEST]]
        return list(dict.fromkeys([*hits, *(index for _, index in sorted(near))]))[:_LIKELIEST] or [0]

    def _probed(self) -> tuple[Offsets, list[Offsets]]:
        count = self.captured.shape.grid.volume
        flows = (self.flow(index) for index in dict.fromkeys((0, 1 % count, count // 2, count - 1)))
        flow = next((each for each in flows if each.recording.written or self.unfinished), self.flow(0))
        recording = flow.recording
        written = [start + np.flatnonzero(marks) for start, marks in sorted(recording.written.items())]
        firsts = {recording.turn(turn).pc: turn for turn in reversed(recording.stores["global"].turns)}
        shifts = {each.tobytes(): each for each in _shifts(flow, sorted(firsts.values()))}
        return np.concatenate(written or [np.zeros(0, np.intp)]), list(shifts.values())


def stores_at(recording: Recording, address: int) -> bool:
    return any(
        0 <= address - start < len(marks) and marks[address - start] for start, marks in recording.written.items()
    )


def _shifts(flow: Dataflow, stores: list[int]) -> Iterator[Offsets]:
    """Gives, for each of some stores, how far every block's address lies from this block's."""
    grid, known = flow.recording.captured.shape.grid, dict[tuple[int, int, str], Lanes]()
    count = min(grid.volume, _MOST_BLOCKS)
    blocks = np.arange(count + -count % 32, dtype=np.uint64).reshape(-1, 32)
    indices = {"X": blocks % grid.x, "Y": blocks // grid.x % grid.y, "Z": blocks // (grid.x * grid.y)}

    def across(expression: Expression, turn: int, thread: int, depth: int) -> Lanes:
        def read(leaf: Leaf) -> Lanes:
            if isinstance(leaf, SpecialRegister) and leaf.name.startswith("SR_CTAID"):
                return indices[leaf.name[-1]]
            if (
                isinstance(leaf, Variable)
                and depth < _DEEPEST
                and (found := held_in(leaf.name, turn, thread, depth)) is not None
            ):
                return found
            return in_every_lane(flow.value(leaf, turn, thread))

        with np.errstate(all="ignore"):
            value = evaluate(expression, read)
        assert value is not None
        return value

    def held_in(name: str, before: int, thread: int, depth: int) -> Lanes | None:
        turn, _ = flow.history.writer(before, thread, name)
        if turn is not None and (turn, thread, name) not in known:
            instruction = flow.recording.instruction(turn)
            expression = effects.value_of(name) if (effects := lift(instruction)) else None
            if instruction.opcode in ("R2UR", "SHFL") and "P" not in name:
                step = flow.step(flow.register(before, thread, name))
                is_own = step.how is How.MOVED and step.inputs[0].home[0] == "R"
                return held_in(step.inputs[0].home, turn, step.inputs[0].thread, depth + 1) if is_own else None
            if expression is None or any(isinstance(leaf, Load) for leaf in leaves_of(expression)):
                return None
            known[turn, thread, name] = across(expression, turn, thread, depth + 1)
        return None if turn is None else known[turn, thread, name]

    for turn in stores[:: max(1, len(stores) // _MOST_STORES)]:
        if access := access_of(flow.recording.instruction(turn)):
            thread, place = lowest_bit(flow.recording.turn(turn).ran), address_of(access)
            everywhere = np.broadcast_to(across(place, turn, thread, 0), blocks.shape).reshape(-1)[:count]
            yield everywhere.astype(np.intp) - flow.value(place, turn, thread)
