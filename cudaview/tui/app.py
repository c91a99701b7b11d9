"""The Textual app. It owns the terminal, and hands each key to the screen in front."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Sequence

from textual import events
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from textual.filter import LineFilter, NoColor
from textual.worker import WorkerFailed

from cudaview.tui.glyphs import AsciiFilter
from cudaview.tui.screen import PaneScreen, key_of
from cudaview.tui.textual_theme import apply_theme


class _Driver(LinuxDriver):
    """Textual starts a second keyboard thread on any SIGCONT, such as a hang-up's, and then cannot exit."""

    _suspended = False

    def suspend_application_mode(self) -> None:
        super().suspend_application_mode()
        self._suspended = True

    def resume_application_mode(self) -> None:
        if self._suspended:
            super().resume_application_mode()
            self._suspended = False


class CudaviewApp(App[None]):
    ENABLE_COMMAND_PALETTE = False  # the screens have their own
    AUTO_FOCUS = "Pane"

    def __init__(self, first_screen: PaneScreen) -> None:
        appearance = first_screen.appearance
        self._first_screen = first_screen
        self._own_filters: list[LineFilter] = []
        if appearance.ascii_only:
            self._own_filters.append(AsciiFilter())
        if appearance.theme.plain:
            self._own_filters.append(NoColor())
        super().__init__(driver_class=_Driver)
        apply_theme(self, appearance.theme)

    def get_default_screen(self) -> PaneScreen:
        return self._first_screen

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._own_filters]

    def on_ready(self) -> None:
        self.app_resume_signal.subscribe(self, lambda _: self.screen.refresh())  # `fg` finds a blank screen

    async def on_event(self, event: events.Event) -> None:
        # Input is handled here, in order, so that text typed straight after `:` reaches the prompt that it opens.
        is_input = isinstance(event, events.InputEvent | events.Paste) and not event.is_forwarded
        if not (is_input and await self._take_input(event)):
            await super().on_event(event)

    async def _take_input(self, event: events.Event) -> bool:
        if self._exit:  # what was typed after the key that quits must not act, and Textual would open no screen now
            return True
        screen = self._first_screen.in_front
        if isinstance(event, events.MouseEvent):
            return await screen.point(event)
        if isinstance(event, events.Paste) and screen.overlay.dialog:
            screen.overlay.paste(event.text)
            return True
        if not isinstance(event, events.Key):
            return False
        action = self._first_screen.find_anywhere_action(key_of(event))
        if action and screen is not self._first_screen:
            self._first_screen.perform(action)
        elif event.key == "ctrl+c" and not self._first_screen.has_program:
            self.exit()
        else:
            await screen.press(event)  # Textual gets no key: its own Ctrl-Q would quit without asking
        return True

    def _handle_exception(self, error: Exception) -> None:
        # Textual would end the app for an error in a worker, and the stopped program with it.
        if isinstance(error, WorkerFailed) and self.is_running:
            self._first_screen.in_front.report_bug(error.error)
        else:
            super()._handle_exception(error)


def run_alone(screen: PaneScreen) -> None:
    """Shows a screen that has no session behind it, until the user or a signal closes it."""

    async def run() -> None:
        app = CudaviewApp(screen)
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, app.exit)
        await app.run_async()

    asyncio.run(run())
