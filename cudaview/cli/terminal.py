"""What every full screen needs to know before it starts."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from cudaview.errors import CudaviewError

if TYPE_CHECKING:
    from cudaview.tui.theme import Theme


def look(options: Namespace) -> tuple[Theme, bool]:
    """The theme, and whether to draw in ASCII."""
    from cudaview.tui import theme

    colors = theme.load(options.theme, plain=bool(os.environ.get("NO_COLOR")))
    require_terminal()
    return colors, options.ascii or "utf" not in sys.stdout.encoding.lower()


def require_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        raise CudaviewError("the screen needs a terminal. Ask for one: ssh -t, docker run -it, or srun --pty")
