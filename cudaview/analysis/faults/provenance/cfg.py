"""The control-flow graph from the entry to a faulting instruction, and from there to where a lane halted.

The code that follows the fault has a second copy, which never passes the faulting instruction again. So a value in the
first copy is as it was when the lane last ran that instruction, and one in the second copy was worked out since.
"""

from __future__ import annotations

import heapq
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from cudaview.binary.sass.control import Transfer, control_of
from cudaview.model.program import SASS_BYTES

LONGEST_RUN_ON = 256  # instructions from a fault to the halt. The most that anybody has reported is 197.


class Point(NamedTuple):
    """The moment before an instruction runs. A block is named by the point at which it starts."""

    pc: int
    after_fault: bool = False


class Edge(NamedTuple):
    source: Point
    target: Point | None  # None where the thread ends
    jumps: bool | None  # whether the last instruction's condition holds; None if predicates do not decide that


class Program:
    """The instructions of the functions on a lane's stack."""

    def __init__(self, texts: Mapping[int, str], starts: Collection[int]) -> None:
        self.texts = texts
        self._starts = sorted(starts)
        controls = ((pc, control_of(text)) for pc, text in texts.items())
        self.control = {pc: control.at(pc, self._start_of(pc)) for pc, control in controls if control}
        self.callees = {
            pc: self.target(pc) for pc, control in self.control.items() if control.transfer is Transfer.CALL
        }
        self.routines = sorted({*starts, *(entry for entry in self.callees.values() if entry is not None)})

    def _start_of(self, pc: int) -> int:
        return self._starts[bisect_right(self._starts, pc) - 1]

    def target(self, pc: int) -> int | None:
        """Gives where a direct jump or call goes."""
        control = self.control[pc]
        if control.is_absolute_call:
            return control.written if control.written and control.written in self._starts else None
        return control.target(self._start_of(pc), self.texts)

    def routine(self, pc: int) -> int | None:
        """The entry of the function that holds a PC."""
        return self.routines[bisect_right(self.routines, pc) - 1] if pc in self.texts else None

    def body(self, routine: int) -> Iterator[int]:
        pc = routine
        while self.routine(pc) == routine:
            yield pc
            pc += SASS_BYTES

    def calls_to(self, routine: int | None) -> list[int]:
        return [pc for pc, callee in self.callees.items() if callee == routine]


