"""Opens any target from plain options: a program, a dump, a process, or the ranks of a job."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from cudaview.binary.kinds import is_bundle
from cudaview.errors import CudaviewError
from cudaview.guard import preflight
from cudaview.guard.targets import running
from cudaview.machine.base import Machine
from cudaview.machine.contents import head_of
from cudaview.model.findings import Finding, Severity, errors
from cudaview.model.target import Dump, Program, Target

if TYPE_CHECKING:  # the checks and a dump's disassembly start sooner without these
    from cudaview.machine.ranks import Rank
    from cudaview.session.job.job import Job
    from cudaview.session.session import Session

MOST_RANKS = 4096  # that may be named
_CHECKED_AT_ONCE = 16


class SessionOptions(NamedTuple):
    debugger: str = ""  # by default, the best that is installed
    source_map: Sequence[tuple[str, str]] = ()
    force: bool = False  # goes on though a check has failed
    launcher: str = ""  # a command line that starts the program as ranks
    ranks: str = ""  # those to debug, as in 0,3. By default, all.


class ChecksFailed(Exception):
    """The checks found something that is certain to fail."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        self.findings = findings


def open_target(machine: Machine, target: Target, options: SessionOptions, processes: Sequence[Rank] = ()) -> Job:
    """Checks a target, and gives its job, not yet started. `processes` are ranks to attach to."""
    if processes:
        return _attached(machine, processes, options)
    if options.launcher:
        return _launched(machine, target, options)
    if options.ranks:
        raise CudaviewError("--ranks chooses among the ranks of --launch, or of a job that is attached to")
    if isinstance(target, Dump) and not machine.name:
        if is_bundle(head_of(machine, target.path)):
            return alone(_bundled(machine, target, options))
        from cudaview.dump import head_start

        head_start.begin(target.path)
    return alone(_session(_checked(machine, target, options), machine, options))


def _bundled(machine: Machine, target: Dump, options: SessionOptions) -> Session:
    from cudaview.api import bundles
    from cudaview.model.bundles import DUMP_MEMBER

    unpacked = bundles.unpack(machine, target.path)
    if unpacked.bundle.rewind:
        return bundles.rewind_in(machine, target, unpacked)
    options, dump = options._replace(source_map=unpacked.source_map), unpacked.paths[DUMP_MEMBER]
    plan = _checked(machine, replace(target, path=dump), options)
    assert isinstance(plan.target, Dump)
    plan = plan._replace(target=replace(target, unpacked=plan.target.unpacked or dump))
    session = _session(plan, machine, options)
    session.bundle.use(unpacked)
    return session


def alone(session: Session) -> Job:
    """Makes a job of one process or dump."""
    from cudaview.session.job.job import Job
    from cudaview.session.job.origins import JobOrigin

    return Job(JobOrigin({0: session}))


def _checked(machine: Machine, target: Target, options: SessionOptions) -> preflight.Plan:
    return preflight.check(machine, target, options.debugger, options.source_map)


def _session(plan: preflight.Plan, machine: Machine, options: SessionOptions, process: int = 0) -> Session:
    """Makes the session that the checks have planned. It raises ChecksFailed if they allow none."""
    assert plan.target
    failures = errors(plan.findings)
    debugger = plan.debugger if options.force or not failures else None

    from cudaview.session.session import Session

    if plan.sections and not any(failure.id.startswith("dump-") for failure in failures):
        from cudaview.dump.gpu import GpuDump
        from cudaview.machine.sources import KernelFiles

        # What rules out a debugger costs only the variables.
        findings = [
            replace(found, severity=Severity.WARNING) if found in failures else found for found in plan.findings
        ]
        dump = GpuDump(plan.sections, options.source_map, files=KernelFiles(machine))
        return Session(machine, debugger, plan.target, options.source_map, findings, dump)
    if not debugger:
        raise ChecksFailed(plan.findings)
    return Session(machine, debugger, plan.target, options.source_map, plan.findings, process=process)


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


def _launched(machine: Machine, target: Target, options: SessionOptions) -> Job:
    from cudaview.session.job.job import Job
    from cudaview.session.job.origins import Launched

    if not isinstance(target, Program):
        raise CudaviewError("--launch starts a program, and this is none")
    try:
        words = shlex.split(options.launcher)
    except ValueError as error:
        raise CudaviewError(f"--launch {options.launcher}: {str(error).lower()}") from error
    if not words or not (machine.stat(words[0]) if "/" in words[0] else machine.which(words[0])):
        raise CudaviewError(f"the launcher `{''.join(words[:1])}` is not installed, or is not on PATH")
    if "/" in words[0]:
        words[0] = machine.absolute(words[0])
    ranks = ranks_in(options.ranks)
    plan = _checked(machine, target, options)
    if not plan.debugger or (errors(plan.findings) and not options.force):
        raise ChecksFailed(plan.findings)
    return Job(Launched(machine, words, ranks, target, plan.debugger, options.source_map, plan.findings))


def _attached(machine: Machine, found: Sequence[Rank], options: SessionOptions) -> Job:
    # Processes that have no rank are numbered in their order.
    from cudaview.session.job.job import Job
    from cudaview.session.job.origins import Attached

    has_ranks = all(process.rank is not None for process in found)
    pids = {process.rank or 0 if has_ranks else number: process.pid for number, process in enumerate(found)}
    chosen = ranks_in(options.ranks) or list(pids)
    if absent := set(chosen) - pids.keys():
        raise CudaviewError(f"--ranks names rank {min(absent)}, which is not among those processes")

    def check(rank: int) -> preflight.Plan:
        return _checked(machine, running(machine, pids[rank]), options)

    with ThreadPoolExecutor(_CHECKED_AT_ONCE) as pool:
        plans = dict(zip(chosen, pool.map(check, chosen), strict=True))
    return Job(Attached({rank: _session(plan, machine, options, rank + 1) for rank, plan in plans.items()}))
