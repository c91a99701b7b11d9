"""The words for every fact, exhibit and piece of advice. Each module mirrors the one of its name in model/facts/."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

from cudaview.model.claims import Advice, Exhibit, Fact

F = TypeVar("F", bound=Fact)
E = TypeVar("E", bound=Exhibit)
A = TypeVar("A", bound=Advice)


class Face(Enum):
    """Where words are shown. That decides whether advice names a key, a verb or a command."""

    SCREEN = auto()
    RECIPE = auto()
    REPORT = auto()


class TextBlock(NamedTuple):
    """An exhibit as text. Its lines are shown as they are, and never wrapped."""

    title: str
    lines: tuple[str, ...]


_writers: dict[type, Callable[..., Any]] = {}


def says(kind: type[F], write: Callable[[F], str]) -> None:
    """Gives a kind of fact its sentence. That of a headline has no full stop."""
    _writers[kind] = write


def shows(kind: type[E], write: Callable[[E], TextBlock]) -> None:
    _writers[kind] = write


def advises(kind: type[A], write: Callable[[A, Face], str]) -> None:
    """Gives a kind of advice its words. They are empty on a face that cannot act on it."""
    _writers[kind] = write


def by_face(screen: str, recipe: str, report: str) -> Callable[[Advice, Face], str]:
    words = {Face.SCREEN: screen, Face.RECIPE: recipe, Face.REPORT: report}
    return lambda advice, face: words[face]


def always(words: str) -> Callable[[Advice, Face], str]:
    return by_face(words, words, words)


def writer(kind: type) -> Callable[..., Any]:
    """Loads a subject's words when they are first needed, so that a report waits for no others."""
    if kind not in _writers:
        importlib.import_module(f"{__name__}.{kind.__module__.rpartition('.')[2]}")
    return _writers[kind]


def sentence(fact: Fact) -> str:
    return str(writer(type(fact))(fact))


def block(exhibit: Exhibit) -> TextBlock:
    written: TextBlock = writer(type(exhibit))(exhibit)
    return written


def instruction(advice: Advice, face: Face) -> str:
    return str(writer(type(advice))(advice, face))
