"""What one process's GPU shows, from a dump or live, and which GPUs wait in a collective for which."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from cudaview.analysis.jobs.launches import with_stack
from cudaview.analysis.jobs.rules import Testimony, name_of, who
from cudaview.binary.sass.cfg import text_at
from cudaview.model.claims import Fact, likely, seen
from cudaview.model.facts import hangs as facts
from cudaview.model.facts.hosts import GpuInCollective, GpuIsIn, KernelsRun
from cudaview.model.findings import Conclusions, Diagnosis, Finding, Severity, errors, worst_first
from cudaview.model.gpu import Kernel
from cudaview.model.hosts import Frame, GpuWork, HostProcess
from cudaview.model.program import Place
from cudaview.model.waits import WaitKind

# The kernels of NCCL, NVSHMEM, vLLM and SGLang, PyTorch's symmetric memory, TensorRT-LLM and DeepEP.
_COLLECTIVE = re.compile(
    r"nccl\w*|nvshmem\w*|(\w+::)*cross_device_reduce_\w+"
    r"|(\w+::)*(multimem|one_shot|two_shot)_\w*all_(reduce|gather)\w*|(\w+::)*(one|two)ShotAllReduceKernel"
    r"|deep_ep::(\w+::)*(\w+_)?(dispatch|combine|barrier)"
)
_NCCL_KERNEL = re.compile(r"nccl(?:Dev)?Kernel_([A-Za-z]+)")
_NCCL_ROUTINE = re.compile(r"nccl(?:DevFunc|Function)_\w+")


def has_collective_name(kernel: str) -> bool:
    """Whether a kernel is a known collective. One word is not enough: Inductor names kernels after nearby nodes."""
    bare = re.split(r"[<(]", kernel.replace("(anonymous namespace)::", "").removeprefix("void "))[0]
    return bool(_COLLECTIVE.fullmatch(bare))


def _running(diagnosis: Diagnosis) -> list[Kernel]:
    kernels = diagnosis.census.kernels.values() if diagnosis.census else ()
    return [kernel for kernel in kernels if kernel.status == "Active"]


def _in_collective(diagnosis: Diagnosis) -> facts.InCollective | None:
    """The collective that a GPU is in, if its name says that it is one."""
    for kernel in _running(diagnosis):
        if has_collective_name(kernel.name):
            return facts.InCollective(kernel.name, _routine(diagnosis, kernel))
    return None


def _routine(diagnosis: Diagnosis, kernel: Kernel) -> str:
    # The suffix of NCCL's kernel names only a default. It calls the real routine through a table.
    groups = [group for group in diagnosis.groups or () if group.kernel == kernel.name]
    groups.sort(key=lambda group: -group.threads)
    for place in (place for group in groups for place in (group.place, *(group.callers or ()))):
        if routine := _NCCL_ROUTINE.search(place.function):
            return routine[0]
    named = _NCCL_KERNEL.search(kernel.name)
    return f"NCCL's {named[1]}" if named and named[1] != "Generic" else ""


def _polling_a_peer(diagnosis: Diagnosis) -> str:
    """Finds a kernel whose threads all wait, some for a flag that another GPU can write. It acts as a collective."""
    census = diagnosis.census
    idle = {finding.kernel for finding in diagnosis.hangs if finding.severity is not Severity.ERROR}
    if not census or not idle:
        return ""
    for cohort in census.cohorts:
        if cohort.wait and cohort.wait.kind is WaitKind.POLL and cohort.kernel in census.kernels:
            kernel, probe = census.kernels[cohort.kernel], text_at(census.functions[cohort.pc], cohort.wait.pc)
            if kernel.name in idle and ".SYS" in probe:
                return kernel.name
    return ""


def of_process(
    diagnosis: Diagnosis, process: HostProcess, dump: str = "", damage: Sequence[Finding] = (), is_whole: bool = True
) -> Conclusions:
    """Gives a process's findings and its evidence. `dump` is empty for a live one."""
    lost, inside, is_quiet = errors(damage), _in_collective(diagnosis), is_whole and not diagnosis.faults
    # Absent threads may only have been lost, so then nothing is concluded from their absence.
    hangs = [hang for hang in diagnosis.hangs if not lost and not (is_quiet and inside and hang.fact(facts.AllWaiting))]
    found = [*lost, *(with_stack(fault, process) for fault in diagnosis.faults), *hangs, *diagnosis.gaps]
    if is_quiet and (dump or inside or (_running(diagnosis) and not found)):
        found.append(_no_exception(diagnosis, bool(dump)))
    found += [note for note in damage if note not in lost]
    ranks = () if process.rank is None else (process.rank,)
    # A kernel that is no known collective may still poll a flag for a peer.
    is_unclear = any(hang.fact(facts.AllWaiting) for hang in diagnosis.hangs)
    collective = inside.kernel if inside else None if is_unclear else ""
    evidence = structs.replace(process, collective=collective, gpu=_work(diagnosis, dump or f"process {process.pid}"))
    return Conclusions(
        [replace(finding, ranks=ranks) for finding in worst_first(found)],
        diagnosis.groups or (),
        [replace(role, ranks=ranks) for role in diagnosis.waits or () if is_quiet],
        [evidence] if is_whole or diagnosis.faults else [],
    )


