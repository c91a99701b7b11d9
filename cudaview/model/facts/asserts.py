"""Facts about a device assert in a log."""

from __future__ import annotations

from enum import Enum, auto

from cudaview.model.claims import Advice, Fact
from cudaview.model.program import Place


class BadInput(Enum):
    """What one of PyTorch's own asserts checks."""

    LABEL = auto()
    EMBEDDING = auto()
    GATHER = auto()
    INDEX = auto()
    COMPILED_INDEX = auto()
    PROBABILITIES = auto()
    NOT_A_PROBABILITY = auto()
    MASKED_SCATTER = auto()


class AssertFailed(Fact, frozen=True):
    place: Place
    expression: str


class AssertMeans(Fact, frozen=True):
    bad_input: BadInput


class FindTheBadInput(Advice, frozen=True):
    bad_input: BadInput | None = None
