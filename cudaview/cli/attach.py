from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import closing

from cudaview.cli.debug import debug
from cudaview.cli.opening import machine_for
from cudaview.errors import CudaviewError
from cudaview.guard.targets import running
from cudaview.machine.base import Machine
from cudaview.machine.processes import using_cuda
from cudaview.text import printable


def main(options: Namespace) -> int:
    with closing(machine_for(options)) as machine:
        return debug(machine, running(machine, _pick(machine) if options.pid is None else options.pid), options)


def _pick(machine: Machine) -> int:
    if not (found := using_cuda(machine)):
        raise CudaviewError("no process that you may look at has loaded CUDA. Name one: cudaview attach PID")
    print("      PID  RANK  COMMAND")
    for number, (pid, rank, command) in enumerate(found, 1):
        print(f"{number:>2}) {pid:>5}  {'' if rank is None else rank:>4}  {printable(command)[:100]}")
    choices = {str(one.pid): one.pid for one in found} | {str(n): one.pid for n, one in enumerate(found, 1)}
    try:
        while sys.stdin.isatty():
            if (answer := input("Attach to which? (a number or a PID; Enter for 1) ").strip() or "1") in choices:
                return choices[answer]
    except EOFError:
        print()
    raise CudaviewError("choose one: cudaview attach PID")
