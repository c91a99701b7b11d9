"""Facts about an error that a program has reported."""

from __future__ import annotations

from cudaview.model.claims import Advice, Fact


class ErrorReported(Fact, frozen=True):
    error: str


class ActOnError(Advice, frozen=True):
    error: str
    call: str = ""
