"""`cudaview PATH`: the screen for a program, a dump, a log or a trace, whichever the file is."""

from __future__ import annotations

import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from cudaview.api.inputs import Kind, kind_of
from cudaview.api.opening import ChecksFailed, SessionOptions, open_target
from cudaview.api.options import machine_for
from cudaview.cli import output
from cudaview.cli.arguments import debugger_for
from cudaview.errors import CudaviewError
from cudaview.guard.targets import SOURCES, identify
from cudaview.machine.base import Machine
from cudaview.machine.local import LocalMachine
from cudaview.model.findings import errors
from cudaview.model.target import Target
from cudaview.report.report import Report
from cudaview.report.words import worded

if TYPE_CHECKING:
    from cudaview.machine.ranks import Rank


def main(options: Namespace) -> int:
    def launch(command: list[str], breakpoint: tuple[str, str] | None = None, *cores: str) -> int:
        with closing(machine_for(options.ssh, options.via)) as machine:
            return debug(machine, identify(machine, command[0], command[1:], *cores), options, (), breakpoint)

    is_here = not (options.ssh or options.via)
    kind = kind_of(LocalMachine(), options.target) if is_here and _may_be_text(options.target) else None
    if kind is Kind.TRACE:
        from cudaview.cli import replay

        return replay.main(Namespace(**vars(options), trace=options.target))
    if kind is Kind.ARCHIVE:
        raise CudaviewError(f"{options.target} is an archive. Read it: cudaview explain {shlex.quote(options.target)}")
    if kind in (Kind.RECORD, Kind.REPORT):
        raise CudaviewError(f"{options.target} has no screen. Read it with its peers: cudaview explain FOLDER")
    if kind is Kind.LOG:
        from cudaview.cli.browse import browse

        return browse(options, launch)
    return launch([options.target, *options.args], None, options.host_core, options.program)


def _may_be_text(path: str) -> bool:
    """Scripts and source files have advice of their own."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)) or path.endswith((".py", ".sh", *SOURCES)):
        return False
    with open(path, "rb") as file:
        return file.read(2) != b"#!"


def debug(
    machine: Machine,
    target: Target,
    options: Namespace,
    found: Sequence[Rank] = (),
    breakpoint: tuple[str, str] | None = None,
) -> int:
    """Opens the screen on a target. `found` are the ranks to attach to, if the target is a job."""
    from cudaview.cli import habits

    target, script = habits.with_surroundings(machine, target, options), habits.startup_commands(options)
    try:
        how = SessionOptions(debugger_for(options), options.source_map, options.force, options.launch, options.ranks)
        job = open_target(machine, target, how, found)
    except ChecksFailed as failed:
        return refused(failed, options)

    from cudaview.cli import screen  # a log's screen and a trace's need no session

    guidance = ""
    if breakpoint:
        location, _ = breakpoint
        guidance = f"A breakpoint is set at {location}, for the thread in the log. Press r to run."
    opening = screen.Opening(
        habits.init_commands(machine, options), script, breakpoint, lambda: habits.saved_file(machine, target, options)
    )
    return screen.run(job, options, guidance, opening)


def refused(failed: ChecksFailed, options: Namespace) -> int:
    """Tells why no session was started."""
    if (first := errors(failed.findings)[0]).id == "debugger-missing":
        raise CudaviewError(f"no cuda-gdb found. {worded(first).fix}. Or try `cudaview demo`") from None
    status = output.show(Report(failed.findings), options, None if options.json else sys.stderr)
    risk = "kill the process. To take that risk" if first.id == "attach-would-kill" else "fail. To try anyway"
    print(f"\ncudaview: stopped before cuda-gdb could {risk}, add --force.", file=sys.stderr)
    return status
