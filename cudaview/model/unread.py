"""What a command was given, and did not read."""

from __future__ import annotations

from msgspec import Struct


class UnreadInput(Struct, frozen=True):
    """A file or a process that was passed over, or read only in part. A saved report holds these."""

    input: str
    why: str

    def __str__(self) -> str:
        return f"{self.input}: {self.why}"
