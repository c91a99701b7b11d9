"""The lines above and below the panes."""

from __future__ import annotations

from textual import events
from textual.strip import Strip
from textual.widget import Widget

from cudaview.model.snapshot import Phase, Snapshot
from cudaview.model.stops import Reason
from cudaview.report.words import summary
from cudaview.tui import glyphs
from cudaview.tui.actions import ACTIONS, Action
from cudaview.tui.pane import Look, Row, length


class Bar(Widget):
    ALLOW_SELECT = False

    def __init__(self, look: Look) -> None:
        super().__init__()
        self.look, self.snapshot = look, Snapshot()

    def show(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.refresh()


class Header(Bar):
    DEFAULT_CSS = "Header { height: 2; }"
    seconds = 0  # spent loading or running

    def render_line(self, y: int) -> Strip:
        snapshot = self.snapshot
        left, right = (self._status(), snapshot.target) if y == 0 else (self._focus(), snapshot.debugger)
        gap = self.size.width - length(left) - len(right) - 1
        row = [*left, (" " * gap + right, "muted" if y else "")] if gap > 1 else left
        return self.look.strip(row, self.size.width, "text on-bar")

    def _status(self) -> Row:
        snapshot, stop = self.snapshot, self.snapshot.stop
        elapsed = (f"  {self.seconds} s" * bool(self.seconds), "muted")
        if snapshot.phase is Phase.FAILED and snapshot.failure:
            return [(f" {glyphs.FAULT} {summary(snapshot.failure)}", "faulted")]
        if snapshot.phase is Phase.LOADING:
            return [(" … Loading", "bold"), elapsed]
        if snapshot.phase is Phase.RUNNING:
            return [(f" {glyphs.HERE} Running", "accent bold"), elapsed]
        if not stop:
            return [(" ■ Not running", "bold")]
        if stop.reason in (Reason.EXCEPTION, Reason.SIGNAL, Reason.KILLED) or stop.exit_code:
            return [(f" {glyphs.FAULT} {stop}", "faulted")]
        if stop.reason in (Reason.BREAKPOINT, Reason.LAUNCH, Reason.WATCHPOINT):
            return [(f" {glyphs.BREAKPOINT} {stop}", "breakpoint bold")]
        return [(f" ■ {'The dump holds no exception' if snapshot.is_dump else stop}", "bold")]

    def _focus(self) -> Row:
        snapshot, focus = self.snapshot, self.snapshot.focus
        if focus:
            named: dict[str, object] = {"block": focus.block, "thread": focus.thread}
            named |= {"device": focus.device} if len(snapshot.devices) > 1 else {}
            named |= {"SM": focus.sm, "warp": focus.warp, "lane": focus.lane}
            row = [piece for name, value in named.items() for piece in ((f" {name} ", "muted"), (str(value), ""))]
            kernel = snapshot.kernel(focus.kernel)
            title = (f" {self.look.name(kernel.name)}{kernel.launch} " if kernel else "", "")
            return [("  ", ""), *[title] * (length([title, *row]) + 4 < self.size.width), *row]
        if snapshot.frame:
            return [
                ("   host thread ", "muted"),
                (f"{snapshot.thread or ''}  {self.look.name(snapshot.frame.function)}", ""),
            ]
        return []


class Notice(Bar):
    DEFAULT_CSS = "Notice { height: 1; }"
    row: Row = []

    def say(self, row: Row) -> None:
        if row != self.row:
            self.row = row
            self.refresh()

    def render_line(self, y: int) -> Strip:
        return self.look.strip([(" ", ""), *self.row], self.size.width)


class Footer(Bar):
    DEFAULT_CSS = "Footer { height: 1; }"
    _ends: list[tuple[int, str]] = []

    def _offered(self) -> list[Action]:
        snapshot = self.snapshot
        idle = {
            "run": snapshot.phase is not Phase.IDLE,
            "interrupt": snapshot.phase is not Phase.RUNNING,
            "fault": not snapshot.fault,
            "restart": not snapshot.failure,
            "ask_dump": not snapshot.fault,
        }
        if snapshot.doomed:
            idle |= dict.fromkeys(("resume", "next", "step", "finish"), True) | {"run": False}
        return [one for one in ACTIONS.values() if one.footer and not one.refusal(snapshot) and not idle.get(one.name)]

    def render_line(self, y: int) -> Strip:
        offered = self._offered()
        while sum(len(one.key_label) + len(one.footer) + 3 for one in offered) > self.size.width and len(offered) > 2:
            del offered[-3]  # help and quit stay
        row: Row = []
        self._ends = []
        for action in offered:
            row += [(f" {action.key_label}", "accent bold"), (f" {action.footer} ", "")]
            self._ends.append((length(row), action.name))
        return self.look.strip(row, self.size.width, "text on-bar")

    def on_click(self, event: events.Click) -> None:
        if name := next((name for end, name in self._ends if event.x < end), None):
            self.look.ask(name)
