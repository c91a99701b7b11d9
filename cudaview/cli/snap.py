"""`cudaview snap` takes dumps of a hung job, and explains them."""

from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import closing, suppress
from dataclasses import replace

from cudaview.capture import absence
from cudaview.capture.trigger import Trigger
from cudaview.capture.waiting import until_whole
from cudaview.cli import output
from cudaview.cli.explain import explained, only_here
from cudaview.errors import CudaviewError
from cudaview.guard import system
from cudaview.machine.local import LocalMachine
from cudaview.model.findings import worst_first
from cudaview.report.report import Report
from cudaview.text import printable


def main(options: Namespace) -> int:
    only_here(options)
    with closing(LocalMachine()) as machine:
        triggers = [Trigger(machine, pid) for pid in dict.fromkeys(options.pids)]
        harms = [f"ends process {trigger.pid}" for trigger in triggers if trigger.ends_the_job]
        if any(system.mps_findings(machine, machine.environ)):
            harms.append("faults every other client of MPS")
        if harms and not (options.yes or options.force):
            _confirm(f"A dump {', and '.join(harms)}.")
        for trigger in triggers:  # all at once, since the first to end takes its peers with it
            trigger.pull()
        written = {trigger: path for trigger in triggers if (path := trigger.wait_for_file())}
        dumps = list(written.values())
        until_whole(machine, dumps)
        report = explained(machine, dumps, options) if dumps else Report([])
    for trigger, path in written.items():
        rank = "" if trigger.rank is None else f" (rank {trigger.rank})"
        print(printable(f"cudaview: process {trigger.pid}{rank} wrote {path}"), file=sys.stderr)
    silent = [absence.no_answer(trigger.pid) for trigger in triggers if trigger not in written]
    return output.show(replace(report, findings=worst_first([*report.findings, *silent])), options)


def _confirm(harm: str) -> None:
    if not sys.stdin.isatty():
        raise CudaviewError(f"{harm} To go ahead, add --yes")
    print(f"{harm} Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    with suppress(EOFError):
        if input().strip().lower() in ("y", "yes"):
            return
    raise CudaviewError("no dump was taken")
