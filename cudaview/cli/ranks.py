"""From `--launch`, or from several PIDs, to the ranks of a job."""

from __future__ import annotations

import re
import shlex
from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from cudaview.cli.arguments import debugger_for
from cudaview.cli.opening import ChecksFailed, session_by
from cudaview.errors import CudaviewError
from cudaview.guard import preflight
from cudaview.guard.targets import running
from cudaview.machine.base import Machine
from cudaview.machine.ranks import Rank
from cudaview.model.findings import errors
from cudaview.model.target import Program, Target
from cudaview.session.job.origins import Attached, Launched
from cudaview.session.job.ranks import Ranks

MOST_RANKS = 4096  # that --ranks may name
_CHECKED_AT_ONCE = 16


def ranks_in(text: str) -> list[int]:
    """Reads `0,3` or `0-2 5`."""
    ranks: set[int] = set()
    for part in re.split(r"[,\s]+", text.strip(", ")) if text.strip() else ():
        run = re.fullmatch(r"(\d{1,7})(?:-(\d{1,7}))?", part)
        first, last = (int(run[1]), int(run[2] or run[1])) if run else (1, 0)
        if not 0 <= last - first < MOST_RANKS - len(ranks):
            raise CudaviewError(f"`{text}` is no list of ranks. Write at most {MOST_RANKS:,}, as in 0,3 or 0-2")
        ranks.update(range(first, last + 1))
    return sorted(ranks)


def launched(machine: Machine, launcher: str, chosen: str, target: Target, options: Namespace) -> Ranks:
    if not isinstance(target, Program):
        raise CudaviewError("--launch starts a program, and this is none")
    try:
        words = shlex.split(launcher)
    except ValueError as error:
        raise CudaviewError(f"--launch {launcher}: {str(error).lower()}") from error
    if not words or not (machine.stat(words[0]) if "/" in words[0] else machine.which(words[0])):
        raise CudaviewError(f"the launcher `{''.join(words[:1])}` is not installed, or is not on PATH")
    if "/" in words[0]:
        words[0] = machine.absolute(words[0])
    ranks = ranks_in(chosen)
    plan = preflight.check(machine, target, debugger_for(options), options.source_map)
    if not plan.debugger or (errors(plan.findings) and not options.force):
        raise ChecksFailed(plan.findings)
    return Ranks(Launched(machine, words, ranks, target, plan.debugger, options.source_map, plan.findings))


def attached(machine: Machine, found: Sequence[Rank], options: Namespace) -> Ranks:
    """Processes that have no rank are numbered in their order."""
    has_ranks = all(process.rank is not None for process in found)
    pids = {process.rank or 0 if has_ranks else number: process.pid for number, process in enumerate(found)}
    chosen = ranks_in(options.ranks) or list(pids)
    if absent := set(chosen) - pids.keys():
        raise CudaviewError(f"--ranks names rank {min(absent)}, which is not among those processes")

    def check(rank: int) -> preflight.Plan:
        return preflight.check(machine, running(machine, pids[rank]), debugger_for(options), options.source_map)

    with ThreadPoolExecutor(_CHECKED_AT_ONCE) as pool:
        plans = dict(zip(chosen, pool.map(check, chosen), strict=True))
    return Ranks(Attached({rank: session_by(plan, machine, options, rank + 1) for rank, plan in plans.items()}))
