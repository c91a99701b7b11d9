"""Opens a demo as a job."""

from __future__ import annotations

from collections.abc import Sequence

from cudaview.api.opening import SessionOptions, alone, open_target
from cudaview.errors import CudaviewError
from cudaview.guard.targets import identify
from cudaview.machine.base import Machine
from cudaview.machine.debugger import Debugger
from cudaview.mock.catalogue import BUILT_IN, COMMAND, DEMOS, FOLDER
from cudaview.model.target import Program
from cudaview.session.job.job import Job
from cudaview.session.session import Session


def demo_job(machine: Machine, name: str, args: Sequence[str] = ()) -> Job:
    if not (demo := DEMOS.get(name)):
        raise CudaviewError(f"no demo is called {name}. Choose one of: {', '.join(DEMOS)}")
    if machine.name:
        raise CudaviewError("a demo runs on this machine. Leave out --ssh and --via")
    if demo.is_rewind:
        job = open_target(machine, identify(machine, str(demo.rewind), ()), SessionOptions())
        job.session.journal.demo = name
        return job
    mock, program = Debugger(COMMAND, "mocked cuda-gdb"), Program(str(demo.source), args)
    return alone(Session(machine, mock, program, [(BUILT_IN, str(FOLDER))], demo=name))