def _no_exception(diagnosis: Diagnosis, is_dump: bool) -> Finding:
    """Says what a GPU that has no fault was doing."""
    running, moved = tuple(_running(diagnosis)), (seen(diagnosis.moved),) if diagnosis.moved else ()
    kernel = running[0].name if running else ""
    if inside := _in_collective(diagnosis):
        claims = (*moved, likely(facts.WaitsForAnotherRank()))
        return Finding("waiting-in-collective", Severity.NOTE, inside, claims, kernel=inside.kernel)
    if is_dump:
        claims = (*moved, seen(facts.LooksLikeSnapshot()))
        return Finding("no-exception", Severity.NOTE, facts.NoException(running), claims, kernel=kernel)
    return Finding("kernels-run", Severity.NOTE, KernelsRun(kernel), moved, kernel=kernel)


def _work(diagnosis: Diagnosis, source: str) -> GpuWork:
    """Reduces a diagnosis to what ranks are compared by: its own verdict, or else where most of its threads are."""
    verdicts = worst_first(finding for finding in diagnosis.hangs if finding.severity is not Severity.NOTE)
    busiest = next(iter(verdicts), None) or max(diagnosis.groups or (), key=lambda group: group.threads, default=None)
    place, inside = busiest.place if busiest else Place(), _in_collective(diagnosis)
    return GpuWork(
        source,
        has_faulted=bool(diagnosis.faults),
        routine=inside.routine if inside else "",
        polls_peer=_polling_a_peer(diagnosis),
        deadlocked=tuple(finding.kernel for finding in errors(diagnosis.hangs)),
        kernel=busiest.kernel if busiest else next((kernel.name for kernel in _running(diagnosis)), ""),
        at=Frame(place.function, place.file, place.line or 0),
        pc=place.pc,
        verdict=verdicts[0].id if verdicts else "",
    )


def testimony(processes: Sequence[HostProcess]) -> Testimony:
    """Tells which GPUs wait in a collective, and which are not in it. After a fault, none is called late."""
    by_name, unread = any(process.collective for process in processes), GpuWork("")
    waiting, late = defaultdict(list), []
    for process in processes:
        gpu = process.gpu or unread
        inside = process.collective if by_name else gpu.polls_peer
        # A rank that is in the collective, but has a deadlock in another kernel, is as late as any.
        if not inside or set(gpu.deadlocked) - {inside}:
            late += [process] if process.gpu or process.collective == "" else []
        elif not process.moved:
            waiting[gpu.routine or inside].append(name_of(process))
    # Where only hosts wait, a GPU's being elsewhere says nothing against a rank whose own host may wait too.
    has_fault = any(process.gpu and process.gpu.has_faulted for process in processes)
    late = [process for process in late if not has_fault and (waiting or not (process.threads or process.unread))]
    work = {name_of(process): process.gpu for process in late if process.gpu}
    alike = defaultdict(list)
    for name, gpu in work.items():
        alike[gpu.kernel, gpu.verdict].append(name)
    told: list[Fact] = [GpuIsIn(who(names), kernel, work[names[0]].place, id) for (kernel, id), names in alike.items()]
    told += [GpuInCollective(who(names), routine) for routine, names in waiting.items()]
    worst = max(work.values(), key=lambda gpu: bool(gpu.deadlocked), default=unread)
    found = Testimony(
        {name for names in waiting.values() for name in names},
        outside=set(map(name_of, late)),
        lagging={name for name, gpu in work.items() if gpu.deadlocked},
        claims=[*map(seen, told)],
        subject="",
        kernel=worst.kernel,
        place=worst.place,
        inputs=tuple(gpu.source for gpu in work.values()),
    )
    return found._replace(doubt=None) if found.lagging else found
