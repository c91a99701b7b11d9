from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import closing

from cudaview.cli import output, screen
from cudaview.cli.opening import Foreseen, machine_for, session_for
from cudaview.errors import CudaviewError
from cudaview.machine.base import Machine
from cudaview.model.findings import errors
from cudaview.report.report import Report
from cudaview.session.target import Target, identify


def main(options: Namespace) -> int:
    with closing(machine_for(options)) as machine:
        return debug(
            machine, identify(machine, options.target, options.args, options.host_core, options.program), options
        )


def debug(machine: Machine, target: Target, options: Namespace) -> int:
    try:
        session = session_for(machine, target, options)
    except Foreseen as foreseen:
        if (first := errors(foreseen.findings)[0]).id == "debugger-missing":
            raise CudaviewError(f"no cuda-gdb found. {first.fix}. Or try `cudaview demo`") from None
        status = output.show(Report(foreseen.findings), options, None if options.json else sys.stderr)
        print("\ncudaview: stopped before cuda-gdb could fail. To try anyway, add --force.", file=sys.stderr)
        return status
    return screen.run(session, options)
