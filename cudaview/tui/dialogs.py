"""Help, and questions with a key for each answer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from textual import events
from textual.app import ComposeResult
from textual.screen import ModalScreen

from cudaview.model.gpu import LaneState
from cudaview.tui import glyphs
from cudaview.tui.appearance import Appearance
from cudaview.tui.pane import Pane
from cudaview.tui.rows import Row, wrapped

_WIDEST_PAGE = 84


class _Page(Pane):
    """The body of a dialog. `content` makes its rows for a width."""

    DEFAULT_CSS = "_Page { position: relative; }"
    has_cursor = False

    def __init__(self, appearance: Appearance, label: str, note: str, content: Callable[[int], list[Row]]) -> None:
        super().__init__(appearance, send=lambda request: None)
        self.label, self.caption, self._content = label, [(note, "muted")], content

    def fit(self, width: int, height: int) -> None:
        self.columns = min(width, _WIDEST_PAGE)
        self.rows = self._content(self.columns)
        self.lines = min(height - 1, len(self.rows))
        self.styles.width, self.styles.height = self.columns, self.lines + 1


class _Dialog(ModalScreen[str]):
    DEFAULT_CSS = "_Dialog { align: center middle; background: $background 70%; }"

    def __init__(self, page: _Page) -> None:
        super().__init__()
        self._page = page

    def compose(self) -> ComposeResult:
        yield self._page

    def on_resize(self, event: events.Resize) -> None:
        self._page.fit(event.size.width, event.size.height)

    def on_key(self, event: events.Key) -> None:
        self._page.take_key(event.key)


class Help(_Dialog):
    """Lists the keys of the screen that opened it, and the marks."""

    BINDINGS = [("escape,q,question_mark", "dismiss")]

    def __init__(self, appearance: Appearance, keys: Mapping[str, Mapping[str, str]]) -> None:
        rows = [*_key_rows(keys), *_mark_rows()]
        super().__init__(_Page(appearance, "Help", "arrows scroll, Esc closes", lambda width: rows))


def _key_rows(keys: Mapping[str, Mapping[str, str]]) -> Iterator[Row]:
    for section, entries in keys.items():
        yield [(f" {section}", "bold")]
        for key, title in entries.items():
            yield _help_row(key, "accent bold", title)


def _mark_rows() -> Iterator[Row]:
    yield [(" Marks", "bold")]
    for lane, (glyph, roles) in glyphs.LANES.items():
        if lane is not LaneState.UNUSED:
            yield _help_row(glyph, roles, f"{lane.value} lane")
    for state, (glyph, roles) in glyphs.BREAKPOINTS.items():
        yield _help_row(glyph, roles, f"breakpoint: {state.value}")
    yield _help_row(glyphs.FAULT, "faulted", "the faulting instruction")
    yield _help_row(glyphs.HERE, "accent", "where the frame is")
    yield _help_row("*", "changed", "changed since the last stop")


def _help_row(sign: str, roles: str, meaning: str) -> Row:
    return [(f" {sign:>10}  ", roles), (meaning, "")]


class Choice(_Dialog):
    """A question. It is dismissed with the key that was chosen, or with nothing."""

    def __init__(self, appearance: Appearance, title: str, text: str, answers: Mapping[str, str]) -> None:
        def rows(width: int) -> list[Row]:
            keys: list[Row] = [[(f"  {key}  ", "accent bold"), (label, "")] for key, label in answers.items()]
            return [[], *wrapped(text, width - 2, "", "  "), [], *keys, [], [("─" * width, "border")]]

        super().__init__(_Page(appearance, title, "Esc cancels", rows))
        self._answers = answers

    def on_key(self, event: events.Key) -> None:
        if event.key in (*self._answers, "escape"):
            event.stop()
            self.dismiss(event.key if event.key in self._answers else "")
