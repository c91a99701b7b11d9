"""Lays the flight records of a job side by side, one process group at a time."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property

from cudaview.model.facts.hosts import Call
from cudaview.model.hosts import FlightRecord, GroupRecord, RecordedCall

_DEFAULT_GROUP = "default_pg"
_MOST_MEMBERS = 1 << 20
# No rank finishes one of these until every rank has joined it. The root of a broadcast or a scatter can.
_NEEDS_ALL = re.compile(r"all_?reduce|all_?gather|reduce_scatter|barrier")
# Every rank gives these the same number of elements, of the same type.
_SAME_INPUT = re.compile(r"_?(all_reduce|broadcast|reduce|(all_?gather|reduce_scatter)_base)")
_PEER = re.compile(r"(?:send \d+->|recv \d+<-)(\d{1,7})")


def needs_all(operation: RecordedCall) -> bool:
    return bool(_NEEDS_ALL.search(operation.name))


def signature(operation: RecordedCall) -> Hashable:
    """What must be equal on every rank. Shapes may differ, if they hold as many elements."""
    if _SAME_INPUT.fullmatch(operation.name):
        return operation.name, sum(map(math.prod, operation.sizes)), frozenset(operation.types)
    return operation.name


class ProcessGroup:
    def __init__(self, of_rank: Mapping[int, GroupRecord], records: Mapping[int, FlightRecord]) -> None:
        self.of_rank, self._records = of_rank, records
        self._any = next(iter(of_rank.values()))

    def call(self, operation: RecordedCall) -> Call:
        return Call(operation, self._any.name, self._any.description)

    @cached_property
    def listed(self) -> list[int]:
        """The group's ranks in its own order. Gloo's records do not list them."""
        runs = next((group.members for group in self.of_rank.values() if group.members), ())
        ranges = [range(start, stop, step) for start, stop, step in runs if step > 0]
        return [rank for run in ranges for rank in run] if sum(map(len, ranges)) <= _MOST_MEMBERS else []

    @cached_property
    def members(self) -> list[int]:
        if self._any.description == _DEFAULT_GROUP and not self.listed:
            return list(range(max(self._records) + 1))
        return sorted({*self.listed, *self.of_rank})

    @cached_property
    def recorded(self) -> list[int]:
        return [rank for rank in self.members if rank in self._records]

    def issued(self, rank: int) -> int:
        return self.of_rank[rank].issued if rank in self.of_rank else 0

    def may_have_finished(self, rank: int, number: int) -> bool:
        """A record that leaves finished operations out has only its counts, which name no group."""
        return rank not in self.of_rank and number in self._records[rank].idle_after

    def peer(self, operation: RecordedCall) -> int | None:
        """The other rank of a send or a receive."""
        named = _PEER.fullmatch(operation.name)
        return self.listed[int(named[1])] if named and int(named[1]) < len(self.listed) else None

    @cached_property
    def least_issued(self) -> int:
        return min(map(self.issued, self.recorded))

    def unfinished(self, rank: int) -> list[RecordedCall]:
        """Gives what a rank still waits in, and what Gloo has marked as finished though a peer never joined it."""
        group = self.of_rank[rank]
        return [
            operation
            for operation in group.operations
            if not operation.finished or (self._is_given_up(operation) and operation.number == group.issued)
        ]

    def _is_given_up(self, operation: RecordedCall) -> bool:
        return self._any.backend == "gloo" and needs_all(operation) and operation.number > self.least_issued

    def finished_up_to(self, rank: int) -> int:
        """The number of the last collective that it is known to have finished, with all before it."""
        if self._any.backend == "gloo":  # which may have given up on any of them
            return 0
        waiting = [operation.number for operation in self.unfinished(rank) if operation.number]
        return waiting[0] - 1 if waiting else self.issued(rank)

    def by_number(self) -> Iterator[dict[int, RecordedCall]]:
        """Each collective that is still on record, oldest first, as each rank has it."""
        numbered: defaultdict[int, dict[int, RecordedCall]] = defaultdict(dict)
        for rank, group in self.of_rank.items():
            for operation in group.operations:
                numbered[operation.number][rank] = operation
        return (numbered[number] for number in sorted(numbered) if number)


def process_groups(records: Mapping[int, FlightRecord]) -> list[ProcessGroup]:
    by_name: defaultdict[str, dict[int, GroupRecord]] = defaultdict(dict)
    for rank in sorted(records):
        for group in records[rank].groups:
            by_name[group.name][rank] = group
    return [ProcessGroup(of_rank, records) for of_rank in by_name.values()]
