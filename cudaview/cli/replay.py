from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from cudaview.cli import terminal
from cudaview.trace.timeline import Timeline


def main(options: Namespace) -> int:
    timeline, appearance = Timeline.load(Path(options.trace)), terminal.look(options)
    from cudaview.tui.replay import Replay
    from cudaview.tui.viewer import view

    view(*appearance, lambda look: Replay(look, timeline, 0))
    return 0
