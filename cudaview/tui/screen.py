"""The frame that the debugger, a replay and a log share: a header, panes, a line for hints, and a footer."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.geometry import Size
from textual.screen import Screen

from cudaview.errors import CommandError, CudaviewError
from cudaview.model.snapshot import Snapshot
from cudaview.report.words import Face, error_text
from cudaview.settings import settings_path
from cudaview.text import counted
from cudaview.tui import clipboard
from cudaview.tui import theme as themes
from cudaview.tui.actions import Action, Keymap
from cudaview.tui.appearance import ON_BACKGROUND, Appearance
from cudaview.tui.bars import Bar, Footer
from cudaview.tui.bugs import BugLog
from cudaview.tui.dialogs import Choice, Help, Overlay
from cudaview.tui.layout import Group, Plan
from cudaview.tui.mouse import Mouse
from cudaview.tui.pane import Pane
from cudaview.tui.picker import Item, Picker
from cudaview.tui.requests import ReportBug, Request, ShowPane, UpdateHint
from cudaview.tui.rows import Row, folded, plain
from cudaview.tui.textual_theme import apply_theme
from cudaview.tui.workspace import Workspace

Self = TypeVar("Self", bound="PaneScreen")
_PANE_NUMBERS = tuple("123456789")
_MOST_MESSAGE_LINES = 4


def key_of(event: events.Key) -> str:
    """A key as the table of actions names it: `?` and not `question_mark`."""
    return event.character if event.is_printable and event.character else event.key


class PaneScreen(Screen[None]):
    """A screen of panes. A subclass makes them, calls `set_up`, and gives each new snapshot to `show`."""

    has_program = False  # which Ctrl-C would interrupt
    DEFAULT_CSS = "PaneScreen { layers: base above; overflow: hidden hidden; }"

    def __init__(self, appearance: Appearance, header_height: int) -> None:
        super().__init__()
        self.appearance, self.header_height = appearance, header_height
        self.header = Bar(appearance, header_height)
        self.notice = Bar(appearance, base=ON_BACKGROUND)
        self.footer = Footer(appearance, self.perform)
        self.overlay = Overlay(appearance)
        self.long_message = Bar(appearance, base=ON_BACKGROUND)  # its first lines, drawn over the panes
        self.long_message.styles.position, self.long_message.styles.layer = "absolute", "above"
        self.long_message.display = False
        self._mouse, self._bugs = Mouse(self), BugLog()
        self.message: Row = []  # replaces the hint until the next key
        self._ready_for_keys = asyncio.Event()

    def set_up(
        self: Self, main: Pane, numbered: Sequence[Group], plan: Callable[[Size], Plan], keymap: Keymap[Self]
    ) -> None:
        self.workspace: Workspace = Workspace(main, numbered, plan, self.receive)
        self._keymap: Keymap[Any] = keymap.rebound(self.appearance.keys)
        self._by_key: dict[str, Action[Any]] = {key: action for action in self._keymap.actions for key in action.keys}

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
        yield from (self.header, self.workspace, self.notice, self.footer, self.long_message, self.overlay)

    def on_mount(self) -> None:
        with self.telling_errors():  # else a key that already waits for this screen would wait for ever
            self.begin()
            self.workspace.give_focus()
        self._ready_for_keys.set()

    def on_resize(self) -> None:
        with self.telling_errors():
            self.show_bars()
            self.overlay.redraw()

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
        """Draws the line under the panes. A hint is cut to that line, but a message is shown whole."""
        width, height = self.app.size
        most = max(1, min(_MOST_MESSAGE_LINES, height // 4))
        lines = folded(self.message, max(2, width - 1)) if self.message else [self.hint()]
        if len(lines) > most:  # the last line takes the rest, and is cut
            lines[most - 1 :] = [[piece for line in lines[most - 1 :] for piece in line]]
        *above, last = ([(" ", ""), *line] for line in lines)
        self.notice.show(last)
        self.long_message.display = bool(above)
        if above:
            self.long_message.styles.offset = (0, max(0, height - self.lines_below_panes - len(above)))
            self.long_message.styles.height = len(above)
            self.long_message.show(*above)

    @property
    def lines_below_panes(self) -> int:
        return 2

    def clear_message(self) -> None:
        if self.message:
            self.message = []
            self.show_hint()

    def tell(self, text: str, roles: str = "") -> None:
        """Shows a message until the next key."""
        self.message = [(" ".join(text.split()), roles)] if text else []
        self.show_hint()

    @contextlib.contextmanager
    def telling_errors(self) -> Iterator[None]:
        """Turns a refusal into a message, and a bug of ours into a message and a log."""
        try:
            yield
        except CudaviewError as error:
            self.tell(error_text(error, Face.SCREEN), "warning")
        except Exception as error:
            self.report_bug(error)

    def report_bug(self, error: BaseException) -> None:
        message = self._bugs.add(error)
        if message != plain(self.message):  # a pane meets its bug at each repaint
            self.tell(message, "faulted")

    async def choose(self, title: str, text: str, answers: Mapping[str, str]) -> str:
        """Asks a question with a key for each answer. Gives the key, or nothing if the user cancels."""
        choice = Choice(title, text, answers)
        self.in_front.overlay.open(choice)
        return await choice.answer

    @property
    def in_front(self) -> PaneScreen:
        """This screen, or the replay that covers it."""
        return self.app.screen if isinstance(self.app.screen, PaneScreen) else self

    # Keys and requests

    def find_anywhere_action(self, key: str) -> Action[Any] | None:
        """The action of a key that works even when a prompt or another screen is in front."""
        action = self._by_key.get(key)
        return action if action and action.anywhere else None

    async def press(self, event: events.Key) -> bool:
        """Acts on a key, and says whether it meant anything here."""
        await self._ready_for_keys.wait()  # it may have been typed straight after the key that opened this screen
        with self.telling_errors():
            self.clear_message()
            if not self.overlay.dialog or self.find_anywhere_action(key_of(event)):
                return await self.take_key(event)
            self.overlay.take_key(key_of(event))
        return True

    async def point(self, event: events.MouseEvent) -> bool:
        """Acts on the mouse, and says whether that is all that there is to do."""
        await self._ready_for_keys.wait()
        with self.telling_errors():
            self._mouse.take(event)
        return True

    async def take_key(self, event: events.Key) -> bool:
        key = key_of(event)
        if key in self._by_key:
            self.perform(self._by_key[key])
        elif key in _PANE_NUMBERS:
            self.workspace.choose_number(int(key))
        else:
            return self.workspace.active.take_key(key)
        return True

    def perform(self, action: Action[Any]) -> None:
        if action.at_once:
            with self.telling_errors():
                action.at_once(self)

    def receive(self, request: Request) -> None:
        """Takes the request of any pane."""
        match request:
            case ShowPane(pane):
                self.workspace.choose(pane)
            case UpdateHint():
                with self.telling_errors():
                    self.show_hint()
            case ReportBug(error):
                self.report_bug(error)
            case _:
                self.serve(request)

    # Actions that every screen has

    def show_palette(self) -> None:
        def run(command: Callable[[], None] | None, text: str) -> None:
            if command:
                command()

        commands: list[tuple[Item, Callable[[], None]]] = [
            (Item(action.title, action.key_label), partial(self.perform, action)) for action in self._keymap.actions
        ]
        for pane in self.workspace.panes:
            commands.append((Item(f"Show {pane.label}", str(pane.number)), partial(self.workspace.choose, pane)))
        palette = Picker[Callable[[], None]]("Commands", "Search for commands", run)
        palette.offer(commands)
        self.overlay.open(palette)

    def select_further(self, direction: int) -> None:
        self.workspace.active.select_further(direction)
        self.tell(f"{self.appearance.key('copy')} copies the selection.")

    def copy(self) -> None:
        pane = self.workspace.active
        self.copy_text(pane.selected_text() if pane.selection else pane.text_at_cursor())
        pane.select(None)

    def copy_text(self, text: str) -> None:
        if not text.strip():
            raise CommandError("There is nothing here to copy.")
        whole = text.encode(errors="replace")
        text = whole[-clipboard.LONGEST :].decode(errors="ignore")
        self.app.copy_to_clipboard(text)
        self.run_worker(partial(clipboard.give_to_helpers, text), thread=True)
        lines = text.splitlines()
        if len(whole) > clipboard.LONGEST:
            self.tell(f"Copied only the last {counted(len(lines), 'line')}: terminals take no more.", "warning")
        else:
            self.tell(f"Copied {counted(len(lines), 'line')}." if len(lines) > 1 else f"Copied: {text}")

    def show_help(self) -> None:
        self.overlay.open(Help(self._keymap.listing()))

    def next_theme(self) -> None:
        names, current = list(themes.available()), self.appearance.theme
        following = names[(names.index(current.name) + 1) % len(names)] if current.name in names else names[0]
        self.appearance.theme = themes.load(following, current.plain)
        apply_theme(self.app, self.appearance.theme)
        for screen in self.app.screen_stack:
            for widget in screen.query("Bar, Pane, Overlay"):
                widget.refresh()
        self.tell(f"Theme: {following}. To keep it, put `theme: {following}` in {settings_path()}")

    def close(self) -> None:
        """Goes back to the screen below, or leaves if there is none."""
        if self is self.app.screen_stack[0]:
            self.app.exit()
        else:
            self.dismiss()

    def quit(self) -> None:
        self.app.exit()
