from __future__ import annotations

from argparse import Namespace
from contextlib import closing

from cudaview.cli import screen
from cudaview.errors import CudaviewError
from cudaview.machine.local import LocalMachine
from cudaview.mock.catalogue import COMMAND, DEMOS
from cudaview.session.debugger import Debugger
from cudaview.session.session import Session
from cudaview.session.target import Program


def main(options: Namespace) -> int:
    if not (demo := DEMOS.get(options.name)):
        raise CudaviewError(f"no demo is called {options.name}. Choose one of: {', '.join(DEMOS)}")
    with closing(LocalMachine()) as machine:
        session = Session(machine, Debugger(COMMAND, "mocked cuda-gdb"), Program(str(demo.source)))
        return screen.run(session, options, demo.guidance)
