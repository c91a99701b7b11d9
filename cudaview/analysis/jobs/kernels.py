"""Finds the ranks whose GPUs wait in a collective, and those that keep them waiting."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from cudaview.binary.sass.cfg import text_at
from cudaview.model.claims import Sure, likely, seen
from cudaview.model.facts import hangs as facts
from cudaview.model.findings import Diagnosis, Finding, Severity, errors, worst_first
from cudaview.model.gpu import Kernel
from cudaview.model.hosts import Frame, GpuWork, HostProcess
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
    """A word in a name tells nothing: Inductor names a kernel after nodes of its graph whose work it does not do."""
    bare = re.split(r"[<(]", kernel.replace("(anonymous namespace)::", "").removeprefix("void "))[0]
    return bool(_COLLECTIVE.fullmatch(bare))


def running(diagnosis: Diagnosis) -> list[Kernel]:
    kernels = diagnosis.census.kernels.values() if diagnosis.census else ()
    return [kernel for kernel in kernels if kernel.status == "Active"]


def in_collective(diagnosis: Diagnosis) -> facts.InCollective | None:
    """The collective that a GPU is in, if its name says that it is one."""
    for kernel in running(diagnosis):
        if has_collective_name(kernel.name):
            return facts.InCollective(kernel.name, _routine(diagnosis, kernel))
    return None


def _routine(diagnosis: Diagnosis, kernel: Kernel) -> str:
    """The suffix of NCCL's kernel names only a default. It calls the real routine through a table."""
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


def work_of(diagnosis: Diagnosis, source: str) -> GpuWork:
    """Reduces a diagnosis to the evidence that ranks are compared by, which a saved report keeps."""
    inside, doing = in_collective(diagnosis) or facts.InCollective(""), _doing(diagnosis)
    return GpuWork(
        source,
        has_faulted=bool(diagnosis.faults),
        collective=inside.kernel,
        routine=inside.routine,
        polls_peer=_polling_a_peer(diagnosis),
        deadlocked=tuple(finding.kernel for finding in errors(diagnosis.hangs)),
        kernel=doing.kernel,
        at=Frame(doing.place.function, doing.place.file, doing.place.line or 0),
        pc=doing.place.pc,
        verdict=doing.verdict,
    )


def _doing(diagnosis: Diagnosis) -> facts.Doing:
    """Gives its own verdict, or else where most of its threads are."""
    if hangs := worst_first(finding for finding in diagnosis.hangs if finding.severity is not Severity.NOTE):
        return facts.Doing(hangs[0].kernel, hangs[0].place, hangs[0].id)
    if diagnosis.groups:
        most = max(diagnosis.groups, key=lambda group: group.threads)
        return facts.Doing(most.kernel, most.place)
    return facts.Doing(next((kernel.name for kernel in running(diagnosis)), ""))


class _Rank(NamedTuple):
    number: int | None
    gpu: GpuWork


def straggler(processes: Sequence[HostProcess]) -> Finding | None:
    """Finds the ranks that are outside a collective in which the others' GPUs wait. After a fault there are none."""
    ranks = [_Rank(process.rank, process.gpu) for process in processes if process.gpu]
    if any(rank.gpu.has_faulted for rank in ranks):
        return None
    by_name = any(rank.gpu.collective for rank in ranks)
    late, waiting, collective = [], [], None
    for rank in ranks:
        inside = rank.gpu.collective if by_name else rank.gpu.polls_peer
        # A rank that is in the collective, but has a deadlock in another kernel, is as late as any.
        if inside and set(rank.gpu.deadlocked) <= {inside}:
            waiting.append(rank)
            collective = collective or facts.InCollective(inside, rank.gpu.routine)
        else:
            late.append(rank)
    if not late or not collective:
        return None
    alike = defaultdict(list)
    for rank in late:
        alike[rank.gpu.kernel, rank.gpu.verdict].append(rank)
    claims = [
        seen(facts.RanksDoing(_who(same), facts.Doing(kernel, same[0].gpu.place, verdict)))
        for (kernel, verdict), same in alike.items()
    ]
    worst = next((rank.gpu for rank in late if rank.gpu.deadlocked), late[0].gpu)
    return Finding(
        "straggler",
        Severity.ERROR if worst.deadlocked else Severity.WARNING,
        facts.Straggling(_who(late), _who(waiting), collective),
        claims=tuple(claims if worst.deadlocked else [*claims, likely(facts.MayOnlyBeSlow())]),
        advice=(facts.LookAtTheLate(),),
        sure=Sure.LIKELY,
        kernel=worst.kernel,
        place=worst.place,
        ranks=_who(late).ranks,
        waiting_ranks=_who(waiting).ranks,
        inputs=tuple(rank.gpu.source for rank in late),
    )


def _who(ranks: Sequence[_Rank]) -> facts.Processes:
    numbers = tuple(sorted({rank.number for rank in ranks if rank.number is not None}))
    return facts.Processes(numbers, tuple(rank.gpu.source for rank in ranks if rank.number is None))
