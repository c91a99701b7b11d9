"""What a log holds: typed records, each with the trail of where and how often it was seen."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from msgspec import Struct

from cudaview.model.gpu import Dim3
from cudaview.model.times import Stamp

if TYPE_CHECKING:
    from cudaview.model.logs.tail import Tail

MOST_RECORDS = 500  # different ones, of each type
MOST_COORDINATES = 2048
MOST_PROCESSES = 1 << 15


class Record(Struct, frozen=True):
    """One thing that a log says. The types are in the modules beside this one."""


class Unread(Record, frozen=True):
    """A line that a known tool printed, and that is not understood."""

    tool: str
    text: str
    is_partial: bool = False  # the start or the end of its record is missing


class TooMany(Record, frozen=True):
    """Stands for the records beyond the limit."""


R = TypeVar("R", bound=Record)


class Origin(NamedTuple):
    """The process that printed a line, as far as the line's prefix tells."""

    process: str = ""
    rank: int | None = None
    log: str = ""  # the file's name, where there are several
    host: str = ""
    pid: int = 0


@dataclass
class Trail:
    """Who printed a record, when and how often. Its size is bounded, however long the log is."""

    first: dict[Origin, int] = field(default_factory=dict)  # the offset in the log at which each first printed it
    last: dict[Origin, int] = field(default_factory=dict)
    counts: dict[Origin, int] = field(default_factory=dict)
    times: tuple[Stamp, ...] = ()  # the first and the last, if its lines have any
    blocks: set[Dim3] = field(default_factory=set)
    threads: set[Dim3] = field(default_factory=set)
    lowest_address: int | None = None
    highest_address: int | None = None

    @classmethod
    def of(cls, origin: Origin, at: int, time: Stamp | None) -> Trail:
        return cls({origin: at}, {origin: at}, {origin: 1}, (time, time) if time else ())

    def add(self, origin: Origin, at: int, count: int = 1) -> None:
        if origin not in self.counts and len(self.counts) >= MOST_PROCESSES:
            origin = Origin()
        self.first.setdefault(origin, at)
        self.last[origin] = at
        self.counts[origin] = self.counts.get(origin, 0) + count

    def add_time(self, time: Stamp | None) -> None:
        if time:
            first, last = self.times or (time, time)
            self.times = (time if time.since(first) < 0 else first, time if time.since(last) > 0 else last)

    def add_thread(self, block: Dim3 | None, thread: Dim3 | None) -> None:
        if block is not None and len(self.blocks) < MOST_COORDINATES:
            self.blocks.add(block)
        if thread is not None and len(self.threads) < MOST_COORDINATES:
            self.threads.add(thread)

    def add_address(self, address: int) -> None:
        if self.lowest_address is None or address < self.lowest_address:
            self.lowest_address = address
        if self.highest_address is None or address > self.highest_address:
            self.highest_address = address

    def absorb(self, other: Trail, log: str = "") -> None:
        """Adds another trail to this one. `log` names the file that it is from."""
        for origin, at in other.first.items():
            named = origin._replace(log=log) if log else origin
            self.first[named] = min(at, self.first.get(named, at))
            self.last[named] = max(other.last[origin], self.last.get(named, at))
            self.counts[named] = self.counts.get(named, 0) + other.counts[origin]
        for time in other.times:
            self.add_time(time)
        for block in other.blocks:
            self.add_thread(block, None)
        for thread in other.threads:
            self.add_thread(None, thread)
        for address in (other.lowest_address, other.highest_address):
            if address is not None:
                self.add_address(address)

    def only(self, origins: Collection[Origin]) -> Trail:
        first = {origin: at for origin, at in self.first.items() if origin in origins}
        last, counts = ({origin: of[origin] for origin in first} for of in (self.last, self.counts))
        return replace(self, first=first, last=last, counts=counts)

    @property
    def count(self) -> int:
        return sum(self.counts.values())

    @property
    def start(self) -> int:
        return min(self.first.values(), default=0)

    @property
    def ranks(self) -> tuple[int, ...]:
        return tuple(sorted({origin.rank for origin in self.first if origin.rank is not None}))

    @property
    def hosts(self) -> tuple[str, ...]:
        return tuple(sorted({origin.host for origin in self.first} - {"", "localhost"}))

    @property
    def logs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(origin.log for origin in self.first if origin.log))


def combined(trails: Iterable[Trail]) -> Trail:
    whole = Trail()
    for trail in trails:
        whole.absorb(trail)
    return whole


@dataclass(frozen=True)
class Entry(Generic[R]):
    record: R  # the first of those that count as equal
    trail: Trail


class Log:
    """The records of one run, from one or more files. Equal records share an entry."""

    def __init__(self) -> None:
        self._entries: dict[type, dict[Hashable, Entry[Any]]] = {}
        self.tails: dict[str, Tail] = {}  # by the file's name, where there are several
        self.attempt = 1  # which run of its file it is
        self.earlier: list[Log] = []  # the runs just before it

    def trail_of(self, record: Record, key: Hashable = None) -> Trail:
        """Gives the trail to add a sighting to. `key` says which records are equal, if not all their fields count."""
        entries = self._entries.setdefault(type(record), {})
        key = record if key is None else key
        if key not in entries:
            if len(entries) >= MOST_RECORDS:
                return self.trail_of(TooMany())
            entries[key] = Entry(record, Trail())
        return entries[key].trail

    def add(self, record: Record, origin: Origin, at: int, key: Hashable = None, time: Stamp | None = None) -> Trail:
        trail = self.trail_of(record, key)
        trail.add(origin, at)
        trail.add_time(time)
        return trail

    def absorb(self, other: Log, name: str = "") -> None:
        """Adds the records of another file under its name, or those of a later part of this one."""
        self.tails |= {name or own: tail for own, tail in other.tails.items()}
        self.attempt = max(self.attempt, other.attempt)
        for run in other.earlier:
            self.earlier.append(named := Log())
            named.absorb(run, name)
        for entries in other._entries.values():
            for key, entry in entries.items():
                self.trail_of(entry.record, key).absorb(entry.trail, name)

    @property
    def entries(self) -> Iterator[Entry[Any]]:
        return (entry for entries in self._entries.values() for entry in entries.values())

    @property
    def origins(self) -> set[Origin]:
        return {origin for entry in self.entries for origin in entry.trail.first}

    def offsets_in(self, name: str) -> set[int]:
        """Gives where in a file each record was first and last printed."""
        ends = (end for entry in self.entries for end in (entry.trail.first, entry.trail.last))
        return {at for end in ends for origin, at in end.items() if origin.log == name}

    @property
    def span(self) -> tuple[Stamp, ...]:
        """The first and the last time of the job's own lines, if they have any."""
        whole = Trail()
        for tail in self.tails.values():
            for time in () if tail.is_kernels else (tail.began, tail.ended):
                whole.add_time(time)
        return whole.times

    @property
    def ranks(self) -> set[int]:
        return {origin.rank for origin in self.origins if origin.rank is not None}

    def of(self, kind: type[R]) -> list[Entry[R]]:
        """Gives the entries of one type, in the order in which they first appeared."""
        return list(self._entries.get(kind, {}).values())
