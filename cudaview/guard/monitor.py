"""Listens to a session, and explains what goes wrong in it."""

from __future__ import annotations

import posixpath
import signal
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from cudaview import catalogue
from cudaview.catalogue import LONGEST_MESSAGE, known
from cudaview.model.claims import derived, seen
from cudaview.model.facts import programs as facts
from cudaview.model.facts.common import Quoted
from cudaview.model.facts.debuggers import DebuggerEnded
from cudaview.model.findings import Finding, Severity
from cudaview.model.program import Breakpoint, BreakpointState

CRASHES = {signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGBUS, signal.SIGILL}
_LONGEST_QUOTE = 300
_UNRESOLVED = "breakpoint-never-resolved"


class Heard(NamedTuple):
    finding: Finding
    is_fatal: bool  # the session cannot be trusted afterwards


def ending_signal(status: int) -> int:
    """Gives the signal that ended a process, or 0. Python negates its number, and a shell adds 128 to it."""
    number = -status if status < 0 else status - 128
    return number if 0 < number < 32 else 0


def crashed(status: int) -> bool:
    """Tells a process that crashed from one that was killed or that exited."""
    return ending_signal(status) in CRASHES


class Monitor:
    """Follows one run of the program."""

    def __init__(self) -> None:
        self._unfinished_line: defaultdict[str, str] = defaultdict(str)  # by source
        self._last_words: deque[str] = deque(maxlen=2)
        self._resolved: set[int] = set()  # the numbers of breakpoints that have found their code
        self.has_loaded_cuda = False
        self.has_stopped = False  # since the latest process was started or attached to
        self._forked = False
        self._heading: dict[str, str] = {}  # by source

    def hear(self, text: str, source: str) -> Iterator[Heard]:
        """Finds the known failures in more text from cuda-gdb's `log` or `console`, or from the `program`."""
        lines, _, unfinished = (self._unfinished_line[source] + text).rpartition("\n")
        self._unfinished_line[source] = unfinished[-LONGEST_MESSAGE:]
        if source == "program" and not catalogue.mentions_any(lines, source):  # quick, since it may be a flood
            return
        for line in filter(None, map(str.strip, lines.split("\n"))):
            if source == "console" and line.startswith("[Detaching after"):
                self._forked = True
            if source == "log":
                self._last_words.append(line[:_LONGEST_QUOTE])
            line = f"{self._heading.pop(source, '')} {line}".strip()
            entry = catalogue.recognise(line, source)
            if entry and entry.id == "breakpoint-condition" and line.endswith(":"):  # the reason follows
                self._heading[source] = line
                continue
            # 13.2 waits five seconds for CUDA, and then says that the attach failed, even if the process has no CUDA.
            if entry and not (entry.id == "attach-failed" and self.has_stopped):
                has_killed = source == "log" and line.startswith("fatal: ")  # which it says once the program is gone
                finding = known(
                    entry.id, seen(Quoted(line[:_LONGEST_QUOTE])), severity=Severity.ERROR if has_killed else None
                )
                yield Heard(finding, entry.fatal or has_killed)

    def library_loaded(self, path: str) -> None:
        if posixpath.basename(path).startswith("libcuda.so"):
            self.has_loaded_cuda = True

    def breakpoints_are(self, breakpoints: Iterable[Breakpoint]) -> None:
        for breakpoint in breakpoints:
            if breakpoint.hits or breakpoint.state is BreakpointState.SET:
                self._resolved.add(breakpoint.number)

    def ended(self, status: int) -> Finding:
        """Explains the end of cuda-gdb itself."""
        ended = DebuggerEnded(status, ending_signal(status))
        claims = [seen(ended)]
        if ended.signal != signal.SIGKILL:  # which gives it no chance to say anything
            claims += [seen(Quoted(line)) for line in self._last_words]
        return known("debugger-crashed" if crashed(status) else "debugger-ended", *claims)

    def unresolved(self, breakpoints: Iterable[Breakpoint], findings: Iterable[Finding]) -> Finding | None:
        """Explains why breakpoints never found their code, once the program has ended."""
        missed = [breakpoint for breakpoint in breakpoints if self._never_resolved(breakpoint)]
        if not missed:
            return None
        named = [facts.MissedBreakpoint(point.number, point.place.file_line or point.request) for point in missed]
        which = seen(facts.BreakpointsMissed(tuple(named)))
        if cause := self._cause_among(findings):
            return replace(known(_UNRESOLVED, which, derived(facts.FollowsFrom(cause.id))), advice=cause.advice)
        if not self.has_loaded_cuda:
            return known(_UNRESOLVED, which, seen(facts.DriverNeverLoaded()), advice=facts.FindFirstError())
        if condition := next((breakpoint.condition for breakpoint in missed if breakpoint.condition), ""):
            return known(_UNRESOLVED, which, derived(facts.PlaceNeverLoaded(condition)), advice=facts.DropCondition())
        return known(_UNRESOLVED, which, derived(facts.PlaceNeverLoaded()))

    def _never_resolved(self, breakpoint: Breakpoint) -> bool:
        is_waiting = breakpoint.state in (BreakpointState.PENDING, BreakpointState.BAD_CONDITION)
        return is_waiting and breakpoint.number not in self._resolved

    def _cause_among(self, findings: Iterable[Finding]) -> Finding | None:
        """Picks the known failure that best explains why no kernel was seen."""
        if self._forked and not self.has_loaded_cuda:
            return known("kernels-in-child-process")
        by_id = {finding.id: finding for finding in findings}
        if self.has_loaded_cuda:
            by_id.pop("no-gpu", None)
        likeliest_first = ("backend-missing", "kernels-in-child-process", "no-gpu", "no-device-debug-info", "wsl")
        return next((by_id[id] for id in likeliest_first if id in by_id), None)
