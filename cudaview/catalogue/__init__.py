"""The known failures. One entry of failures.yaml serves a check, the recognition of a message, and the docs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cudaview.model.claims import Advice, Claim, Sure, seen
from cudaview.model.facts import remedies
from cudaview.model.facts.common import KnownCause, KnownFailure, KnownFix, Quoted, RestartDebugger
from cudaview.model.findings import Finding, Severity

LONGEST_MESSAGE = 2000

# What an entry's `action` may be. The screen words each as a key, and a recipe as a verb.
ACTIONS: dict[str, Advice] = {
    "restart": RestartDebugger(),
    "reconnect": remedies.Reconnect(),
    "save-dump": remedies.SaveDumpAtException(),
    "run-until": remedies.RunUntilLine(),
    "correct-condition": remedies.CorrectCondition(),
    "break-on-launch": remedies.BreakOnLaunch(),
}

# For each stream of text, the `source` of the entries that it may speak for. A program can print anything.
_TRUSTED = {"log": ("log", "console", "program"), "console": ("console",), "program": ("program",)}


class Entry(NamedTuple):
    """One known failure, as failures.yaml gives it."""

    id: str
    section: str
    severity: str
    summary: str
    tested: str  # `real`: against cuda-gdb failing that way; `simulated`: on made-up files and messages
    sure: str = "seen"  # or `likely`, for a summary that could be wrong
    cause: str = ""
    action: str = ""  # what to do first in a session: a key of ACTIONS
    fix: str = ""  # advice that holds on every face, so it names no key and no pane
    before: bool = False  # a check foresees it
    pattern: str = ""  # matches a line of its message
    source: str = "log"  # where that line is trusted: cuda-gdb's `log` and errors, also its `console`, or the `program`
    fatal: bool = False  # the session cannot be trusted afterwards

    @property
    def advice(self) -> tuple[Advice, ...]:
        return (ACTIONS[self.action], KnownFix(self.id)) if self.action else (KnownFix(self.id),)


@cache
def entries() -> dict[str, Entry]:
    import yaml  # a good set-up never gets here

    text = Path(__file__).with_name("failures.yaml").read_text(encoding="utf-8")
    sections = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return {id: Entry(id, title, **fields) for title, section in sections.items() for id, fields in section.items()}


def known(
    id: str,
    *claims: Claim,
    advice: Advice | None = None,
    severity: Severity | None = None,
    subject: str = "",
) -> Finding:
    """Makes the finding of an entry. `advice` and `severity` take the place of the entry's own."""
    entry = entries()[id]
    stated = list(claims)
    if entry.cause:
        stated.append(seen(KnownCause(id)))
    return Finding(
        id,
        severity or Severity(entry.severity),
        what=KnownFailure(id),
        claims=tuple(stated),
        advice=entry.advice if advice is None else (advice,),
        sure=Sure(entry.sure),
        subject=subject,
    )


def link_lost(why: str) -> Finding:
    """Reports a lost link. `why` is in the words of ssh, or of the command that leads to the other machine."""
    return known("link-lost", seen(Quoted(why)))


@cache
def _patterns(source: str) -> list[tuple[Entry, re.Pattern[str]]]:
    trusted = [entry for entry in entries().values() if entry.pattern and entry.source in _TRUSTED[source]]
    return [(entry, re.compile(entry.pattern)) for entry in trusted]


def recognise(line: str, source: str = "log") -> Entry | None:
    """Finds the first entry that matches a line, so general entries come last in the file."""
    return next((entry for entry, pattern in _patterns(source) if pattern.search(line, 0, LONGEST_MESSAGE)), None)


def mentions_any(text: str, source: str) -> bool:
    return any(pattern.search(text) for _, pattern in _patterns(source))


def all_in(text: str, source: str) -> Iterator[tuple[Entry, re.Match[str]]]:
    """Finds each entry that some text matches anywhere, even where its newlines were lost."""
    for entry, pattern in _patterns(source):
        after_any_space = re.sub(r"(^|\|)\^", r"\1(?<!\\S)", pattern.pattern)  # in place of the start of a line
        if match := re.search(after_any_space, text):
            yield entry, match
