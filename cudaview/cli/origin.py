"""`cudaview origin`: finds what made a NaN, an Inf or a wrong element."""

from __future__ import annotations

import asyncio
import sys
from argparse import Namespace
from contextlib import closing
from dataclasses import replace

from cudaview.api.opening import ChecksFailed, SessionOptions, open_target
from cudaview.api.options import machine_for
from cudaview.cli.arguments import debugger_for
from cudaview.cli.debug import refused
from cudaview.cli.habits import with_surroundings
from cudaview.cli.output import show
from cudaview.errors import CudaviewError
from cudaview.guard.targets import identify
from cudaview.model.arrays import ArrayRequest
from cudaview.model.target import Program
from cudaview.report.report import Report
from cudaview.session.rewind.origin import OriginSearch
from cudaview.text import printable


def main(options: Namespace) -> int:
    request = ArrayRequest.parse(options.array)
    request = replace(request, against=options.against or request.against)
    with closing(machine_for(options.ssh, options.via)) as machine:
        target = identify(machine, options.target, options.args)
        if not isinstance(target, Program):
            raise CudaviewError(f"{options.target} is no program. `origin` has to run one")
        target = with_surroundings(machine, target, options)
        try:
            job = open_target(machine, target, SessionOptions(debugger_for(options), options.source_map, options.force))
        except ChecksFailed as failed:
            return refused(failed, options)
        try:
            found = asyncio.run(OriginSearch(job.session, options.kernel, request, options.nth, _tell).run())
        finally:
            _tell("")
    return show(Report(found.findings), options)


def _tell(progress: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{printable(progress)[:78]}", end="", file=sys.stderr, flush=True)
