"""`cudaview replay`: a trace on screen."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from cudaview.cli import terminal
from cudaview.trace.timeline import Timeline


def main(options: Namespace) -> int:
    timeline = Timeline.load(Path(options.trace))
    appearance = terminal.appearance_for(options)
    from cudaview.tui.app import run_alone
    from cudaview.tui.replay import ReplayScreen

    run_alone(ReplayScreen(appearance, timeline))
    return 0
