"""Passes on to an editor what the program prints, the rows of log points, and findings."""

from __future__ import annotations

from cudaview.dap.threads import Threads
from cudaview.dap.wire import Wire
from cudaview.mi.log_points import filled
from cudaview.model.findings import Finding, Severity
from cudaview.recipes.conversation import Conversation
from cudaview.report.words import Face, worded
from cudaview.session.state.log import MESSAGE, LogRow
from cudaview.text import printable


def explanation(finding: Finding) -> str:
    words = worded(finding, Face.RECIPE)
    return "\n".join(map(printable, [*words.body, *[f"Fix: {words.fix}"] * bool(words.fix)]))


class News:
    def __init__(self, talk: Conversation, wire: Wire, threads: Threads) -> None:
        self._talk, self._wire, self._threads = talk, wire, threads
        self._lines, self._partial = 0, ""  # of the output, as far as it has been sent
        self._rows: dict[object, tuple[list[LogRow], int]] = {}  # by log: its list of this run, and how many are sent
        self._told: set[tuple[str, str]] = set()

    def say(self, text: str, category: str = "console", **place: object) -> None:
        self._wire.event("output", category=category, output=f"{text}\n", **place)

    def tell(self) -> None:
        """Sends all that is new."""
        job = self._talk.job
        output = job.session.output
        if (output.finished_lines, output.partial) != (self._lines, self._partial):
            text = "".join(f"{line}\n" for line in output.finished_since(self._lines)) + output.partial
            self._wire.event("output", category="stdout", output=text.removeprefix(self._partial))
            self._lines, self._partial = output.finished_lines, output.partial
        for rank, session in (dict(job.sessions) | {job.focus: job.session}).items():
            rows, sent = self._rows.get(session.log, ([], 0))
            if new := session.log.rows[sent if rows is session.log.rows else 0 :]:
                whose = "rewind, " if session.latest.rewind else f"rank {rank}, " * job.has_ranks
                self.say("\n".join(whose + _text_of(row) for row in new))
            self._rows[session.log] = session.log.rows, len(session.log.rows)

    def tell_findings(self) -> None:
        for finding in self._talk.report.findings:
            words, body = worded(finding), explanation(finding)
            if (identity := (words.summary, body)) not in self._told:
                self._told.add(identity)
                text = f"{finding.severity.value}: {printable(words.summary)} [{finding.id}]\n{body}".strip()
                category = "stderr" if finding.severity is Severity.ERROR else "console"
                self.say(text.replace("\n", "\n  "), category, **self._threads.located(finding.place))


def _text_of(row: LogRow) -> str:
    who = f"block {row.focus.block} thread {row.focus.thread}" if row.focus else "host"
    return printable(f"{who}: {row.values.get(MESSAGE) or filled(row.point.message, row.values)}")
