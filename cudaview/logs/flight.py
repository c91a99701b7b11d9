"""Reads one rank's record from PyTorch's flight recorder, as pickle or JSON, and keeps only its latest operations."""

from __future__ import annotations

import functools
import io
import json
import pickle
import re
from collections import defaultdict
from operator import attrgetter
from typing import Any, NoReturn

import msgspec

from cudaview.errors import UnreadableInput
from cudaview.model.hosts import FlightRecord, Frame, GroupRecord, RecordedCall, own_frame

LARGEST = 64 << 20  # bytes
_FINISHED_KEPT, _UNFINISHED_KEPT = 4, 32  # in each group
_MOST_RANKS = 1 << 20


class _Call(msgspec.Struct):
    name: str
    filename: str
    line: int


class _Entry(msgspec.Struct):
    record_id: int
    profiling_name: str
    process_group: tuple[str, str]  # its name and description
    collective_seq_id: int
    is_p2p: bool = False
    state: str = ""
    retired: bool = False
    time_created_ns: int = 0
    # These are most of a record, so only those of the entries that are kept are checked.
    input_sizes: Any = ()
    input_dtypes: Any = ()
    frames: Any = ()

    @property
    def is_finished(self) -> bool:
        """Whether the operation has ended. Gloo never updates the state."""
        return self.state == "completed" or self.retired

    @property
    def number(self) -> int:
        """Its number in its group. A batch of sends and receives bears that of the collective before it."""
        return 0 if self.is_p2p or self.profiling_name.endswith(":coalesced") else self.collective_seq_id


class _Config(msgspec.Struct):
    ranks: str = "[]"


class _Status(msgspec.Struct):
    last_enqueued_collective: int
    last_completed_collective: int


class _Record(msgspec.Struct):
    version: str
    entries: list[_Entry] = []
    pg_config: dict[str, _Config] = {}
    pg_status: dict[str, _Status] = {}  # by a number that nothing ties to a group's name


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it names {module}.{name}, and a real one holds only plain data")


@functools.lru_cache(16)
def _harmless_opcodes(size_in_64k: int) -> re.Pattern[bytes]:
    """Matches a run of pickle's opcodes for plain data, whose lengths and memo numbers fit a file of that size."""
    one_byte, four_bytes = (
        b"|".join(rb"\x%02x%s.{%d}" % (length, padding, length) for length in range(256))
        for padding in (b"", b"\0" * 3)
    )
    number = rb"..[\0-%s]\0" % re.escape(bytes([min(size_in_64k, 255)]))
    opcodes = rb"[hqK\x80].|[])}(aelstuN\x85-\x89\x94]|[Jj]....|r%s|M..|G.{8}|\x95.{3}[\0-\4]\0{4}" % number
    return re.compile(rb"(?:%s|X(?:%s)|[\x8a\x8c](?:%s)){0,512}" % (opcodes, four_bytes, one_byte), re.DOTALL)


def _unpickled(data: bytes) -> object:
    # Python's unpickler sets memory aside for any length or memo number that it is told, so those come first.
    harmless, at = _harmless_opcodes(len(data) >> 16), 0
    while at < len(data) and data[at : at + 1] != pickle.STOP:
        if (run := harmless.match(data, at)) and run.end() > at:
            at = run.end()
        elif data[at : at + 1] == pickle.BINUNICODE:
            at += 5 + int.from_bytes(data[at + 1 : at + 5], "little")
        elif data.endswith(pickle.STOP):
            raise pickle.UnpicklingError(f"a real one holds only plain data that fits in it, unlike byte {at:,}")
        else:
            raise EOFError
    if at >= len(data):
        raise EOFError
    return _PlainData(io.BufferedReader(io.BytesIO(data))).load()


def rank_in_name(name: str) -> int | None:
    """Reads the rank from the end of a record's name, since the record does not hold it."""
    number = re.search(r"(?i)rank[-_]?(\d{1,7})(?!\d)", name) or re.search(r"(?<!\d)(\d{1,7})(\.[a-z]+)*$", name)
    return int(number[1]) if number else None


