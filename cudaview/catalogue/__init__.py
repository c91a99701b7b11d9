"""The known failures. One entry of failures.yaml serves a check, the recognition of a message, and the docs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cudaview.model.findings import Finding, Severity

LONGEST_MESSAGE = 2000


class Entry(NamedTuple):
    id: str
    section: str
    severity: str
    summary: str
    fix: str
    tested: str  # `real`: against cuda-gdb failing that way; `simulated`: on made-up files and messages
    cause: str = ""
    before: bool = False  # a check foresees it
    pattern: str = ""  # matches a line of its message
    source: str = "log"  # where that line is trusted: cuda-gdb's `log` and errors, also its `console`, or the `program`
    fatal: bool = False  # the session cannot be trusted afterwards


@cache
def entries() -> dict[str, Entry]:
    import yaml  # a good set-up never gets here

    text = Path(__file__).with_name("failures.yaml").read_text(encoding="utf-8")
    sections = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return {id: Entry(id, title, **fields) for title, section in sections.items() for id, fields in section.items()}


def known(id: str, *evidence: str, fix: str = "", severity: Severity | None = None) -> Finding:
    entry = entries()[id]
    return Finding(
        id,
        severity or Severity(entry.severity),
        entry.summary,
        tuple(filter(None, (*evidence, entry.cause))),
        fix or entry.fix,
    )


@cache
def _patterns(source: str) -> list[tuple[Entry, re.Pattern[str]]]:
    trusted = {"log": ("log", "console", "program"), "console": ("console",), "program": ("program",)}[source]
    return [(one, re.compile(one.pattern)) for one in entries().values() if one.pattern and one.source in trusted]


def recognise(line: str, source: str = "log") -> Entry | None:
    """The first entry that matches, so general entries come last in the file."""
    return next((entry for entry, pattern in _patterns(source) if pattern.search(line, 0, LONGEST_MESSAGE)), None)


def mentions_any(text: str, source: str) -> bool:
    return any(pattern.search(text) for _, pattern in _patterns(source))


def all_in(text: str, source: str) -> Iterator[tuple[Entry, re.Match[str]]]:
    """Each entry that some text matches anywhere, even where its newlines were lost."""
    for entry, pattern in _patterns(source):
        if match := re.search(re.sub(r"(^|\|)\^", r"\1(?<!\\S)", pattern.pattern), text):
            yield entry, match
