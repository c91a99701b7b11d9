"""`cudaview snap` looks at a running job, and says what holds it up. The job goes on, unless it is asked for dumps."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing, suppress

from cudaview.api.inputs import machine_for
from cudaview.api.snapping import Snapshot
from cudaview.capture.trigger import Trigger
from cudaview.cli import output
from cudaview.cli.arguments import debugger_for
from cudaview.cli.explain import for_reading
from cudaview.guard import system
from cudaview.machine import ranks
from cudaview.machine.base import Machine
from cudaview.text import printable


def main(options: Namespace) -> int:
    with closing(machine_for(options.ssh, options.via)) as machine:
        snapshot = Snapshot(machine, ranks.find(machine, options.pids), for_reading(options))
        triggers = snapshot.triggers()
        harm = _harm(machine, triggers)
        if triggers and (options.yes or options.force or not (harm or options.no_attach)):
            snapshot.dump(triggers, _say_written)
        elif not options.no_attach:
            snapshot.attach(debugger_for(options))
            if triggers and snapshot.has_read_no_gpu and _agrees(f"cuda-gdb could not read the GPU. A dump {harm}."):
                snapshot.dump(triggers, _say_written)
        return output.show(snapshot.report(triggers), options)


def _harm(machine: Machine, triggers: Sequence[Trigger]) -> str:
    harms = [f"ends process {trigger.pid}" for trigger in triggers if trigger.ends_the_job]
    if triggers and any(system.mps_findings(machine, machine.environ)):
        harms.append("faults every other client of MPS")
    return ", and ".join(harms)


def _agrees(question: str) -> bool:
    if not sys.stdin.isatty():
        return False
    print(f"{question} Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    with suppress(EOFError):
        return input().strip().lower() in ("y", "yes")
    return False


def _say_written(trigger: Trigger, path: str) -> None:
    rank = "" if trigger.rank is None else f" (rank {trigger.rank})"
    print(printable(f"cudaview: process {trigger.pid}{rank} wrote {path}"), file=sys.stderr)
