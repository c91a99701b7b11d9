"""What the groups of commands have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cudaview.session.session import Session
    from cudaview.tui.debugger import DebuggerScreen


class CommandGroup:
    def __init__(self, screen: DebuggerScreen) -> None:
        self._screen = screen

    @property
    def _session(self) -> Session:
        """That of the rank in focus."""
        return self._screen.session
