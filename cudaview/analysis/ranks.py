"""Which ranks of a job wait in a collective, and which keep them waiting."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from cudaview.binary.flow import text_at
from cudaview.model.claims import Sure, likely, seen
from cudaview.model.facts import hangs as facts
from cudaview.model.findings import Diagnosis, Finding, Severity, errors
from cudaview.model.gpu import Kernel
from cudaview.model.waits import WaitKind

# The kernels of NCCL, NVSHMEM, vLLM and SGLang, PyTorch's symmetric memory, TensorRT-LLM and DeepEP.
_COLLECTIVE = re.compile(
    r"nccl\w*|nvshmem\w*|(\w+::)*cross_device_reduce_\w+"
    r"|(\w+::)*(multimem|one_shot|two_shot)_\w*all_(reduce|gather)\w*|(\w+::)*(one|two)ShotAllReduceKernel"
    r"|deep_ep::(\w+::)*(\w+_)?(dispatch|combine|barrier)"
)
_NCCL_KERNEL = re.compile(r"nccl(?:Dev)?Kernel_([A-Za-z]+)")
_NCCL_ROUTINE = re.compile(r"nccl(?:DevFunc|Function)_\w+")


class Look(NamedTuple):
    """What one whole dump shows of its process."""

    path: str
    ranks: tuple[int, ...]
    diagnosis: Diagnosis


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


def _waits_for_a_peer(diagnosis: Diagnosis) -> facts.InCollective | None:
    """Any kernel is a collective if all its threads wait, and some poll a flag that another GPU can write."""
    census = diagnosis.census
    idle = {finding.kernel for finding in diagnosis.hangs if finding.severity is not Severity.ERROR}
    if not census or not idle:
        return None
    for cohort in census.cohorts:
        if cohort.wait and cohort.wait.kind is WaitKind.POLL and cohort.kernel in census.kernels:
            kernel, probe = census.kernels[cohort.kernel], text_at(census.functions[cohort.pc], cohort.wait.pc)
            if kernel.name in idle and ".SYS" in probe:
                return facts.InCollective(kernel.name)
    return None


def straggler(looks: Sequence[Look]) -> Finding | None:
    """Where no rank has faulted, some wait in a collective, and the others do not."""
    if any(look.diagnosis.faults for look in looks):
        return None
    collective_of = in_collective if any(in_collective(look.diagnosis) for look in looks) else _waits_for_a_peer
    late, waiting, collective = [], [], None
    for look in looks:
        inside = collective_of(look.diagnosis)
        # A rank that is in the collective, but has a deadlock in another kernel, is as late as any.
        if inside and all(finding.kernel == inside.kernel for finding in errors(look.diagnosis.hangs)):
            waiting.append(look)
            collective = collective or inside
        else:
            late.append(look)
    if not late or not collective:
        return None
    doings = defaultdict(list)
    for look in late:
        doings[_doing(look).kernel, _doing(look).verdict].append(look)
    verdict = next(iter(errors(finding for look in late for finding in look.diagnosis.hangs)), None)
    first = _doing(late[0])
    claims = [seen(facts.RanksDoing(_who(alike), _doing(alike[0]))) for alike in doings.values()]
    return Finding(
        "straggler",
        Severity.ERROR if verdict else Severity.WARNING,
        facts.Straggling(_who(late), _who(waiting), collective),
        claims=tuple(claims if verdict else [*claims, likely(facts.MayOnlyBeSlow())]),
        advice=(facts.LookAtTheLate(),),
        sure=Sure.LIKELY,
        kernel=verdict.kernel if verdict else first.kernel,
        place=verdict.place if verdict else first.place,
        ranks=_who(late).ranks,
        waiting_ranks=_who(waiting).ranks,
        inputs=tuple(look.path for look in late),
    )


def _who(looks: Sequence[Look]) -> facts.Processes:
    ranks = tuple(sorted({rank for look in looks for rank in look.ranks}))
    return facts.Processes(ranks, tuple(look.path for look in looks if not look.ranks))


def _doing(look: Look) -> facts.Doing:
    """Its own verdict, or else where most of its threads are."""
    if hangs := [finding for finding in look.diagnosis.hangs if finding.severity is not Severity.NOTE]:
        return facts.Doing(hangs[0].kernel, hangs[0].place, hangs[0].id)
    if look.diagnosis.groups:
        most = max(look.diagnosis.groups, key=lambda group: group.threads)
        return facts.Doing(most.kernel, most.place)
    return facts.Doing(next((kernel.name for kernel in running(look.diagnosis)), ""))
