"""The steps of a session in order, as they are recorded or as a trace gives them back."""

from __future__ import annotations

import codecs
from collections import defaultdict
from pathlib import Path

import msgspec

from cudaview.errors import CudaviewError
from cudaview.machine import contents
from cudaview.machine.local import LocalMachine
from cudaview.model.findings import Finding
from cudaview.report.keys import to_finding
from cudaview.trace.records import FORMAT, VERSION, Header, Record, Source, Step, Verdicts

LARGEST = 1 << 30  # bytes


class Timeline:
    def __init__(self, header: Header) -> None:
        self.header = header
        self.steps: list[Step] = []
        self.sources: defaultdict[str, dict[int, str]] = defaultdict(dict)
        self.findings: dict[int, list[Finding]] = {}  # by step
        self.skipped = 0  # records that could not be read, such as the last of a session that was killed

    def add(self, record: Record) -> None:
        match record:
            case Step():
                self.steps.append(record)
            case Source(file, lines):
                self.sources[file] |= lines
            case Verdicts(step, findings) if 0 <= step < len(self.steps):
                self.findings[step] = [to_finding(keys) for keys in findings]

    @classmethod
    def load(cls, path: str | Path) -> Timeline:
        return cls.parse(contents.whole(LocalMachine(), str(path), LARGEST), path)

    @classmethod
    def parse(cls, data: bytes, path: str | Path) -> Timeline:
        """Reads a trace. A record that cannot be read is counted, and the rest are kept."""
        first, *lines = data.removeprefix(codecs.BOM_UTF8).splitlines() or [b""]
        timeline = cls(_header(first, path))
        decoder = msgspec.json.Decoder(Step | Source | Verdicts)
        for line in filter(None, lines):
            try:
                timeline.add(decoder.decode(line))
            except (msgspec.DecodeError, ValueError, TypeError, LookupError, ArithmeticError, RecursionError):
                timeline.skipped += 1
        return timeline

    def steps_with_verdicts(self) -> list[int]:
        return sorted(index for index, findings in self.findings.items() if findings)

    def steps_that_split(self, slot: int | None) -> list[int]:
        """The steps at which a warp is split, and was whole at the step before. None means each step's own warp."""
        found, was_split = [], False
        for index, step in enumerate(self.steps):
            warp = step.warp_in(slot)
            is_split = warp is not None and warp.is_split
            if is_split and not was_split:
                found.append(index)
            was_split = is_split
        return found


def _header(line: bytes, path: str | Path) -> Header:
    try:
        header = msgspec.json.decode(line, type=Header)
    except (msgspec.DecodeError, ValueError, RecursionError):
        header = None
    if not header or header.format != FORMAT:
        raise CudaviewError(f"{path} is not a trace. Record one: cudaview --record FILE ./app")
    if header.version > VERSION:
        raise CudaviewError(f"{path} is a trace of version {header.version}. Upgrade cudaview to read it")
    return header
