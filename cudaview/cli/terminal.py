"""What every full screen needs to know before it starts."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from cudaview.cli.arguments import settings_for
from cudaview.errors import CudaviewError

if TYPE_CHECKING:
    from cudaview.tui.appearance import Appearance


def appearance_for(options: Namespace) -> Appearance:
    """How the screen is to look. A bad theme and a missing terminal are refused before Textual is imported."""
    from cudaview.tui import theme

    settings = settings_for(options)
    colors = theme.load(options.theme or settings.theme or "dark", plain=bool(os.environ.get("NO_COLOR")))
    require_terminal()
    from cudaview.tui.appearance import Appearance
    from cudaview.tui.own_keys import own_keys

    return Appearance(colors, options.ascii or "utf" not in sys.stdout.encoding.lower(), own_keys(settings))


def require_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        raise CudaviewError("the screen needs a terminal. Ask for one: ssh -t, docker run -it, or srun --pty")
