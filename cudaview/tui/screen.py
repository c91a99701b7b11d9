"""The frame that the debugger, a replay and a log share: a header, panes, a line for hints, and a footer."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.geometry import Size
from textual.screen import Screen

from cudaview.errors import CudaviewError
from cudaview.model.snapshot import Snapshot
from cudaview.report.words import Face, error_text
from cudaview.tui import theme as themes
from cudaview.tui.actions import Action, Keymap
from cudaview.tui.appearance import ON_BACKGROUND, Appearance
from cudaview.tui.bars import Bar, Footer
from cudaview.tui.dialogs import Help
from cudaview.tui.layout import Plan
from cudaview.tui.pane import Pane
from cudaview.tui.requests import Request, ShowPane, UpdateHint
from cudaview.tui.rows import Row
from cudaview.tui.textual_theme import apply_theme
from cudaview.tui.workspace import Workspace

Self = TypeVar("Self", bound="PaneScreen")
_GROUP_KEYS = tuple("123456789")


def key_of(event: events.Key) -> str:
    """A key as the table of actions names it: `?` and not `question_mark`."""
    return event.character if event.is_printable and event.character else event.key


class PaneScreen(Screen[None]):
    """A subclass makes its panes, calls `set_up`, and gives each new snapshot to `show`."""

    def __init__(self, appearance: Appearance, header_height: int) -> None:
        super().__init__()
        self.appearance = appearance
        self.header = Bar(appearance, header_height)
        self.notice = Bar(appearance, base=ON_BACKGROUND)
        self.footer = Footer(appearance, self.perform)
        self.message: Row = []  # replaces the hint until the next key
        self._ready_for_keys = asyncio.Event()

    def set_up(self: Self, panes: Sequence[Pane], plan: Callable[[Size], Plan], keymap: Keymap[Self]) -> None:
        self.workspace: Workspace = Workspace(panes, plan, self.receive)
        self._keymap: Keymap[Any] = keymap
        self._by_key: dict[str, Action[Any]] = {key: action for action in keymap.actions for key in action.keys}

    # For each screen to fill in

    def begin(self) -> None:
        """Shows the first snapshot."""
        raise NotImplementedError

    def header_rows(self, width: int) -> list[Row]:
        raise NotImplementedError

    def hint(self) -> Row:
        return self.workspace.active.hint()

    def serve(self, request: Request) -> None:
        """Does what a pane asks, if this screen can."""

    # Drawing

    def compose(self) -> ComposeResult:
        yield from (self.header, self.workspace, self.notice, self.footer)

    def on_mount(self) -> None:
        self.begin()
        self.workspace.give_focus()
        self._ready_for_keys.set()

    def on_resize(self) -> None:
        self.show_bars()

    def show(self, snapshot: Snapshot) -> None:
        self.workspace.show(snapshot)
        self.show_bars()

    def redraw(self) -> None:
        self.show(self.workspace.snapshot)

    def show_bars(self) -> None:
        width, snapshot = self.app.size.width, self.workspace.snapshot
        self.header.show(*self.header_rows(width))
        self.footer.offer([action for action in self._keymap.actions if action.is_offered(snapshot)], width)
        self.show_hint()

    def show_hint(self) -> None:
        self.notice.show([(" ", ""), *(self.message or self.hint())])

    def tell(self, text: str, roles: str = "") -> None:
        """Shows a message until the next key."""
        self.message = [(" ".join(text.split()), roles)]
        self.show_hint()

    @contextlib.contextmanager
    def telling_errors(self) -> Iterator[None]:
        """Turns a refusal into a message."""
        try:
            yield
        except CudaviewError as error:
            self.tell(error_text(error, Face.SCREEN), "warning")

    # Keys and requests

    def find_anywhere_action(self, key: str) -> Action[Any] | None:
        """The action of a key that works even when a prompt or another screen is in front."""
        action = self._by_key.get(key)
        return action if action and action.anywhere else None

    async def press(self, event: events.Key) -> bool:
        """Acts on a key, and says whether it meant anything here."""
        await self._ready_for_keys.wait()  # it may have been typed straight after the key that opened this screen
        if self.message:
            self.message = []
            self.show_hint()
        with self.telling_errors():
            return await self.take_key(event)
        return True

    async def take_key(self, event: events.Key) -> bool:
        key = key_of(event)
        if key in self._by_key:
            self.perform(self._by_key[key])
        elif key in _GROUP_KEYS:
            self.workspace.choose_group(int(key))
        else:
            return self.workspace.active.take_key(key)
        return True

    def perform(self, action: Action[Any]) -> None:
        if action.at_once:
            with self.telling_errors():
                action.at_once(self)

    def receive(self, request: Request) -> None:
        """Every pane sends its requests here."""
        match request:
            case ShowPane(pane):
                self.workspace.choose(pane)
            case UpdateHint():
                self.show_hint()
            case _:
                self.serve(request)

    def palette_entries(self) -> Iterator[tuple[str, Callable[[], None]]]:
        for action in self._keymap.actions:
            yield f"{action.title} ({action.key_label})", partial(self.perform, action)
        for pane in self.workspace.panes:
            yield f"Show {pane.label}", partial(self.workspace.choose, pane)

    # Actions that every screen has

    def show_help(self) -> None:
        self.app.push_screen(Help(self.appearance, self._keymap.listing()))

    def next_theme(self) -> None:
        names, current = list(themes.available()), self.appearance.theme
        following = names[(names.index(current.name) + 1) % len(names)] if current.name in names else names[0]
        self.appearance.theme = themes.load(following, current.plain)
        apply_theme(self.app, self.appearance.theme)
        for screen in self.app.screen_stack:
            for widget in screen.query("Bar, Pane"):
                widget.refresh()
        self.tell(f"Theme: {following}. To keep it, set CUDAVIEW_THEME={following}")

    def close(self) -> None:
        """Goes back to the screen below, or leaves if there is none."""
        if self is self.app.screen_stack[0]:
            self.app.exit()
        else:
            self.dismiss()
