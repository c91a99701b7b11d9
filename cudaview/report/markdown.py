"""For an issue tracker. Text from programs and dumps can start no link, tag, mention or emphasis."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cudaview.report.report import Report
from cudaview.report.threads import group_lines
from cudaview.report.waits import role_lines
from cudaview.report.words import job_lines, unread_lines, worded
from cudaview.text import printable


def render(report: Report) -> str:
    parts = []
    for finding in report.findings:
        words = worded(finding, report.face)
        parts.append(f"### {finding.severity.value.title()}: {_text(words.headline)} (`{finding.id}`)")
        parts.append("\n".join(f"- {_text(point)}" for point in words.body))
        parts += [_block(title, lines) for title, lines in words.exhibits]
        if words.fix:
            parts.append(f"**Fix:** {_text(words.fix)}")
    if not report.findings:
        parts.append(_text(report.all_clear))
    if report.waits:
        parts.append(_block("Waits", role_lines(report.waits)))
    if report.groups:
        parts.append(_block("Threads by place", group_lines(report.groups)))
    if report.job and report.findings:
        parts.append(_block("The job", job_lines(report.job)))
    if report.unread:
        parts.append(_block("Not read, so the report may lack something", unread_lines(report.unread)))
    return "\n\n".join(filter(None, parts))


def _text(text: str) -> str:
    # GitHub finds mentions after it has removed escapes, so those are broken by a comment.
    return re.sub(r"[\\`*_\[\]<>&#|~$]|:(?=//)", r"\\\g<0>", printable(text)).replace("@", "@<!-- -->")


def _block(title: str, lines: Sequence[str]) -> str:
    body = "\n".join(map(printable, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"**{_text(title)}**\n\n{fence}\n{body}\n{fence}"
