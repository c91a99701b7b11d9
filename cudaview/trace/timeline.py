from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path

import msgspec

from cudaview.errors import CudaviewError
from cudaview.model.findings import Finding
from cudaview.report.keys import to_finding
from cudaview.trace.records import FORMAT, VERSION, Header, Record, Source, Step, Verdicts

LARGEST_TRACE = 1 << 30


def is_trace(head: bytes) -> bool:
    return bool(re.match(rb'\W{0,8}format": ?"' + FORMAT.encode(), head))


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
    def load(cls, path: Path) -> Timeline:
        try:
            if path.stat().st_size > LARGEST_TRACE:
                raise CudaviewError(f"{path} is larger than {LARGEST_TRACE >> 30} GB, which is the limit for a trace")
            first, *lines = path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines() or [b""]
            header = msgspec.json.decode(first, type=Header)
        except OSError as error:
            raise CudaviewError(f"{path}: {error.strerror}") from error
        except (msgspec.DecodeError, ValueError, RecursionError):
            header = None
        if not header or header.format != FORMAT:
            raise CudaviewError(f"{path} is not a trace. Record one: cudaview --record FILE ./app")
        if header.version > VERSION:
            raise CudaviewError(f"{path} is a trace of version {header.version}. Upgrade cudaview to read it")
        timeline, decode = cls(header), msgspec.json.Decoder(Step | Source | Verdicts).decode
        for line in filter(None, lines):
            try:
                timeline.add(decode(line))
            except (msgspec.DecodeError, ValueError, TypeError, LookupError, RecursionError):
                timeline.skipped += 1
        return timeline
