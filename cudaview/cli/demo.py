"""`cudaview demo`: the screen on the mocked cuda-gdb."""

from __future__ import annotations

from argparse import Namespace
from contextlib import closing

from cudaview.cli import screen
from cudaview.machine.local import LocalMachine
from cudaview.mock.catalogue import DEMOS
from cudaview.mock.opening import demo_job


def main(options: Namespace) -> int:
    with closing(LocalMachine()) as machine:
        return screen.run(demo_job(machine, options.name), options, DEMOS[options.name].guidance)
