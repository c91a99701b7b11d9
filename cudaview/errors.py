"""The errors that users see. Advice travels apart from the message, so that each face can word it."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # --help must not wait for the model
    from cudaview.model.claims import Advice

BAD_INPUT = 2  # the exit status for any of them


class CudaviewError(Exception):
    """A problem that the user can act on. The message says what failed, and on what."""

    def __init__(self, message: str, advice: Advice | None = None) -> None:
        super().__init__(message)
        self.advice = advice


class CommandError(CudaviewError):
    """One command was refused. The session goes on."""


class FileShrank(CommandError):
    """A file was cut, overwritten or removed while it was being read."""


class DebuggerGone(CommandError):
    """cuda-gdb has ended, so it will answer nothing more."""


class LinkLost(DebuggerGone):
    """The other machine cannot be reached."""
