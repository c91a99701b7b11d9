"""Source files, from the machine that a program or a dump is on."""

from __future__ import annotations

from cudaview.machine.base import Machine

LARGEST_SOURCE = 16 << 20


def read_lines(machine: Machine, path: str) -> tuple[str, ...]:
    """Raises OSError."""
    text = machine.read(path, LARGEST_SOURCE).decode("utf-8-sig", errors="replace")
    # Not splitlines(): a compiler counts no line at a form feed.
    return tuple(text.replace("\r\n", "\n").removesuffix("\n").split("\n"))