class Cfg:
    def __init__(self, program: Program, fault: int, calls: Sequence[int] = ()) -> None:
        """`calls` are those that led to the fault, innermost first. Any other call is stepped over."""
        self.program, self.fault = program, Point(fault, after_fault=True)
        routines = [program.routine(pc) or 0 for pc in (fault, *calls)]
        self.entered = dict(zip(calls, routines, strict=False))
        self._returns = {routine: call + SASS_BYTES for call, routine in self.entered.items()}
        self.entry = Point(routines[-1])
        targets = {target for target in map(program.target, program.control) if target is not None}
        onward = {pc + SASS_BYTES for pc in program.control}
        self._leaders = sorted({fault, *program.routines, *targets, *onward} & program.texts.keys())
        self._named = targets | set(program.routines)
        self.outgoing: dict[Point, list[Edge]] = {}
        self.incoming: defaultdict[Point, list[Edge]] = defaultdict(list)
        self.shortest_iteration: int | None = (
            None  # instructions from the fault round to itself, if the warp had the time
        )
        self._add_before()
        self._add_after()
        self.order = self._ordered()
        self.dominator = self._dominators()

    def block_of(self, point: Point) -> Point | None:
        if point.pc not in self.program.texts:
            return None
        block = Point(self._leaders[bisect_right(self._leaders, point.pc) - 1], point.after_fault)
        return block if block in self.order else None

    def end_of(self, block: Point) -> int:
        """The PC that follows a block's last instruction."""
        position = bisect_right(self._leaders, block.pc)
        if position < len(self._leaders) and self._leaders[position] - SASS_BYTES in self.program.texts:
            return self._leaders[position]
        pc = block.pc
        while pc in self.program.texts:
            pc += SASS_BYTES
        return pc

    def _successors(self, block: Point) -> list[tuple[int | None, bool | None]]:
        """Each PC that can follow a block, with whether its last instruction then jumps."""
        program, end = self.program, self.end_of(block)
        last, onward = end - SASS_BYTES, end if end in program.texts else None
        control = program.control.get(last)
        if not control or (last in program.callees and last not in self.entered):
            return [(onward, None)]
        if control.transfer is Transfer.INDIRECT_JUMP:
            return [(case, None) for case in self._cases(last)]
        if last in self.entered:
            target: int | None = self.entered[last]
        elif control.transfer is Transfer.RETURN:
            target = self._returns.get(program.routine(last) or 0)
        else:
            target = program.target(last) if control.transfer is Transfer.JUMP else None
        if control.is_undecided:
            return [(target, None), (onward, None)]
        return [(target, True), (onward, False)] if control.conditions else [(target, None)]

    def _cases(self, jump: int) -> list[int]:
        """An indirect jump's table is not at hand. It may go to any code of its function that nothing falls into."""
        program = self.program
        ends = [pc for pc, control in program.control.items() if not control.conditions]
        starts = [pc + SASS_BYTES for pc in ends if pc not in program.callees]
        return [pc for pc in starts if pc not in self._named and program.routine(pc) == program.routine(jump)]

    def _link(self, edge: Edge) -> None:
        self.outgoing[edge.source].append(edge)
        if edge.target:
            self.incoming[edge.target].append(edge)

    def _add_before(self) -> None:
        waiting = [self.entry]
        while waiting:
            block = waiting.pop()
            if block not in self.outgoing:
                self.outgoing[block] = []
                for pc, jumps in self._successors(block):
                    self._link(Edge(block, None if pc is None else Point(pc), jumps))
                waiting += [edge.target for edge in self.outgoing[block] if edge.target]

    def _add_after(self) -> None:
        """The second copy is entered from the start of the faulting block, by an edge that only `dominator` has."""
        waiting = [(0, self.fault)]
        while waiting:
            distance, block = heapq.heappop(waiting)
            if block in self.outgoing:
                continue
            self.outgoing[block] = []
            distance += (self.end_of(block) - block.pc) // SASS_BYTES
            for pc, jumps in self._successors(block) if distance <= LONGEST_RUN_ON else ():
                if pc == self.fault.pc:
                    self.shortest_iteration = min(distance, self.shortest_iteration or distance)
                elif pc is not None:
                    self._link(Edge(block, Point(pc, after_fault=True), jumps))
                    heapq.heappush(waiting, (distance, Point(pc, after_fault=True)))

    def _ordered(self) -> dict[Point, int]:
        """The blocks in reverse postorder, in which only an edge that closes a loop goes backwards."""
        ordered: list[Point] = []
        for root in (self.entry, self.fault):
            finished, seen, path = [], {root}, [(root, iter(self.outgoing[root]))]
            while path:
                edge = next(path[-1][1], None)
                if edge is None:
                    finished.append(path.pop()[0])
                elif edge.target and edge.target not in seen:
                    seen.add(edge.target)
                    path.append((edge.target, iter(self.outgoing[edge.target])))
            ordered += reversed(finished)
        return {block: position for position, block in enumerate(ordered)}

    def _dominators(self) -> dict[Point, Point]:
        """For each block, the last one that every path to it passes. This is Cooper, Harvey and Kennedy's method."""
        dominator, order = {self.entry: self.entry, self.fault: self.fault}, self.order
        changed = True
        while changed:
            changed = False
            for block in order:
                if block in (self.entry, self.fault):
                    continue
                common, *others = (edge.source for edge in self.incoming[block] if edge.source in dominator)
                for other in others:
                    while common != other:
                        if order[common] > order[other]:
                            common = dominator[common]
                        else:
                            other = dominator[other]
                changed |= dominator.get(block) != common
                dominator[block] = common
        del dominator[self.entry], dominator[self.fault]
        return dominator

    def dominates(self, first: Point, block: Point) -> bool:
        while self.order[block] > self.order[first] and block in self.dominator:
            block = self.dominator[block]
        return block == first

    def is_past_fault(self, pc: int) -> bool:
        """Whether every path to a PC passes the faulting instruction, or ends on it."""
        faulting, block = self.block_of(Point(self.fault.pc)), self.block_of(Point(pc))
        return faulting is not None and block is not None and self.dominates(faulting, block)

    def goes_back(self, edge: Edge) -> bool:
        return edge.target is not None and self.order[edge.target] <= self.order[edge.source]

    def leading_to(self, edges: Sequence[Edge], since: Point | None) -> set[Point]:
        """The blocks that a lane can pass on its way to these edges, since it last passed a block."""
        found: set[Point] = set()
        waiting = [edge.source for edge in edges]
        while waiting:
            block = waiting.pop()
            if block != since and block not in found:
                found.add(block)
                waiting += [edge.source for edge in self.incoming[block]]
        return found

    def loop(self, header: Point) -> set[Point]:
        """The blocks of the loop that starts at a block. Empty if none does."""
        closing = [edge for edge in self.incoming[header] if self.goes_back(edge)]
        return {header} | self.leading_to(closing, header) if closing else set()

    def loops_around_fault(self) -> list[Point]:
        """Their headers, innermost first."""
        faulting = Point(self.fault.pc)
        headers: list[Point] = []
        block: Point | None = faulting if faulting in self.order else None
        while block:
            if faulting in self.loop(block):
                headers.append(block)
            block = self.dominator.get(block)
        return headers
