"""A report as Python callers get it. A finding's attributes are its keys in the JSON, so one promise covers both."""

from __future__ import annotations

import io
import json
from functools import cached_property
from typing import Any, Literal

import msgspec
from msgspec import Struct

from cudaview.model.accesses import Access, IndexFrom
from cudaview.model.unread import UnreadInput
from cudaview.report import keys, markdown, plain, report

Sure = Literal["seen", "derived", "likely"]


class Place(Struct, frozen=True, kw_only=True):
    """A line of source."""

    function: str = ""
    file: str = ""
    line: int | None = None


class Claim(Struct, frozen=True):
    """One sentence of a finding, and how sure it is."""

    sure: Sure
    text: str


class Exhibit(Struct, frozen=True):
    """Source, SASS or a table."""

    title: str
    lines: tuple[str, ...] = ()


class Finding(Place, frozen=True, kw_only=True):
    """One conclusion. What is not known is None, or empty."""

    id: str
    key: str
    severity: Literal["error", "warning", "note"]
    summary: str
    sure: Sure
    fix: str = ""
    count: int = 1
    kernel: str = ""
    launch: int | None = None
    inlined_at: tuple[Place, ...] = ()
    pc: int | None = None
    address: int | None = None
    device: int | None = None
    sm: int | None = None
    warp: int | None = None
    block: tuple[int, int, int] | None = None
    thread: tuple[int, int, int] | None = None
    lanes: tuple[int, ...] = ()
    access: Access | None = None
    cause: str = ""
    index_from: IndexFrom | None = None
    message: str = ""
    error: str = ""
    surfaced_at: Place | None = None
    halted_at: Place | None = None
    launched_at: Place | None = None
    ranks: tuple[int, ...] = ()
    waiting_ranks: tuple[int, ...] = ()
    inputs: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    time: str = ""
    attempt: int | None = None
    action: str = ""
    evidence: tuple[str, ...] = ()
    inferred: tuple[str, ...] = ()
    claims: tuple[Claim, ...] = ()
    exhibits: tuple[Exhibit, ...] = ()


class Group(Place, frozen=True, kw_only=True):
    """The threads of a kernel that share a state and a stack of lines."""

    threads: int
    state: str
    waits_on: str = ""
    kernel: str = ""
    callers: tuple[Place, ...] = ()


class Releaser(Place, frozen=True, kw_only=True):
    """Warps that can still end a wait, and where they would."""

    warps: tuple[int, ...]


class Role(Place, frozen=True, kw_only=True):
    """The warps of a block that do the same thing, and what they wait on."""

    kernel: str = ""
    ranks: tuple[int, ...] = ()
    block: tuple[int, int, int]
    blocks: int
    warps: tuple[int, ...]
    threads: int
    waits_on: str = ""
    object: str = ""
    callers: tuple[Place, ...] = ()
    released_by: tuple[Releaser, ...] = ()
    or_by: tuple[str, ...] = ()
    stuck: bool
    released: bool = False


class Report:
    """What `explain` has found. `str(report)` is the text that the command prints."""

    def __init__(self, found: report.Report) -> None:
        self._found = found

    @cached_property
    def findings(self) -> list[Finding]:
        """The likeliest cause first."""
        listed = self.to_dict()["findings"]
        for finding in listed:  # JSON has these as text, since its numbers cannot hold 64 bits
            finding |= {name: int(finding[name], 16) for name in ("pc", "address") if name in finding}
        return msgspec.convert(listed, list[Finding])

    @cached_property
    def groups(self) -> list[Group]:
        """Every resident thread, counted once."""
        return msgspec.convert(self.to_dict()["groups"], list[Group])

    @cached_property
    def waits(self) -> list[Role]:
        """Who waits for whom, in the blocks where a thread waits."""
        return msgspec.convert(self.to_dict()["waits"], list[Role])

    @property
    def unread(self) -> list[UnreadInput]:
        """Each input that was passed over or cut short, with why."""
        return list(self._found.unread)

    @property
    def outcome(self) -> str:
        """How the last run ended: `finished`, `stopped` from outside, `died`, `running` or `unknown`."""
        return self._found.outcome.value if self._found.outcome else "unknown"

    @property
    def status(self) -> int:
        """The exit status of `cudaview explain`: 1 for an error finding, else 2 if something is unread or untold."""
        return self._found.status

    def to_dict(self) -> dict[str, Any]:
        """The JSON report."""
        as_json: dict[str, Any] = json.loads(keys.render(self._found))
        return as_json

    def to_markdown(self) -> str:
        return markdown.render(self._found)

    def __str__(self) -> str:
        plain.write(self._found, text := io.StringIO())
        return text.getvalue()

    def __repr__(self) -> str:
        return f"<cudaview.Report: {', '.join(finding.id for finding in self._found.findings) or 'no findings'}>"
