"""`cudaview attach` debugs a process or a job that is already running."""

from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import closing

from cudaview.api.options import machine_for
from cudaview.cli.debug import debug
from cudaview.errors import CudaviewError
from cudaview.guard.suggestions import cudaview_on
from cudaview.guard.targets import running
from cudaview.machine import ranks
from cudaview.machine.base import Machine
from cudaview.machine.processes import using_cuda
from cudaview.text import printable


def main(options: Namespace) -> int:
    with closing(machine_for(options.ssh, options.via)) as machine:
        targets = [running(machine, pid) for pid in options.pids or [_ask_for_pid(machine)]]
        found = ranks.find(machine, [target.pid for target in targets])
        is_job = len(found) > 1 and (len(targets) > 1 or targets[0].pid not in [process.pid for process in found])
        return debug(machine, targets[0], options, found if is_job else ())


def _ask_for_pid(machine: Machine) -> int:
    """Lists the processes that use CUDA, and lets the user choose one."""
    by_hand = cudaview_on(machine, "attach", "PID")
    processes = using_cuda(machine)
    if not processes:
        raise CudaviewError(f"no process that you may look at has loaded CUDA. Name one: {by_hand}")
    answers = {str(process.pid): process.pid for process in processes}
    print("      PID  RANK  COMMAND")
    for number, process in enumerate(processes, 1):
        answers[str(number)] = process.pid
        rank = "" if process.rank is None else process.rank
        print(f"{number:>2}) {process.pid:>5}  {rank:>4}  {printable(process.command)[:100]}")
    try:
        while sys.stdin.isatty():
            answer = input("Attach to which? (a number or a PID; Enter for 1) ").strip() or "1"
            if answer in answers:
                return answers[answer]
    except EOFError:
        print()
    raise CudaviewError(f"choose one: {by_hand}")
