"""Chooses which of the panes that share a place comes forward when there is news."""

from __future__ import annotations

from collections.abc import Iterable

from cudaview.model.findings import Finding, errors
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.tui.debugger_panes import DebuggerPanes
from cudaview.tui.workspace import Workspace

_TO_BE_SEEN = (
    "kernels-in-child-process",
    "cuda-call-failed",
    "child-failed",
    "child-crashed",
    "no-child-used-cuda",
    "launcher-let-go",
    "straggler",
    "ranks-elsewhere",
    "breakpoints-not-restored",
    "command-failed",
    "breakpoint-condition",
    "launches-not-counted",
)


def _must_be_seen(findings: Iterable[Finding]) -> bool:
    """A user who misses one of these warnings draws a wrong conclusion from the run."""
    return any(finding.id in _TO_BE_SEEN for finding in findings)


class FrontPane:
    def __init__(self, workspace: Workspace, panes: DebuggerPanes) -> None:
        self._workspace, self._panes = workspace, panes
        self._read: set[str] = set()  # the findings that were on show when the user went on

    def after_snapshot(self, before: Snapshot, snapshot: Snapshot, is_typing: bool) -> None:
        workspace, panes, known = self._workspace, self._panes, {finding.id for finding in before.findings}
        new = [finding for finding in snapshot.findings if finding.id not in known]
        if before.phase in (Phase.STOPPED, Phase.IDLE) and (snapshot.phase, snapshot.stop) != (
            before.phase,
            before.stop,
        ):
            self._read = known if panes.findings.display else self._read & known
        if not new:
            return
        # What the user has asked to see of this stop stays, but the console and the output give way to an error.
        is_idle = workspace.active in (panes.console, panes.output) and not is_typing
        if snapshot.phase is Phase.FAILED or (errors(new) and is_idle):
            workspace.offer(panes.findings, insist=True)
        elif snapshot.stop and snapshot.stop.exit_code and not errors(snapshot.findings) and not _must_be_seen(new):
            panes.findings.unseen = True  # the program's own last words say why it failed
            workspace.offer(panes.output)
        elif panes.log_table.display and not (errors(new) or _must_be_seen(new)):
            panes.findings.unseen = True
        else:  # an error can come before there is a layout, and so before there is room for it
            workspace.offer(panes.findings, urgent=bool(errors(snapshot.findings)) or _must_be_seen(new))
        workspace.redraw()

    def after_output(self, latest: Snapshot) -> None:
        output, console = self._panes.output, self._panes.console
        has_news = self._panes.findings.display and _must_be_seen(
            each for each in latest.findings if each.id not in self._read
        )
        log = self._panes.log_table
        if log.poll() and not log.display:
            log.unseen = True
            self._workspace.redraw()
        if output.poll() and not output.display:
            if latest.phase not in (Phase.STOPPED, Phase.FAILED) and not (has_news or log.display):
                self._workspace.offer(output)
            self._workspace.redraw()
        if console.poll():
            console.unseen = False  # it speaks at every stop, which needs no mark

    def show_findings(self) -> None:
        self._workspace.offer(self._panes.findings, insist=True)
        self._workspace.redraw()
