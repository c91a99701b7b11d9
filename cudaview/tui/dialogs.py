"""Help, questions with a key for each answer, and the command palette's entries."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from textual import events
from textual.app import ComposeResult
from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content
from textual.screen import ModalScreen

from cudaview.tui import glyphs
from cudaview.tui.actions import ACTIONS, PANE_KEYS, SECTIONS
from cudaview.tui.pane import Look, Pane, Row, wrapped


class _Page(Pane):
    DEFAULT_CSS = "_Page { position: relative; }"
    label = "Page"
    has_cursor = False

    def __init__(self, look: Look, label: str, note: str, content: Callable[[int], list[Row]]) -> None:
        super().__init__(look)
        self.label, self._note, self._content = label, note, content

    def build(self) -> list[Row]:
        return self._content(self.columns)

    def ask(self, name: str, *args: object) -> None:
        pass

    def subtitle(self) -> Row:
        return [(self._note, "muted")]

    def fit(self, width: int, height: int) -> None:
        self.columns = min(width, 84)
        self.rows = self.build()
        self.lines = min(height - 1, len(self.rows))
        self.styles.width, self.styles.height = self.columns, self.lines + 1


class _Dialog(ModalScreen[str]):
    DEFAULT_CSS = "_Dialog { align: center middle; background: $background 70%; }"
    page: _Page

    def compose(self) -> ComposeResult:
        yield self.page

    def on_resize(self, event: events.Resize) -> None:
        self.page.fit(*event.size)

    def on_key(self, event: events.Key) -> None:
        self.page.take_key(event.key)


class Help(_Dialog):
    BINDINGS = [("escape,q,question_mark", "dismiss")]

    def __init__(self, look: Look) -> None:
        super().__init__()
        self.page = _Page(look, "Help", "arrows scroll, Esc closes", lambda width: list(_help_rows()))


def _help_rows() -> Iterator[Row]:
    keys = {title: [(action.key_label, action.title) for action in actions] for title, actions in SECTIONS.items()}
    for title, entries in (keys | {"In a pane": list(PANE_KEYS)}).items():
        yield [(f" {title}", "bold")]
        yield from ([(f" {key:>10}  ", "accent bold"), (text, "")] for key, text in entries)
    yield [(" Marks", "bold")]
    marks = [(*glyphs.LANES[state], f"{state.value} lane") for state in glyphs.LANES if state.value != "unused"]
    marks += [(*glyphs.BREAKPOINTS[state], f"breakpoint: {state.value}") for state in glyphs.BREAKPOINTS]
    marks += [(glyphs.FAULT, "faulted", "the faulting instruction"), (glyphs.HERE, "accent", "where the frame is")]
    marks += [("*", "changed", "changed since the last stop")]
    yield from ([(f" {glyph:>10}  ", roles), (text, "")] for glyph, roles, text in marks)


class Choice(_Dialog):
    """Dismissed with the key that was chosen, or with nothing."""

    def __init__(self, look: Look, title: str, text: str, answers: Mapping[str, str]) -> None:
        super().__init__()
        self._answers = answers

        def rows(width: int) -> list[Row]:
            keys: list[Row] = [[(f"  {key}  ", "accent bold"), (label, "")] for key, label in answers.items()]
            return [[], *wrapped(text, width - 2, "", "  "), [], *keys, [], [("─" * width, "border")]]

        self.page = _Page(look, title, "Esc cancels", rows)

    def on_key(self, event: events.Key) -> None:
        if event.key in (*self._answers, "escape"):
            event.stop()
            self.dismiss(event.key if event.key in self._answers else "")


class PaletteEntries(Provider):
    def _entries(self) -> Iterator[tuple[str, Callable[[], object]]]:
        panes = self.screen.query(Pane)
        ask = panes.first().ask
        for action in ACTIONS.values():
            yield f"{action.title} ({action.key_label})", partial(ask, action.name)
        for pane in panes:
            yield f"Show {pane.label}", partial(ask, "show_pane", pane.id)

    async def discover(self) -> Hits:
        for text, command in self._entries():
            yield DiscoveryHit(Content(text), command, text)

    async def search(self, query: str) -> Hits:
        matcher = self.matcher(query)
        for text, command in self._entries():
            if score := matcher.match(text):
                yield Hit(score, Content(text), command, text)
