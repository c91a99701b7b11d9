"""What every full-screen app shares, and the app for a screen that needs no debugger."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Callable, Sequence
from typing import Any

from textual.app import App
from textual.binding import Binding
from textual.drivers.linux_driver import LinuxDriver
from textual.filter import LineFilter, NoColor
from textual.screen import Screen
from textual.theme import Theme as TextualTheme

from cudaview.tui import theme as themes
from cudaview.tui.glyphs import AsciiFilter
from cudaview.tui.pane import Look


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


class ThemedApp(App[Any]):
    def __init__(self, theme: themes.Theme, ascii_only: bool, ask: Callable[..., None] = lambda *args: None) -> None:
        self._own_filters: list[LineFilter] = [*[AsciiFilter()] * ascii_only, *[NoColor()] * theme.plain]
        super().__init__(driver_class=_Driver)
        self.look = Look(theme, ask)
        self._use_theme(theme)

    def on_ready(self) -> None:
        self.app_resume_signal.subscribe(self, lambda _: self.screen.refresh())  # `fg` finds a blank screen

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._own_filters]

    def _use_theme(self, theme: themes.Theme) -> None:
        self.look.theme, colors = theme, theme.colors
        self.register_theme(
            TextualTheme(
                f"cudaview-{theme.name}",
                primary=colors["accent"],
                foreground=colors["text"],
                background=colors["background"],
                surface=colors["bar"],
                panel=colors["bar"],
                dark=theme.dark,
            )
        )
        self.theme = f"cudaview-{theme.name}"


def view(theme: themes.Theme, ascii_only: bool, screen: Callable[[Look], Screen[Any]]) -> Any:
    """Gives what the screen was dismissed with."""

    class Viewer(ThemedApp):
        ENABLE_COMMAND_PALETTE = False
        BINDINGS = [Binding("ctrl+c,ctrl+q", "quit", priority=True)]

        def on_mount(self) -> None:
            for number in (signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, self.exit)
            self.push_screen(screen(self.look), self.exit)

    return Viewer(theme, ascii_only).run()
