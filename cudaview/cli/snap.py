from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import closing, suppress

from cudaview.capture.trigger import Trigger
from cudaview.capture.waiting import until_whole
from cudaview.cli import output
from cudaview.cli.explain import explained, only_here
from cudaview.errors import CudaviewError
from cudaview.guard import system
from cudaview.machine.local import LocalMachine
from cudaview.model.findings import Finding, Severity, worst_first
from cudaview.report.report import Report
from cudaview.text import printable


def main(options: Namespace) -> int:
    only_here(options)
    with closing(LocalMachine()) as machine:
        triggers = [Trigger(machine, pid) for pid in dict.fromkeys(options.pids)]
        harms = [f"ends process {one.pid}" for one in triggers if one.ends_the_job]
        harms += ["faults every other client of MPS" for _ in system.mps_findings(machine, machine.environ)]
        if harms and not (options.yes or options.force):
            _confirm(f"A dump {', and '.join(harms)}.")
        for trigger in triggers:  # all at once, since the first to end takes its peers with it
            trigger.pull()
        paths = {trigger.pid: trigger.dump() for trigger in triggers}
        until_whole(machine, dumps := list(filter(None, paths.values())))
    for trigger in triggers:
        if path := paths[trigger.pid]:
            rank = "" if trigger.rank is None else f" (rank {trigger.rank})"
            print(printable(f"cudaview: process {trigger.pid}{rank} wrote {path}"), file=sys.stderr)
    report = explained(dumps, options) if dumps else Report([])
    silent = [
        Finding(
            "no-dump", Severity.ERROR, f"Process {pid} wrote no dump", fix=f"If it still runs: cudaview attach {pid}"
        )
        for pid, path in paths.items()
        if not path
    ]
    return output.show(Report(worst_first([*report.findings, *silent]), report.groups), options)


def _confirm(harm: str) -> None:
    if not sys.stdin.isatty():
        raise CudaviewError(f"{harm} To go ahead, add --yes")
    print(f"{harm} Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    with suppress(EOFError):
        if input().strip().lower() in ("y", "yes"):
            return
    raise CudaviewError("no dump was taken")
