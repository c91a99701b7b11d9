"""Listens to a session, and explains what goes wrong in it."""

from __future__ import annotations

import posixpath
import signal
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from cudaview import catalogue
from cudaview.catalogue import LONGEST_MESSAGE, known
from cudaview.model.findings import Finding
from cudaview.model.program import Breakpoint, BreakpointState
from cudaview.report.words import summary, worded

_CRASHES = {signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGBUS, signal.SIGILL}


def crashed(status: int) -> bool:
    """Rather than being killed. A shell on the way reports a signal as 128 more than its number."""
    return -status in _CRASHES or status - 128 in _CRASHES


class Monitor:
    """One for each run of the program."""

    def __init__(self) -> None:
        self._partial: defaultdict[str, str] = defaultdict(str)
        self._last_words: deque[str] = deque(maxlen=2)
        self._resolved: set[int] = set()
        self._loaded_cuda = self._forked = False

    def hear(self, text: str, source: str) -> Iterator[tuple[Finding, bool]]:
        """Each known failure in the text, and whether it is fatal."""
        lines, _, partial = (self._partial[source] + text).rpartition("\n")
        self._partial[source] = partial[-LONGEST_MESSAGE:]
        if source == "program" and not catalogue.mentions_any(lines, source):  # quick, since it may be a flood
            return
        for line in filter(None, map(str.strip, lines.split("\n"))):
            self._forked |= source == "console" and line.startswith("[Detaching after")
            if source == "log":
                self._last_words.append(line[:300])
            if entry := catalogue.recognise(line, source):
                yield known(entry.id, line[:300]), entry.fatal

    def library_loaded(self, path: str) -> None:
        self._loaded_cuda |= posixpath.basename(path).startswith("libcuda.so")

    def breakpoints_are(self, breakpoints: Iterable[Breakpoint]) -> None:
        self._resolved |= {one.number for one in breakpoints if one.hits or one.state is BreakpointState.SET}

    def ended(self, status: int) -> Finding:
        number = -status if status < 0 else status - 128
        how = (
            f"Signal {number} ended it: {signal.strsignal(number)}." if 0 < number < 32 else f"Its status was {status}."
        )
        memory = "The kernel does that when memory runs out." if number == signal.SIGKILL else ""
        said = () if memory else self._last_words
        return known("debugger-crashed" if crashed(status) else "debugger-ended", how, memory, *said)

    def unresolved(self, breakpoints: Iterable[Breakpoint], findings: Iterable[Finding]) -> Finding | None:
        """Why breakpoints never found their code, once the program has ended."""
        waiting = (BreakpointState.PENDING, BreakpointState.BAD_CONDITION)
        missed = [one for one in breakpoints if one.state in waiting and one.number not in self._resolved]
        if not missed:
            return None
        by_id = {finding.id: finding for finding in findings}
        order = ("backend-missing", "kernels-in-child-process", *["no-gpu"] * (not self._loaded_cuda))
        cause = next((by_id[id] for id in (*order, "no-device-debug-info", "wsl") if id in by_id), None)
        if not self._loaded_cuda and self._forked:
            cause = known("kernels-in-child-process")
        if cause:
            why, fix = f"{summary(cause)}.", worded(cause).fix
        elif not self._loaded_cuda:
            why, fix = (
                "The program never loaded the CUDA driver, libcuda.so.",
                "Look for its first error.",
            )
        elif conditions := [one.condition for one in missed if one.condition]:
            why, fix = f"Its kernel never loaded, or `{conditions[0]}` is not valid there.", "Try it with no condition."
        else:
            why, fix = "No module that was loaded has that place. A kernel loads only when it is first launched.", ""
        named = ", ".join(f"{one.number} ({one.place.file_line or one.request})" for one in missed)
        return known("breakpoint-never-resolved", f"Breakpoint {named}.", why, fix=fix)
