"""The one line on which the user types: commands, expressions, places and the program's input."""

from __future__ import annotations

import os.path
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import Input, Label

from cudaview.text import printable

Completer = Callable[[str], Awaitable[list[str]]]
_EDITS = {binding.key: binding.action for binding in Binding.make_bindings(Input.BINDINGS)}


@dataclass(frozen=True)
class Question:
    label: str
    answer: Callable[[str], None]
    example: str = ""
    text: str = ""  # what is there before the user types
    complete: Completer | None = None
    repeats: bool = False  # stays open until Escape
    remembered: bool = True  # Up recalls its answers
    subject: str = ""  # goes before the label
    is_suggestion: bool = False  # typing replaces the text


class History(Protocol):
    """The answers that were given before, for each label."""

    def history(self, prompt: str) -> list[str]: ...

    def remember(self, prompt: str, line: str) -> None: ...


class Histories(Protocol):
    def history(self, prompt: str) -> list[str]: ...

    def remember(self, prompt: str, line: str) -> None: ...


class Prompt(Horizontal):
    DEFAULT_CSS = """
    Prompt { height: 1; display: none; background: $background; }
    Prompt Label { color: $primary; text-style: bold; padding-left: 1; }
    Prompt Input, Prompt Input:focus { width: 1fr; background: $background; background-tint: transparent; }
    """

    def __init__(
        self, history: History, closed: Callable[[], None], list_completions: Callable[[list[str]], None]
    ) -> None:
        super().__init__()
        self._tell_closed, self._list_completions = closed, list_completions
        self.question: Question | None = None
        self._history = history
        self._recalled = 0  # counted back from the end
        self._label = Label(markup=False)
        self.input = Input(compact=True, select_on_focus=False)

    def compose(self) -> ComposeResult:
        yield self._label
        yield self.input

    def open(self, question: Question) -> None:
        self.question, self._recalled, self.display = question, 0, True
        self._label.update(printable(f"{question.subject} {question.label}".lstrip()))
        self.input.placeholder = printable(question.example)
        self._set(question.text)
        if question.is_suggestion:
            self.input.select_all()
        self.screen.set_focus(self.input)

    def _set(self, text: str) -> None:
        self.input.value = printable(text)
        self.input.cursor_position = len(self.input.value)

    def close(self) -> None:
        if self.question:
            self.question, self.display = None, False
            self._tell_closed()

    def on_input_blurred(self) -> None:
        # The event, and has_focus with it, may be older than the question that is open now.
        if self.app.app_focus and self.screen.focused is not self.input:
            self.close()

    async def take_key(self, event: events.Key) -> None:
        if event.key == "enter":
            self._submit(self.input.value)
        elif event.key == "escape":
            self.close()
        elif event.key == "tab":
            self._complete()
        elif event.key in ("up", "down"):
            self._recall(-1 if event.key == "up" else 1)
        elif event.is_printable and event.character:
            self.input.replace(event.character, *self.input.selection)
        elif event.key in _EDITS:
            await self.input.run_action(_EDITS[event.key])

    def _submit(self, text: str) -> None:
        question = self.question
        if not question:
            return
        self._recalled = 0
        if question.remembered and text.strip():
            self._history.remember(question.label, text)
        self._set("")
        if not question.repeats:
            self.close()
        question.answer(text)

    def _recall(self, direction: int) -> None:
        history = self._history.history(self.question.label) if self.question else []
        self._recalled = max(-len(history), min(0, self._recalled + direction))
        self._set(history[self._recalled] if self._recalled else "")

    def _complete(self) -> None:
        async def complete(source: Completer, typed: str) -> None:
            matches = await source(typed)
            if self.input.value == typed and matches:
                common = os.path.commonprefix(matches)  # noqa: RUF071 - not paths
                self._set(common if len(common) >= len(typed) else typed)
                self._list_completions(matches)

        if self.question and self.question.complete:
            self.run_worker(complete(self.question.complete, self.input.value), exclusive=True)