def read(data: bytes, path: str, written: float) -> FlightRecord:
    try:
        plain = _unpickled(data) if data.startswith(pickle.PROTO) else json.loads(data)
    except Exception as error:  # a damaged pickle can raise almost anything
        raise UnreadableInput(path, f"it is not a whole flight record: {str(error) or 'it is cut short'}") from error
    try:
        return _summary(msgspec.convert(plain, _Record, strict=False), written, _Allowance(len(data)))
    except (ValueError, TypeError, ArithmeticError) as error:
        raise UnreadableInput(path, f"it is not a flight record of PyTorch 2.4 or later: {error}") from error


class _Allowance:
    """Bounds what a record grows to. Two bytes of a pickle can stand for a list that it has given before."""

    def __init__(self, size: int) -> None:
        self._left = 4 * size + (1 << 16)

    def spend(self, entry: _Entry) -> None:
        self._left -= sum(map(len, (entry.profiling_name, entry.frames, entry.input_dtypes, entry.input_sizes)))
        self._left -= sum(map(len, entry.input_sizes))
        if self._left < 0:
            raise ValueError("its entries repeat more data than the file holds")


def _summary(record: _Record, written: float, allowance: _Allowance) -> FlightRecord:
    by_group = defaultdict(list)
    for entry in record.entries:
        by_group[entry.process_group[0]].append(entry)
    groups = tuple(
        _group(entries, record.pg_config.get(name, _Config()), allowance) for name, entries in by_group.items()
    )
    if any(entry.is_finished for entry in record.entries):
        return FlightRecord(groups, written)
    statuses = record.pg_status.values()
    idle = [
        row.last_completed_collective
        for row in statuses
        if row.last_completed_collective == row.last_enqueued_collective
    ]
    return FlightRecord(groups, written, tuple(idle))


def _group(entries: list[_Entry], config: _Config, allowance: _Allowance) -> GroupRecord:
    entries = _since_made_again(entries)
    finished = [entry for entry in entries if entry.is_finished]
    unfinished = [entry for entry in entries if not entry.is_finished]
    kept = sorted([*finished[-_FINISHED_KEPT:], *unfinished[:_UNFINISHED_KEPT]], key=lambda entry: entry.record_id)
    for entry in kept:
        allowance.spend(entry)
    name, description = entries[0].process_group
    return GroupRecord(
        name,
        "" if description == "undefined" else description,
        backend=entries[0].profiling_name.partition(":")[0],
        members=_members(config.ranks),
        operations=tuple(map(_operation, kept)),
        issued=next((entry.number for entry in reversed(entries) if entry.number), 0),
    )


def _since_made_again(entries: list[_Entry]) -> list[_Entry]:
    """A group that is destroyed and made again keeps its name, and counts from 1."""
    start = latest = 0
    for position, entry in enumerate(entries) if 1 in map(attrgetter("collective_seq_id"), entries) else ():
        number = entry.number
        if number == 1 and latest > 1:
            start = position
        latest = number or latest
    return entries[start:]


def _operation(entry: _Entry) -> RecordedCall:
    calls = msgspec.convert(entry.frames, list[_Call])
    return RecordedCall(
        entry.profiling_name.partition(":")[2] or entry.profiling_name,
        entry.record_id,
        entry.number,
        finished=entry.is_finished,
        started=entry.state == "started",
        created=entry.time_created_ns / 1e9,
        sizes=msgspec.convert(entry.input_sizes, tuple[tuple[int, ...], ...]),
        types=msgspec.convert(entry.input_dtypes, tuple[str, ...]),
        called_at=own_frame([Frame(call.name, call.filename, call.line) for call in calls]),
    )


@functools.lru_cache(256)
def _members(listed: str) -> tuple[tuple[int, int, int], ...]:
    """Turns `[0, 2, 4]` into ranges, in its own order, so that a job's records do not grow as its square."""
    runs: list[range] = []
    for rank in msgspec.json.decode(listed, type=list[int]):
        if not 0 <= rank < _MOST_RANKS:
            raise ValueError(f"a group has rank {rank}")
        last = runs[-1] if runs else range(0)
        if len(last) == 1 and rank > last.start:
            runs[-1] = range(last.start, rank + 1, rank - last.start)
        elif last and rank == last[-1] + last.step:
            runs[-1] = range(last.start, rank + 1, last.step)
        else:
            runs.append(range(rank, rank + 1))
    return tuple((run.start, run.stop, run.step) for run in runs)
