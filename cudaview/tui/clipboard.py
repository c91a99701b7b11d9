"""Puts text on the clipboard of the machine where the user sits."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

LONGEST = 70_000  # bytes. Many terminals drop a sequence that is longer than 100,000 in base64
_PATIENCE = 2  # seconds


def _helpers() -> Iterator[list[str]]:
    # The terminal gets the text by OSC 52, which passes through ssh. These cover those that do not take that.
    if os.environ.get("TMUX"):  # by default, tmux ignores that sequence from a program, but sends its own
        yield ["tmux", "load-buffer", "-"]
        yield ["tmux", "load-buffer", "-w", "-"]  # from 3.2 on
    if os.environ.get("WAYLAND_DISPLAY"):
        yield ["wl-copy"]
    elif os.environ.get("DISPLAY"):
        yield ["xclip", "-selection", "clipboard"]
        yield ["xsel", "--input", "--clipboard"]
    elif sys.platform == "darwin":
        yield ["pbcopy"]


def give_to_helpers(text: str) -> None:
    """Gives text to the system's clipboard programs. It blocks, so it is for a thread."""
    for argv in _helpers():
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            quiet = subprocess.DEVNULL
            subprocess.run(argv, input=text.encode(), stdout=quiet, stderr=quiet, timeout=_PATIENCE)
