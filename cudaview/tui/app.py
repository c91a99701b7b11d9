"""The Textual app. It owns the terminal, and hands each key to the screen in front."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Callable, Iterator, Sequence

from textual import events
from textual.app import App
from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content
from textual.drivers.linux_driver import LinuxDriver
from textual.filter import LineFilter, NoColor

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


class _PaletteEntries(Provider):
    def _entries(self) -> Iterator[tuple[str, Callable[[], None]]]:
        if isinstance(self.screen, PaneScreen):
            yield from self.screen.palette_entries()

    async def discover(self) -> Hits:
        for text, command in self._entries():
            yield DiscoveryHit(Content(text), command, text)

    async def search(self, query: str) -> Hits:
        matcher = self.matcher(query)
        for text, command in self._entries():
            if score := matcher.match(text):
                yield Hit(score, Content(text), command, text)


class CudaviewApp(App[None]):
    COMMANDS = {_PaletteEntries}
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
        # Keys are handled here, in order, so that text typed straight after `:` reaches the prompt that it opens.
        if isinstance(event, events.Key) and not event.is_forwarded and await self._take_key(event):
            return
        await super().on_event(event)

    async def _take_key(self, event: events.Key) -> bool:
        action = self._first_screen.find_anywhere_action(key_of(event))
        if action and self.screen is not self._first_screen:
            self._first_screen.perform(action)
        elif not action and event.key == "ctrl+c":  # there is no program to interrupt
            self.exit()
        else:
            return isinstance(self.screen, PaneScreen) and await self.screen.press(event)
        return True


def run_alone(screen: PaneScreen) -> None:
    """Shows a screen that has no session behind it, until the user or a signal closes it."""

    async def run() -> None:
        app = CudaviewApp(screen)
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, app.exit)
        await app.run_async()

    asyncio.run(run())
