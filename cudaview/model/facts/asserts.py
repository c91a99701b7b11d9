"""Facts about a device assert in a log."""

from __future__ import annotations

from cudaview.model.claims import Advice, Fact
from cudaview.model.program import Place


class AssertFailed(Fact, frozen=True):
    place: Place
    expression: str


class FindTheBadInput(Advice, frozen=True):
    pass
