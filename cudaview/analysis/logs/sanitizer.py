"""Findings from compute-sanitizer and cuda-memcheck."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from cudaview.analysis.logs.events import (
    ILLEGAL_ADDRESS,
    LAUNCH_FAILURE,
    UNLISTED_FAULT,
    Event,
    EventRole,
    error_after,
    spread,
)
from cudaview.catalogue.cuda_errors import error_named, error_numbered, error_numbered_before_10_1
from cudaview.model.claims import Advice, Claim, derived, likely, seen
from cudaview.model.exceptions import kind_named, slug
from cudaview.model.facts import sanitizer as facts
from cudaview.model.facts.common import Quoted, RebuildWithLines
from cudaview.model.facts.cuda_errors import ActOnError
from cudaview.model.facts.logs import Backtrace, InFunction
from cudaview.model.findings import Finding, Severity
from cudaview.model.frames import is_library, own_frame
from cudaview.model.logs import Entry, Log, combined
from cudaview.model.logs.tools import (
    ApiFailure,
    Defect,
    LeakedBytes,
    SanitizerReport,
    SanitizerStarted,
    SanitizerStatus,
    SanitizerTotal,
)
from cudaview.model.program import Place

_IDS = {
    Defect.UNINITIALIZED_READ: "uninitialized-read",
    Defect.UNINITIALIZED_COPY: "uninitialized-copy",
    Defect.RACE: "race",
    Defect.DEADLOCK: "deadlock-detected",
    Defect.TENSOR_MEMORY: "tensor-memory",
    Defect.UVM: "uvm-fault",
    Defect.LEAK: "leak",
    Defect.UNUSED: "unused-memory",
}
_FAULTS = (
    "illegal-instruction", "misaligned-shared-or-local-address", "out-of-range-shared-or-local-address", "invalid-pc",
    "stack-overflow", "hardware-stack-overflow", "user-stack-overflow", "trace-breakpoint-trap", "use-after-free",
    "use-before-alloc", "invalid-parameter-passed-to-tma-tensor-operation",
)  # fmt: skip
_VERBS = ("read", "write", "atomic")
_TAKES_A_MASK = re.compile(r"shfl|vote|ballot|match_?(?:any|all)|syncwarp|warpsync|redux")
_SEVERITIES = {Defect.LEAK: Severity.WARNING, Defect.UNUSED: Severity.NOTE}
_ON_THE_HOST = (Defect.LEAK, Defect.UNINITIALIZED_COPY)
_END_THE_KERNEL = (Defect.ACCESS, Defect.HARDWARE, Defect.BARRIER, Defect.UVM, Defect.TENSOR_MEMORY, Defect.DEADLOCK)
_PROBED = re.compile("DeviceUninitialized|NotReady|PeerAccessAlreadyEnabled|CudartUnloading")
_PROBED_BY_NCCL = re.compile("NoKernelImageForDevice|InvalidDeviceFunction|NotSupported|NotPermitted|SymbolNotFound")
_NCCL_PROBES = re.compile(
    "cudaFunc[GS]etAttribute|cuMem(?:Create|RetainAllocationHandle)|.*Get(?:ProcAddress|DriverEntry)"
)
_ALLOCATES = re.compile("alloc|GetSymbolAddress|GetDevicePointer|IpcOpenMem|MemCreate|MemMap", re.IGNORECASE)
_NULL_PAGE, _FAR, _LARGE, _FARTHEST = 1 << 16, 1 << 20, 1 << 31, 1 << 35


def events(log: Log) -> list[Event]:
    calls = [_failed_call(entry) for entry in log.of(ApiFailure)]
    found = [*(_defect(entry, calls) for entry in log.of(SanitizerReport)), *calls]
    leak = next((event for event in found if event.finding.id == "leak"), None)
    if leak and (leaked := sum(entry.record.size for entry in log.of(LeakedBytes))):
        leak.finding = replace(leak.finding, claims=(seen(facts.LeakedInAll(leaked)), *leak.finding.claims))
    if found and (unprinted := _total(log, unprinted=True)):
        note = seen(facts.NotAllPrinted(_total(log, unprinted=False), unprinted))
        found[0].finding = replace(found[0].finding, claims=(*found[0].finding.claims, note))
    has_error = any(event.finding.severity is Severity.ERROR for event in found)
    # A program that fails returns an error, and the sanitizer then says so.
    of_target = [entry for entry in log.of(SanitizerStatus) if entry.record.is_about_target]
    if of_target and not has_error:
        found.append(_status(of_target[0]))
    found += [_status(entry) for entry in log.of(SanitizerStatus) if not entry.record.is_about_target]
    return found or list(_verdict(log))


def _total(log: Log, unprinted: bool) -> int:
    totals = (entry for entry in log.of(SanitizerTotal) if entry.record.is_unprinted == unprinted)
    return sum(entry.record.errors * entry.trail.count for entry in totals)


def _status(entry: Entry[SanitizerStatus]) -> Event:
    finding = Finding(
        "sanitizer-failed",
        Severity.ERROR if entry.record.is_about_target else Severity.WARNING,
        facts.SanitizerSays(entry.record.text),
        claims=(seen(facts.NeitherBugNorClean()),),
        subject=entry.record.text[:60],
    )
    return Event(finding, entry.trail, EventRole.TEARDOWN if entry.record.is_about_target else EventRole.OTHER)


def _verdict(log: Log) -> Iterator[Event]:
    """Says how a run ended in which the sanitizer printed no report."""
    totals, counted = log.of(SanitizerTotal), _total(log, unprinted=False)
    if counted:
        finding = Finding("sanitizer-errors", Severity.ERROR, facts.ErrorsLeftOut(counted))
    elif totals:
        finding = Finding("sanitizer-clean", Severity.NOTE, facts.SanitizerClean())
    else:
        finding = Finding("sanitizer-failed", Severity.WARNING, facts.SanitizerUnfinished())
    if trails := [entry.trail for entry in totals] or [entry.trail for entry in log.of(SanitizerStarted)]:
        yield Event(finding, combined(trails), is_counted=False)


def _own_caller(host: tuple[Place, ...]) -> Place:
    """Finds the innermost host frame that has a line, and is not in a library."""
    with_lines = [frame for frame in host if frame.line]
    own = (frame for frame in with_lines if not (is_library(frame.file) or frame.library.startswith("libnccl")))
    return next(own, with_lines[0] if with_lines else Place())


def _failed_call(entry: Entry[ApiFailure]) -> Event:
    failure = entry.record
    if failure.name:
        error = error_named(failure.name)
    elif failure.call.startswith("cuda"):  # only old logs leave the name out
        error = error_numbered_before_10_1(failure.number)
    else:
        error = error_numbered(failure.number)
    name = error.name if error else failure.name
    in_nccl = any("nccl" in frame.function + frame.library for frame in failure.host)
    is_probe = _NCCL_PROBES.match(failure.call) or failure.call.endswith("LastError")
    by_nccl = bool(in_nccl and is_probe and _PROBED_BY_NCCL.search(name))
    is_handled = by_nccl or bool(_PROBED.search(name))

    claims = [seen(facts.ErrorMeans(failure.text))] if failure.text else []
    advice: Advice = ActOnError(name, failure.call)
    if is_handled:
        claims.append(likely(facts.UsuallyHandled(by_nccl)))
        advice = facts.HideApiErrors()
    elif failure.call.endswith("LastError"):
        advice = facts.CheckEarlierCall()
    caller = _own_caller(failure.host)
    named = (
        frame.function for frame in failure.host if frame.function and not frame.function.startswith(("cu", "__cu"))
    )
    if not (caller.line or is_handled) and (function := next(named, "")):
        claims.append(seen(InFunction(function)))
    finding = Finding(
        "api-error",
        Severity.NOTE if is_handled else Severity.ERROR,
        facts.CallFailed(failure.call, failure.number, failure.name or name, caller),
        claims=tuple(claims),
        advice=(advice,),
        subject=f"{failure.call} {failure.number}",
        place=caller,
        error=name,
    )
    return Event(finding, entry.trail, EventRole.FAILED_CALL)


def _id(report: SanitizerReport) -> str:
    if report.defect is Defect.ACCESS:
        return f"invalid-{report.verb if report.verb in _VERBS else 'access'}"
    if report.defect is Defect.BARRIER and report.headline.startswith("Divergent"):
        return "divergent-barrier"
    if report.defect is Defect.BARRIER:
        return "mask-mismatch" if report.headline == "Invalid arguments" else "barrier-error"
    name = slug(report.headline)
    is_listed = name in _FAULTS or kind_named(name)  # a headline's end may be any text that was glued to it
    return _IDS.get(report.defect) or (name if is_listed else UNLISTED_FAULT)


def _defect(entry: Entry[SanitizerReport], calls: list[Event]) -> Event:
    report, caller = entry.record, _own_caller(entry.record.host)
    stack = report.stack or (Place(),)
    own = caller if report.defect in _ON_THE_HOST else stack[own_frame(stack)]
    claims = [*spread(entry.trail), *_details(report)]
    if report.defect is Defect.ACCESS:
        claims += _failed_allocation(entry, calls)
    if caller.line and report.defect is not Defect.LEAK and not is_library(caller.file):
        claims.append(seen(facts.CalledFrom(caller, is_launch=report.defect not in _ON_THE_HOST)))
    if own.line and own.function and report.defect not in _ON_THE_HOST:
        claims.append(seen(InFunction(own.function)))
    finding = Finding(
        _id(report),
        _SEVERITIES.get(report.defect, Severity.ERROR if report.is_error else Severity.WARNING),
        facts.DefectFound(report, own),
        claims=tuple(claims),
        advice=(_advice(report, own),),
        exhibits=(Backtrace(stack),) if len(stack) > 1 else (),
        kernel=stack[-1].function,
        place=stack[0] if stack[0].line else own,
        address=report.address,
        block=report.block,
        thread=report.thread,
    )
    return Event(finding, entry.trail, EventRole.KERNEL, _raises(report))


def _raises(report: SanitizerReport) -> tuple[str, ...]:
    if report.defect not in _END_THE_KERNEL or report.is_potential:
        return ()
    if report.defect is Defect.HARDWARE and "Address" not in report.headline:
        return error_after(report.headline), LAUNCH_FAILURE
    if report.defect in (Defect.ACCESS, Defect.HARDWARE, Defect.UVM):
        return ILLEGAL_ADDRESS, "cudaErrorMisalignedAddress", LAUNCH_FAILURE
    return (LAUNCH_FAILURE,)


def _has_overflowed(report: SanitizerReport) -> bool:
    """A negative 32-bit index reaches back at most 2 Gi elements, and only a large array lets an index get there."""
    nearest = report.nearest
    return bool(
        nearest and nearest.side == "before" and nearest.size >= _LARGE and _FAR <= nearest.distance <= _FARTHEST
    )


def _has_bad_mask(report: SanitizerReport) -> bool:
    is_illegal = report.headline.lower().endswith("illegal instruction")
    return is_illegal and any(_TAKES_A_MASK.search(frame.function) for frame in report.stack[:2])


def _details(report: SanitizerReport) -> Iterator[Claim]:
    if report.defect is Defect.TENSOR_MEMORY:
        yield seen(Quoted(f"{report.headline}."))
    if _has_bad_mask(report):
        yield likely(facts.LaneNotInMask())
    if report.address is None:
        return
    if report.copy_start is not None:
        yield derived(facts.FirstUnwritten(report.address - report.copy_start))
    if report.defect not in (Defect.ACCESS, Defect.STREAM_RACE):
        return
    yield seen(facts.BadAddress(report.address, report.reason))
    if report.address < _NULL_PAGE and report.space in ("", "global"):
        yield derived(facts.NullPointer())
    elif report.nearest:
        yield seen(facts.NearAllocation(report.nearest))
    if _has_overflowed(report):
        yield likely(facts.IndexProbablyOverflowed())


def _failed_allocation(access: Entry[SanitizerReport], calls: list[Event]) -> list[Claim]:
    """Offers an earlier call of the same process as the cause, if it should have given a pointer."""
    for call in calls:
        failure, first = call.finding.fact(facts.CallFailed), call.trail.first
        is_earlier = any(first.get(origin, at) < at for origin, at in access.trail.first.items())
        if failure and is_earlier and call.finding.severity is Severity.ERROR and _ALLOCATES.search(failure.call):
            return [likely(facts.CallFailedBefore(failure))]
    return []


def _advice(report: SanitizerReport, own: Place) -> Advice:
    if own.function and not own.line:
        return RebuildWithLines()
    if _has_bad_mask(report):
        return facts.CheckTheMask()
    if _has_overflowed(report):
        return facts.WidenTheIndex()
    return facts.KeepClusterTogether() if report.is_potential else facts.FixDefect(report.defect)
