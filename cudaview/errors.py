"""The errors that users see. Advice travels apart from the message, so that each face can word it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:  # --help must not wait for the model
    from cudaview.model.claims import Advice

BAD_INPUT = 2  # the exit status for any of them


class CudaviewError(Exception):
    """A problem that the user can act on. The message says what failed, and on what."""

    def __init__(self, message: str, advice: Advice | None = None) -> None:
        super().__init__(message)
        self.advice = advice


class UnreadableInput(CudaviewError):
    """A file cannot be read, or not to its end."""

    def __init__(self, path: str, why: str) -> None:
        super().__init__(f"{path}: {why}")
        self.path, self.why = path, why


class UnpackingFailed(CudaviewError):
    """A compressed file or an archive has given no more. The message is a clause about it."""

    def __init__(self, why: str, kind: Literal["cut", "damaged", "large", "full"]) -> None:
        super().__init__(why)
        self.kind = kind


class CommandError(CudaviewError):
    """One command was refused. The session goes on."""


class FileShrank(CommandError):
    """A file was cut, overwritten or removed while it was being read."""


class DebuggerGone(CommandError):
    """cuda-gdb has ended, so it will answer nothing more."""


class LinkLost(DebuggerGone):
    """The other machine cannot be reached."""
