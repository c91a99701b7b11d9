"""Findings from a transcript of cuda-gdb's console."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from cudaview import catalogue
from cudaview.analysis.logs.asserts import ASSERT
from cudaview.analysis.logs.dumps import TRUNCATED
from cudaview.analysis.logs.events import LAUNCH_FAILURE, Event, EventRole, error_after, with_listed_id
from cudaview.model.claims import Advice, Claim, Exhibit, derived, likely, seen
from cudaview.model.facts import logs as facts
from cudaview.model.facts.asserts import AssertFailed
from cudaview.model.facts.common import Quoted, RebuildWithLines
from cudaview.model.facts.faults import Seated
from cudaview.model.facts.sanitizer import BadAddress
from cudaview.model.faults import FaultReport
from cudaview.model.findings import Finding, Severity
from cudaview.model.frames import own_frame
from cudaview.model.logs import Entry, Log, Record
from cudaview.model.logs.programs import ReportedError
from cudaview.model.logs.tools import (
    DeviceAssert,
    DumpException,
    DumpOpened,
    GpuStop,
    HostStacks,
    HostStop,
    KnownMessage,
    RunningKernel,
    SanitizerReport,
    ThreadTable,
    XidIncident,
)
from cudaview.model.program import Place

_MANAGED = "Invalid Managed Memory Access"  # named as a GPU's exception, but raised by a host thread
_HARMLESS_SIGNALS = ("", "SIGINT", "SIGTRAP", "SIGSTOP", "SIGTSTP")
_GENERAL = ("debugger-internal-error", "debugger-crashed")
# These entries speak of what a debugger does to a program. In a log, the same words are the program's own failure.
_LIVE_ONLY = ("peers-time-out", "launch-out-of-resources", "stepping-divergent-lanes")
_WAITS_FOR_GPU = re.compile(r"cu(?:da)?(?:(?:Stream|Device|Ctx|Event|Thread)Synchronize|Memcpy(?!\w*Async))\w*")


def events(log: Log) -> Iterator[Event]:
    gpu_stops, host_stops = log.of(GpuStop), log.of(HostStop)
    yield from (_gpu_event(entry, log) for entry in gpu_stops)
    yield from (Event(_host_finding(entry.record, log), entry.trail, EventRole.EXCEPTION) for entry in host_stops)
    if not host_stops:
        for stacks in log.of(HostStacks):
            if frames := _waiting_stack(log) or (stacks.record.stacks[-1] if not gpu_stops else ()):
                yield Event(_host_finding(HostStop("", "", frames, is_optimised=False), log), stacks.trail)
                break
    yield from (Event(_running(entry.record), entry.trail) for entry in log.of(RunningKernel))
    for table in log.of(ThreadTable):
        rarest = min(table.record.rows, key=lambda row: row.threads).place
        what = facts.ThreadsByPlace(table.record.rows)
        yield Event(Finding("threads-by-place", Severity.NOTE, what, place=rarest), table.trail)
    opened = [entry for entry in log.of(DumpOpened) if entry.record.has_focus]
    if opened and not host_stops and not any(entry.record.exception or entry.record.signal for entry in gpu_stops):
        yield Event(Finding("no-exception", Severity.NOTE, facts.DumpShowsNoException()), opened[0].trail)
    yield from _known_failures(log)


def _backtrace(frames: tuple[Place, ...]) -> tuple[Exhibit, ...]:
    return (facts.Backtrace(frames),) if len(frames) > 1 else ()


def _own(frames: tuple[Place, ...]) -> Place:
    return frames[own_frame(frames)] if frames else Place()


def _gpu_event(entry: Entry[GpuStop], log: Log) -> Event:
    stop, own = entry.record, _own(entry.record.frames)
    if stop.exception == _MANAGED:
        finding = Finding(
            "invalid-managed-memory-access",
            Severity.ERROR,
            facts.ManagedMemoryTouched(own),
            claims=(likely(facts.KernelHoldsManagedMemory()),),
            advice=(facts.SynchroniseFirst(),),
            exhibits=_backtrace(stop.frames),
            place=own,
        )
        return Event(finding, entry.trail, EventRole.KERNEL)
    if stop.exception == "Warp Assert":
        # The assert's own line has its text, so that is the finding if the log holds it.
        finding = _halted(stop, Finding("warp-assert", Severity.ERROR, AssertFailed(own, ""), error=ASSERT))
        role = EventRole.ERROR if log.of(DeviceAssert) else EventRole.KERNEL
        return Event(replace(finding, thread=stop.seat.thread), entry.trail, role, raises=(ASSERT,))
    if stop.exception:
        return Event(_fault(stop), entry.trail, EventRole.KERNEL, raises=(error_after(stop.exception),))
    if stop.signal == "SIGTRAP":
        finding = _halted(stop, Finding("warp-trap", Severity.ERROR, facts.KernelTrapped(own)))
        return Event(finding, entry.trail, EventRole.KERNEL, raises=(LAUNCH_FAILURE,))
    severity = Severity.NOTE if stop.signal in _HARMLESS_SIGNALS else Severity.ERROR
    return Event(_halted(stop, Finding("device-stop", severity, facts.GpuStopped(stop.signal, own))), entry.trail)


def _next_step(place: Place) -> tuple[Advice, ...]:
    return (facts.DebugTheKernel(),) if place.line else (RebuildWithLines(),)


def _halted(stop: GpuStop, finding: Finding) -> Finding:
    """Adds where the GPU stands, for a stop that has no faulting instruction."""
    seat, own = stop.seat, _own(stop.frames)
    claims = [seen(facts.InFunction(own.function))] if own.line and own.function else []
    if seat.block:
        claims.append(seen(Seated(seat.device, seat.sm, seat.warp, seat.block)))
    return replace(
        finding,
        claims=tuple(claims),
        advice=_next_step(own),
        exhibits=_backtrace(stop.frames),
        kernel=stop.frames[-1].function if stop.frames else "",
        place=own,
        device=seat.device,
        sm=seat.sm,
        warp=seat.warp,
        block=seat.block,
    )


def _fault(stop: GpuStop) -> Finding:
    from cudaview.analysis.faults.exceptions import fault_finding  # it brings in the reader of SASS

    frames, at_fault = list(stop.frames), stop.error_place.pc is not None
    if at_fault:
        function = stop.error_place.function or (frames[0].function if frames else "")
        frames[:1] = [replace(stop.error_place, function=function)]
    report = FaultReport(
        stop.exception,
        tuple((frame,) for frame in frames),
        at_fault=at_fault,
        halted_at=stop.frames[0] if stop.frames else None,
        kernel=frames[-1].function if frames else "",
        device=stop.seat.device,
        sm=stop.seat.sm,
        warp=stop.seat.warp,
        block=stop.seat.block,
    )
    finding = with_listed_id(fault_finding(report))
    claims = list(finding.claims)
    if stop.bad_address:
        claims.insert(0, seen(BadAddress(stop.bad_address[1], f"not valid in {stop.bad_address[0]} memory")))
        finding = replace(finding, address=stop.bad_address[1])
    if stop.frames and not at_fault:
        claims.insert(0, seen(facts.HaltedAt(_own(stop.frames))))
    if stop.seat.thread:
        claims.append(seen(facts.FocusMayBeInnocent(stop.seat.thread)))
    return replace(finding, claims=tuple(claims), advice=finding.advice or _next_step(_own(tuple(frames))))


def _waits_in(frames: tuple[Place, ...]) -> str:
    """Gives the outermost call of a stack that waits for the GPU."""
    return next((frame.function for frame in reversed(frames) if _WAITS_FOR_GPU.fullmatch(frame.function)), "")


def _waiting_stack(log: Log) -> tuple[Place, ...]:
    return next((stack for entry in log.of(HostStacks) for stack in entry.record.stacks if _waits_in(stack)), ())


def _shows_gpu_trouble(log: Log) -> bool:
    kinds: tuple[type[Record], ...] = (ReportedError, DeviceAssert, SanitizerReport, DumpException, XidIncident)
    return any(log.of(kind) for kind in kinds) or any(entry.record.exception for entry in log.of(GpuStop))


def _host_finding(stop: HostStop, log: Log) -> Finding:
    if stop.signal in _HARMLESS_SIGNALS and not _waits_in(stop.frames):  # Ctrl-C stops any thread that it likes
        stop = HostStop(stop.signal, stop.meaning, _waiting_stack(log) or stop.frames, stop.is_optimised)
    own, has_crashed = _own(stop.frames), stop.signal not in _HARMLESS_SIGNALS
    claims: list[Claim] = []
    advice: tuple[Advice, ...] = (facts.DebugTheHost(),) if has_crashed else ()
    if not has_crashed and (call := _waits_in(stop.frames)):
        claims.append(derived(facts.HostWaitsForGpu(call)))
        advice = (facts.SnapIt(),) if log.of(RunningKernel) else (facts.ListKernels(),)
    if stop.signal == "SIGABRT" and log.of(ReportedError):
        claims.append(likely(facts.AbortedOverError()))
        advice = ()
    elif not _shows_gpu_trouble(log):
        claims.append(seen(facts.NoGpuFaultInLog()))
    if own.line:
        claims.append(seen(facts.InFunction(own.function)))
    if stop.is_optimised:
        claims.append(seen(facts.OptimisedBuild()))
    if any(entry.record.entry == "source-stale" for entry in log.of(KnownMessage)):
        claims.append(seen(facts.SourceChanged()))
    return Finding(
        "host-crash" if has_crashed else "host-stop",
        Severity.ERROR if has_crashed else Severity.NOTE,
        facts.HostStopped(stop.signal, stop.meaning, own, has_crashed),
        claims=tuple(claims),
        advice=advice,
        exhibits=_backtrace(stop.frames),
        place=own,
    )


def _running(kernel: RunningKernel) -> Finding:
    finding = Finding(
        "kernel-running", Severity.NOTE, facts.KernelRuns(kernel), kernel=kernel.name, device=kernel.device
    )
    if kernel.name.startswith("nccl"):
        return replace(finding, claims=(likely(facts.NcclKernelWaits()),), advice=(facts.LookAtOtherRanks(),))
    return replace(finding, advice=(facts.SnapIt(),))


def _known_failures(log: Log) -> Iterator[Event]:
    messages = log.of(KnownMessage)
    said_elsewhere = {TRUNCATED, *_LIVE_ONLY}
    if log.of(HostStop):
        said_elsewhere.add("source-stale")
    ids = [entry.record.entry for entry in messages]
    if any(catalogue.entries()[id].fatal and id not in _GENERAL for id in ids):
        said_elsewhere.update(_GENERAL)
    for entry in messages:
        id = entry.record.entry
        if id not in said_elsewhere:
            severity = Severity.ERROR if id == "coredump-path" else None  # in a log, the dump has been lost
            yield Event(catalogue.known(id, seen(Quoted(entry.record.text)), severity=severity), entry.trail)
