"""`cudaview snap` looks at a running job, and says what holds it up. The job goes on, unless it is asked for dumps."""

from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import closing

from cudaview.api.options import machine_for
from cudaview.api.snapping import Snap
from cudaview.capture.trigger import Trigger
from cudaview.cli import output
from cudaview.cli.arguments import debugger_for
from cudaview.cli.explain import for_reading
from cudaview.machine import ranks
from cudaview.text import printable


def main(options: Namespace) -> int:
    with closing(machine_for(options.ssh, options.via)) as machine:
        snapshot = Snap(machine, ranks.find(machine, options.pids), for_reading(options), options.pids, options.seconds)
        has_dumped = options.yes and snapshot.dump(_say_written)  # first, since attaching switches dumps off
        if options.attach and not has_dumped:
            snapshot.attach(debugger_for(options))
        return output.show(snapshot.report(), options)


def _say_written(trigger: Trigger, path: str) -> None:
    rank = "" if trigger.rank is None else f" (rank {trigger.rank})"
    print(printable(f"cudaview: process {trigger.pid}{rank} wrote {path}"), file=sys.stderr)
