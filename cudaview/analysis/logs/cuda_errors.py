"""Findings from the errors that programs report. A job prints one error many times, and that is one finding."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

from cudaview.analysis.logs.events import Event, EventRole, error_class
from cudaview.analysis.logs.memory import memory_claims, why_short
from cudaview.analysis.logs.setup import shown
from cudaview.analysis.logs.stacks import where_raised
from cudaview.catalogue.cuda_errors import ErrorClass
from cudaview.model.claims import Advice, Claim, derived, likely, seen
from cudaview.model.facts import cuda_errors as facts
from cudaview.model.facts.logs import MoreFollowed
from cudaview.model.facts.out_of_memory import FreeSomeMemory, RanOutOfMemory, Shortage, WhyShort
from cudaview.model.findings import Finding, Severity
from cudaview.model.logs import Entry, Log, combined
from cudaview.model.logs.programs import BuiltFor, MemoryFigures, ReportedError, Shown, UnsupportedGpu
from cudaview.model.outcomes import Action
from cudaview.model.program import Place
from cudaview.model.python_frames import users_frame

OUT_OF_MEMORY = "cudaErrorMemoryAllocation"
_NO_IMAGE = "cudaErrorNoKernelImageForDevice"
_IDS = {OUT_OF_MEMORY: "out-of-memory", "cudaErrorLaunchOutOfResources": "launch-out-of-resources"}
_ACTIONS: dict[ErrorClass | None, Action] = {
    ErrorClass.HARDWARE: Action.EXCLUDE_NODE,
    ErrorClass.BUILD: Action.FIX_SETUP,
}
_STICKY = (ErrorClass.FAULT, ErrorClass.HARDWARE)
_ROLES = {
    "ncclRemoteError": EventRole.WAITING,
    "ncclTimeout": EventRole.WAITING,
    "cudaErrorCudartUnloading": EventRole.TEARDOWN,
}
# The checks inside a framework are the same for every caller, so their lines say nothing.
_INSIDE_A_FRAMEWORK = re.compile(
    r"\b(?:c10|c10d|aten|ATen|THC|xla|tensorflow|stream_executor)[/\\]|torch[/\\]csrc|inline_container|alloc_cpu|gloo/|ProcessGroupNCCL|NCCLUtils"
    r"|CUDA(?:GuardImpl|Event|CachingAllocator|Exception|Stream|Functions)\b|\b(?:cuda|gpu|pjrt)_\w{1,30}\.cc$"
)
_REFUSED_TO_NCCL = ("cudaErrorInitializationError", "cudaErrorPeerAccessUnsupported", "cudaErrorOperatingSystem")
_MOST_PLACES = 4


def events(log: Log) -> Iterator[Event]:
    entries = sorted(log.of(ReportedError), key=lambda entry: entry.trail.start)
    # `CUDA error`, with no more to it, is how ggml closes a report that it has already given.
    entries = [entry for entry in entries if entry.record.error or entry.record.said] or entries
    same: defaultdict[Hashable, list[Entry[ReportedError]]] = defaultdict(list)
    for entry in entries:
        same[_identity(entry.record, entries)].append(entry)
    gpu = _gpu_not_in_build(log)
    yield from (_event(reports, gpu, log) for reports in same.values())
    if gpu and not any(entry.record.error == _NO_IMAGE for entry in entries):
        finding = Finding("gpu-not-in-build", Severity.WARNING, gpu, advice=(facts.ActOnError(_NO_IMAGE),))
        yield Event(finding, log.of(UnsupportedGpu)[0].trail, is_counted=False)


def _identity(report: ReportedError, entries: list[Entry[ReportedError]]) -> Hashable:
    """A bad argument belongs to its call. Every other error is one event, wherever it is reported."""
    if not report.error:
        return report.said
    if error_class(report.error) is not ErrorClass.CALL:
        return report.error
    places = (_surfaced_at(entry.record) for entry in entries if entry.record.error == report.error)
    place = _surfaced_at(report) or next(filter(None, places), None)
    return report.error, place


def _gpu_not_in_build(log: Log) -> facts.GpuNotInBuild | None:
    gpus, builds = log.of(UnsupportedGpu), log.of(BuiltFor)
    if not gpus:
        return None
    return facts.GpuNotInBuild(gpus[0].record.architecture, builds[0].record.architectures if builds else ())


def own_native_place(place: Place | None) -> Place | None:
    return place if place and place.line and not _INSIDE_A_FRAMEWORK.search(place.file) else None


def _surfaced_at(report: ReportedError) -> Place | None:
    return users_frame(report.traceback.frames) or own_native_place(report.place)


def _most_telling(reports: list[Entry[ReportedError]]) -> ReportedError:
    """Picks the first report that ended something, and of those the first that says how much or where."""

    def lacks(report: ReportedError) -> tuple[bool, ...]:
        has_figures = bool(report.memory and report.memory.asked)
        return report.is_warning, report.traceback.is_ignored, not has_figures, not _surfaced_at(report)

    return min((entry.record for entry in reports), key=lacks)


def _event(reports: list[Entry[ReportedError]], gpu: facts.GpuNotInBuild | None, log: Log) -> Event:
    report = _most_telling(reports)
    kind = error_class(report.error)
    is_sticky = kind in _STICKY
    is_warning = report.is_warning and not is_sticky
    device = report.device
    if device is None:
        device = next((entry.record.device for entry in reports if entry.record.device is not None), None)

    finding = _out_of_memory(report, device, log) if report.error == OUT_OF_MEMORY else _error(report, device)
    claims = [*finding.claims]
    if gpu and report.error == _NO_IMAGE:
        claims.append(seen(facts.NoKernelsForGpu(gpu)))
    claims += [*_where(report, is_late=kind is ErrorClass.FAULT), *_elsewhere(report, reports, is_sticky)]
    if is_warning:
        claims.append(seen(facts.OnlyAWarning()))
    surfaced_at = _surfaced_at(report)
    finding = replace(
        finding,
        severity=Severity.WARNING if is_warning else Severity.ERROR,
        claims=tuple(claims),
        subject=f"{report.error} {surfaced_at}"
        if kind is ErrorClass.CALL and surfaced_at
        else report.error or report.said[:60],
        device=device,
        error=report.error,
        action=None if is_warning else _ACTIONS.get(kind),
        surfaced_at=surfaced_at,
    )
    role = _ROLES.get(report.error, EventRole.ERROR)
    if report.traceback.is_ignored and not is_sticky:
        role = EventRole.TEARDOWN
    trail = combined(entry.trail for entry in reports)
    is_in_nccl = any(entry.record.is_in_nccl for entry in reports)
    event = Event(finding, trail, role, ends_process=not is_warning, is_in_nccl=is_in_nccl, is_counted=False)
    event.is_uncaught = report.traceback.is_from_the_top
    event.lacks_cause = report.error.startswith("nccl")  # its reason is in a warning, which may be another library's
    return event


def _error(report: ReportedError, device: int | None) -> Finding:
    claims = [derived(facts.WhatErrorMeans(report.error))]
    advice: Advice = facts.ActOnError(report.error, report.call, in_python=bool(report.traceback.frames))
    if report.is_in_nccl and (error_class(report.error) is ErrorClass.CALL or report.error in _REFUSED_TO_NCCL):
        claims, advice = [likely(facts.NcclCouldNotSetUp())], facts.SwitchOffTransports()
    if device is not None:
        claims.append(seen(facts.OnDevice(device)))
    return Finding(
        "nccl-error" if report.error.startswith("nccl") else _IDS.get(report.error, "cuda-error"),
        Severity.ERROR,
        facts.ErrorReported(report.error, report.said, report.call or ("NCCL" if report.is_in_nccl else "")),
        claims=tuple(claims),
        advice=(advice,),
    )


def _out_of_memory(report: ReportedError, device: int | None, log: Log) -> Finding:
    allocator = "NCCL" if report.is_in_nccl else ""
    if report.place and "ggml" in report.place.file:
        allocator = "ggml"
    figures = report.memory or MemoryFigures(allocator)
    claims, shortage = memory_claims(figures), why_short(figures).shortage
    if figures.allocator == "ggml" and shown(log, Shown.COMPUTE_BUFFER):
        claims, shortage = [seen(WhyShort(Shortage.COMPUTE_BUFFER))], Shortage.COMPUTE_BUFFER
    return Finding(
        _IDS[OUT_OF_MEMORY],
        Severity.ERROR,
        RanOutOfMemory(figures, device, report.call or ("NCCL" if report.is_in_nccl else "")),
        claims=tuple(claims),
        advice=(FreeSomeMemory(shortage, figures.allocator),),
    )


def _where(report: ReportedError, is_late: bool) -> list[Claim]:
    claims, check = where_raised(report.traceback, is_late), own_native_place(report.place)
    if check and users_frame(report.traceback.frames):
        claims.append(seen(facts.CheckedAt(check)))
    elif check:
        claims.insert(0, seen(facts.Surfaced(check, None, is_late)))
    if report.launching:
        claims.append(seen(facts.WasLaunching(report.launching, is_late)))
    return claims


def _elsewhere(first: ReportedError, reports: list[Entry[ReportedError]], is_sticky: bool) -> list[Claim]:
    """Lists the other calls and places that reported the same error."""
    trails = defaultdict(list)
    for entry in reports:
        report = entry.record
        place = _surfaced_at(report)
        if place is None and report.traceback.is_ignored and report.traceback.frames:
            place = report.traceback.frames[-1]
        if place != _surfaced_at(first) and (place or report.call not in ("", first.call)):
            trails[report.call, place].append(entry.trail)
    others = [facts.AlsoReported(call, place, combined(of).ranks, is_sticky) for (call, place), of in trails.items()]
    claims = [likely(other) if is_sticky else seen(other) for other in others[:_MOST_PLACES]]
    if len(others) > _MOST_PLACES:
        claims.append(seen(MoreFollowed(len(others) - _MOST_PLACES)))
    return claims
