from __future__ import annotations

from argparse import Namespace
from contextlib import closing

from cudaview.cli import screen
from cudaview.machine.local import LocalMachine
from cudaview.session.debugger import Debugger, installed
from cudaview.session.session import Session
from cudaview.session.target import identify


def main(options: Namespace) -> int:
    with closing(LocalMachine()) as machine:
        target = identify(machine, options.target, options.args, options.host_core, options.program)
        debugger = Debugger((installed(machine, options.gdb)[0],))
        return screen.run(Session(machine, debugger, target, options.source_map), options)
