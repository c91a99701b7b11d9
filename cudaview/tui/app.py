"""Wires the session, the panes and the keys together."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.timer import Timer

from cudaview.errors import CudaviewError
from cudaview.model.snapshot import Phase, Snapshot
from cudaview.model.stops import Reason
from cudaview.report.words import Face, error_text, worded
from cudaview.session.session import Session
from cudaview.trace.timeline import Timeline
from cudaview.tui import theme as themes
from cudaview.tui.actions import ACTIONS
from cudaview.tui.bars import Footer, Header, Notice
from cudaview.tui.commands import Commands
from cudaview.tui.dialogs import PaletteEntries
from cudaview.tui.pane import Row
from cudaview.tui.prompt import Prompt, Question
from cudaview.tui.viewer import ThemedApp
from cudaview.tui.workspace import Workspace

BRIEF_RUN = 0.2  # seconds; a step that ends sooner never blanks the panes
_PAUSE = 0.4  # seconds after a step until the threads are counted
_ALWAYS = ("interrupt", "quit")
_BY_KEY = {action.key: action.name for action in ACTIONS.values()}


class CudaviewApp(ThemedApp):
    COMMANDS = {PaletteEntries}
    BINDINGS = [Binding(ACTIONS[name].key, f"perform('{name}')", priority=True) for name in _ALWAYS]
    AUTO_FOCUS = "Pane"

    def __init__(
        self, session: Session, theme: themes.Theme, ascii_only: bool, guidance: str, timeline: Timeline | None
    ) -> None:
        super().__init__(theme, ascii_only, self.perform)
        self.session, self.timeline, self._guidance = session, timeline, guidance
        self.workspace = Workspace(self.look, session.output, session.console)
        self.header, self.notice, self.footer = Header(self.look), Notice(self.look), Footer(self.look)
        self.prompt, self.commands = Prompt(self.look), Commands(self)
        self._waiting: deque[tuple[Callable[..., Awaitable[None]], tuple[Any, ...]]] = deque()
        self._working = False
        self._message: Row = []
        self._blanking: Timer | None = None
        self._busy_since = time.monotonic()
        self._counted = -1  # the stop whose census has been asked for

    def compose(self) -> ComposeResult:
        yield from (self.header, self.workspace, self.notice, self.prompt, self.footer)

    def on_mount(self) -> None:
        # The session's tasks began before the app, and Textual's timers need the app's context.
        context = contextvars.copy_context()
        self.session.listen(lambda snapshot: context.run(self._on_snapshot, snapshot))
        self._show(self.session.snapshot)
        self.set_interval(1 / 15, self._tick)

    # Snapshots to the screen

    def _on_snapshot(self, snapshot: Snapshot) -> None:
        if snapshot.phase is Phase.RUNNING and self.workspace.snapshot.phase is not Phase.RUNNING:
            self._busy_since = time.monotonic()
            self._blanking = self._blanking or self.set_timer(BRIEF_RUN, lambda: self._show(self.session.snapshot))
        elif self.is_running:
            self._show(snapshot)

    def _show(self, snapshot: Snapshot) -> None:
        if self._blanking:
            self._blanking.stop()
            self._blanking = None
        for widget in (self.header, self.footer, self.workspace):
            widget.show(snapshot)
        self.show_hint()
        if snapshot.complete and snapshot.sms and self._counted != (moves := self.session.moves):
            self._counted = moves
            self.run_worker(self._count(snapshot), group="census", exclusive=True)

    async def _count(self, snapshot: Snapshot) -> None:
        await self.screen.wait_for_refresh()  # counting would hold up the first picture of this stop
        if snapshot.stop and snapshot.stop.reason is Reason.STEP:
            await asyncio.sleep(_PAUSE)  # another step may follow
        with contextlib.suppress(CudaviewError):  # it has moved on
            await self.session.census()

    def redraw(self) -> None:
        self._show(self.workspace.snapshot)

    def _tick(self) -> None:
        self.session.raise_bug()
        workspace = self.workspace
        busy = workspace.snapshot.phase in (Phase.LOADING, Phase.RUNNING)
        if self.header.seconds != (seconds := int(time.monotonic() - self._busy_since) * busy):
            self.header.seconds = seconds
            self.header.refresh()
        if workspace.output.poll() and not workspace.output.display:
            if busy:
                workspace.offer("output")
            workspace.redraw()
        if workspace.console.poll():
            workspace.console.unseen = False  # it speaks at every stop, which needs no mark

    def tell(self, text: str, roles: str = "") -> None:
        """Until the next key."""
        self._message = [(" ".join(text.split()), roles)]
        self.show_hint()

    def _to_the_suspect(self) -> str:
        """A small screen has no room for the findings beside the source."""
        snapshot = self.workspace.snapshot
        at, suspect = snapshot.focus, snapshot.suspect
        if not suspect or (at and at.seat == suspect):
            return ""
        return f"e goes there: {worded(next(one for one in snapshot.findings if one.address is not None)).body[0]}"

    def show_hint(self) -> None:
        active = self.workspace.active
        advice = self._to_the_suspect() or self._guidance
        guidance: Row = [(advice, "accent")] if advice and active == "source" else []
        self.notice.display = bool(self._message) or not self.prompt.question
        self.notice.say(self._message or guidance or self.workspace.panes[active].hint())

    # Keys to commands

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key) and not event.is_forwarded and len(self.screen_stack) == 1:
            if self._message:
                self._message = []
                self.show_hint()
            # Handled here, in order, so that text typed straight after `:` reaches the prompt that it opens.
            if await self._take_key(event):
                return
        await super().on_event(event)

    async def _take_key(self, event: events.Key) -> bool:
        key = event.character if event.is_printable and event.character else event.key
        if self.prompt.question and _BY_KEY.get(key) not in _ALWAYS:
            await self.prompt.take_key(event)
        elif key == "escape" and self.commands.job:
            self.commands.cancel_job()
        elif key in _BY_KEY:
            self.perform(_BY_KEY[key])
        elif key in tuple("123456789"):
            self.workspace.choose_group(int(key))
        else:
            return self.workspace.panes[self.workspace.active].take_key(key)
        return True

    def action_perform(self, name: str) -> None:
        self.perform(name)

    def perform(self, name: str, *args: Any) -> None:
        method = getattr(self.commands, name)
        if not inspect.iscoroutinefunction(method):
            try:
                self._check(name)
                method(*args)
            except CudaviewError as error:
                self.tell(error_text(error, Face.SCREEN), "warning")
            return
        if name.startswith("focus_") and self._waiting and self._waiting[-1][0].__name__.startswith("focus_"):
            self._waiting.pop()
        self._waiting.append((method, args))
        if not self._working:
            self._working = True
            self.run_worker(self._work())

    def _check(self, name: str) -> None:
        if name in ACTIONS and (refused := ACTIONS[name].refusal(self.session.latest)):
            raise refused

    async def _checked(self, method: Callable[..., Awaitable[None]], args: tuple[Any, ...]) -> None:
        self._check(method.__name__)
        await method(*args)

    async def _work(self) -> None:
        panes = self.workspace.panes.values()
        while self._waiting:
            method, args = self._waiting.popleft()
            await self.reported(self._checked(method, args))
            if not self._waiting and any(pane.steering for pane in panes):
                await self.session.until(lambda snapshot: True)
        self._working = False
        for pane in panes:
            if pane.steering:  # its cursor now goes to wherever the focus really is
                pane.steering = False
                pane.show(self.workspace.snapshot)

    async def reported(self, work: Awaitable[None]) -> None:
        try:
            await work
        except CudaviewError as error:
            self.tell(error_text(error, Face.SCREEN), "warning")

    def forget_typed_ahead(self) -> None:
        self._waiting.clear()

    def ask(self, question: Question) -> None:
        self.prompt.open(question)
        self.show_hint()

    def leave_prompt(self) -> None:
        self.workspace.give_focus()
        self.show_hint()

    # Themes

    def next_theme(self) -> None:
        names = list(themes.available())
        current = self.look.theme
        following = names[(names.index(current.name) + 1) % len(names)] if current.name in names else names[0]
        self._use_theme(themes.load(following, current.plain))
        self.tell(f"Theme: {following}. To keep it, set CUDAVIEW_THEME={following}")
        self.redraw()
