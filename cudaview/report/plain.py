"""For a terminal or a log file. Every line passes through `printable`."""

from __future__ import annotations

import os
import shutil
import textwrap
from collections.abc import Iterable, Iterator
from typing import TextIO

from cudaview.model.findings import Severity
from cudaview.model.secrets import masked
from cudaview.report.report import Report
from cudaview.report.threads import group_lines
from cudaview.report.waits import role_lines
from cudaview.report.words import job_lines, unread_lines, worded
from cudaview.text import printable

_COLORS = {Severity.ERROR: "1;31", Severity.WARNING: "1;33", Severity.NOTE: "1"}
_BOLD, _GREEN = "1", "32"
_BLANK = ("", "")


def write(report: Report, out: TextIO) -> None:
    colored = out.isatty() and not os.environ.get("NO_COLOR")
    width = min(shutil.get_terminal_size().columns, 110) if out.isatty() else 0
    for line, color in _lines(report, width):
        print(f"\x1b[{color}m{printable(line)}\x1b[m" if color and colored else printable(line), file=out)


def write_lines(lines: Iterable[str], out: TextIO) -> None:
    print("\n".join(printable(masked(line)) for line in lines), file=out, flush=True)


def _lines(report: Report, width: int) -> Iterator[tuple[str, str]]:
    def paragraph(text: str, color: str = "", indent: str = "  ") -> Iterator[tuple[str, str]]:
        wrapper = textwrap.TextWrapper(width, indent, "    ", break_long_words=False, break_on_hyphens=False)
        yield from ((line, color) for line in (wrapper.wrap(text) if width else [indent + text]) if text)

    for number, finding in enumerate(report.findings):
        words = worded(finding, report.face)
        if number:
            yield _BLANK
        yield from paragraph(
            f"{finding.severity.value}: {words.headline} [{finding.id}]", _COLORS[finding.severity], ""
        )
        for sentence in words.body:
            yield from paragraph(sentence)
        for title, lines in words.exhibits:
            yield from [_BLANK, (f"  {title}", _BOLD), *((f"    {line}", "") for line in lines)]
        if words.fix and words.exhibits:
            yield _BLANK
        if words.fix:  # unwrapped, so that a command in it can be pasted
            yield f"  Fix: {words.fix}", _GREEN
    if not report.findings and report.all_clear:
        yield report.all_clear, ""
    if report.waits:
        yield from [_BLANK, ("Waits", _BOLD), *((f"  {line}", "") for line in role_lines(report.waits))]
    if report.groups:
        yield from [_BLANK, ("Threads by place", _BOLD), *((line, "") for line in group_lines(report.groups))]
    if report.job and report.findings:
        yield from [_BLANK, ("The job", _BOLD), *((f"  {line}", "") for line in job_lines(report.job))]
    if report.unread:
        yield from [_BLANK] if report.findings else []
        yield "Not read, so the report may lack something", _COLORS[Severity.WARNING]
        yield from ((f"  {line}", "") for line in unread_lines(report.unread))
