"""The basic blocks that can be reached from an entry, with their dominators and loops."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from cudaview.binary.sass.cfg import Cfg
from cudaview.binary.sass.graph import postorder
from cudaview.binary.sass.opcodes import Transfer
from cudaview.model.program import SASS_BYTES


class Point(NamedTuple):
    """The moment before an instruction runs. A block is named by the point at which it starts."""

    pc: int
    is_copy: bool = False  # it is in a second copy of the code, as when a compiler peels a loop


class Edge(NamedTuple):
    source: Point
    target: Point | None  # None where the thread ends, or leaves these blocks
    jumps: bool | None  # whether the last instruction's conditions hold; None if they do not decide it


class Blocks:
    def __init__(self, cfg: Cfg, entry: int, calls: dict[int, int] | None = None, within: Collection[int] = ()) -> None:
        """Follows the `calls` into their callees, and steps over any other. With `within`, it keeps to those PCs."""
        self.cfg, self.entered, self._within = cfg, calls or {}, within or cfg.text
        self.roots = [Point(entry)]
        self.outgoing: dict[Point, list[Edge]] = {}
        self.incoming: defaultdict[Point, list[Edge]] = defaultdict(list)
        postorder(self.roots, lambda block: self._link(block, self._edges(block)))

    @property
    def leaders(self) -> Sequence[int]:
        return self.cfg.leaders

    def block_of(self, point: Point) -> Point | None:
        if point.pc not in self.cfg.text:
            return None
        block = Point(self.leaders[bisect_right(self.leaders, point.pc) - 1], point.is_copy)
        return block if block in self.outgoing else None

    def end_of(self, block: Point) -> int:
        """Gives the PC that follows a block's last instruction."""
        position = bisect_right(self.leaders, block.pc)
        if position < len(self.leaders) and self.leaders[position] - SASS_BYTES in self.cfg.text:
            return self.leaders[position]
        pc = block.pc
        while pc in self.cfg.text:
            pc += SASS_BYTES
        return pc

    def _edges(self, block: Point) -> list[Edge]:
        cfg, last = self.cfg, self.end_of(block) - SASS_BYTES
        into = self.entered.get(last)
        if last in cfg.control and cfg.control[last].transfer is Transfer.RETURN:
            into = next(
                (call + SASS_BYTES for call, callee in self.entered.items() if callee == cfg.routine(last)), None
            )
        return [
            Edge(block, Point(pc, block.is_copy) if pc is not None and pc in self._within else None, jumps)
            for pc, jumps in cfg.successors(last, into)
        ]

    def _link(self, block: Point, edges: list[Edge]) -> list[Point]:
        self.outgoing[block] = edges
        for edge in edges:
            if edge.target:
                self.incoming[edge.target].append(edge)
        return self._targets(block)

    def _targets(self, block: Point) -> list[Point]:
        return [edge.target for edge in self.outgoing[block] if edge.target]

    @cached_property
    def order(self) -> dict[Point, int]:
        """The blocks in reverse postorder, in which only an edge that closes a loop goes backwards."""
        ordered = (block for root in self.roots for block in reversed(postorder([root], self._targets)))
        return {block: position for position, block in enumerate(ordered)}

    @cached_property
    def dominator(self) -> dict[Point, Point]:
        """For each block but a root, the last one that every path to it passes, by Cooper, Harvey and Kennedy."""
        dominator, order, changed = {root: root for root in self.roots}, self.order, True
        inner = [block for block in order if block not in dominator]
        while changed:
            changed = False
            for block in inner:
                common, *others = (edge.source for edge in self.incoming[block] if edge.source in dominator)
                for other in others:
                    while common != other:
                        if order[common] > order[other]:
                            common = dominator[common]
                        else:
                            other = dominator[other]
                changed |= dominator.get(block) != common
                dominator[block] = common
        return {block: dominator[block] for block in inner}

    def dominates(self, first: Point, later: Point) -> bool:
        """Whether every path to one point passes another, or ends on it."""
        above, block = self.block_of(first), self.block_of(later)
        if not above or not block:
            return False
        if above == block:
            return first.pc <= later.pc
        while self.order[block] > self.order[above] and block in self.dominator:
            block = self.dominator[block]
        return block == above

    def goes_back(self, edge: Edge) -> bool:
        return edge.target is not None and self.order[edge.target] <= self.order[edge.source]

    def leading_to(self, edges: Sequence[Edge], since: Point | None) -> set[Point]:
        """Gives the blocks that a lane can pass on its way to these edges, since it last passed a block."""

        def sources(edges: Sequence[Edge]) -> list[Point]:
            return [edge.source for edge in edges if edge.source != since]

        return set(postorder(sources(edges), lambda block: sources(self.incoming[block])))

    def loop(self, header: Point) -> set[Point]:
        """Gives the blocks of the loop that starts at a block. Empty if none does."""
        closing = [edge for edge in self.incoming[header] if self.goes_back(edge)]
        return {header} | self.leading_to(closing, header) if closing else set()

    def loops_around(self, pc: int) -> list[Point]:
        """Gives their headers, innermost first."""
        headers, block = [], (inner := self.block_of(Point(pc)))
        while block:
            if inner in self.loop(block):
                headers.append(block)
            block = self.dominator.get(block)
        return headers

    def pcs(self, block: Point) -> range:
        return range(block.pc, self.end_of(block), SASS_BYTES)
