"""Tells a CUDA call that has really failed from a probe, and finds the user's line for it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cudaview.catalogue.cuda_errors import ErrorClass, error_numbered
from cudaview.model.claims import derived, seen
from cudaview.model.facts import cuda_errors as facts
from cudaview.model.findings import Finding, Severity
from cudaview.model.frames import is_library, own_frame
from cudaview.model.gpu import Dim3
from cudaview.model.program import Place
from cudaview.model.stops import FailedCall

# Failing is one of the answers of these, or they only repeat an earlier error.
_QUESTIONS = re.compile(
    r"cu(da)?(PointerGetAttribute|(Get|PeekAt)LastError|(Stream|Event)Query|GetProcAddress|GetDriverEntryPoint"
    r"|(Device|Ctx)(En|Dis)ablePeerAccess|CtxGet|MemGetAddressRange|MemRetainAllocationHandle|HostGetFlags)"
)
_WORK = re.compile(r"Launch|Memcpy|Memset")  # no library tries one of these to see whether it fails
_RUNTIME_CALL = re.compile(r"_*cuda[A-Z]\w*")
_LIMITS = {"threads": 1024, "blockDim.z": 64, "gridDim.x": (1 << 31) - 1, "gridDim.y": 65535, "gridDim.z": 65535}
_AT_EXIT = 4  # cudaErrorCudartUnloading


def callers_level(frames: Sequence[Place]) -> int | None:
    """The innermost frame of the user's own. For a launch that is above the two stubs that nvcc writes."""
    stubs = [level for level, frame in enumerate(frames) if "__device_stub_" in frame.function]
    start = stubs[-1] + 2 if stubs else 0
    own = (level for level, frame in enumerate(frames) if level >= start and frame.line and not is_library(frame.file))
    return next((level for level in own if not _is_cuda(frames[level])), None)


def _is_cuda(frame: Place) -> bool:
    return bool(re.search(r"/libcuda(rt)?\.so", frame.library) or _RUNTIME_CALL.fullmatch(frame.function))


def is_probe(call: FailedCall, frames: Sequence[Place]) -> bool:
    """Whether the failure is one that its caller expects, or one that the runtime is about to report again."""
    if _QUESTIONS.match(call.name) or call.number == _AT_EXIT:
        return True
    if not _RUNTIME_CALL.fullmatch(call.name) and any(_RUNTIME_CALL.fullmatch(frame.function) for frame in frames):
        return True
    caller = next((frame for frame in frames if frame.function and not _is_cuda(frame)), Place())
    is_in_library = bool(re.search(r"/lib(nccl|cu[a-z]+|torch|c10|nv|mpi|uc[a-z])[^/]*$", caller.library))
    return is_in_library and not _WORK.search(call.name)


def past_limit(grid: Dim3, block: Dim3) -> facts.LaunchPastLimit | None:
    """Finds the size of a launch that no GPU takes."""
    sizes = {"threads": block.x * block.y * block.z}
    sizes |= {
        f"{name}.{axis}": size
        for name, shape in (("gridDim", grid), ("blockDim", block))
        for axis, size in zip("xyz", shape, strict=True)
    }
    for name, size in sizes.items():
        if size > _LIMITS.get(name, size) or (not size and name != "threads"):
            return facts.LaunchPastLimit(grid, block, name, size, _LIMITS[name] if size else 1)
    return None


def host_touched_device(address: int, frames: Sequence[Place]) -> Finding:
    place = frames[own_frame(frames)] if frames else Place()
    touched = facts.HostTouchedDevice(address, place)
    return Finding("host-uses-device-pointer", Severity.ERROR, touched, advice=(facts.CopyToHost(),), place=place)


def failed_call_finding(
    call: FailedCall, frames: Sequence[Place], too_large: facts.LaunchPastLimit | None = None
) -> Finding:
    """Describes a failed CUDA call. It is only a warning, since the program may deal with it."""
    error, level = error_numbered(call.number), callers_level(frames)
    name, place = error.name if error else "", None if level is None else frames[level]
    is_late = bool(error and error.kind in (ErrorClass.FAULT, ErrorClass.HARDWARE))
    claims = [seen(too_large) if too_large else derived(facts.WhatErrorMeans(name))]
    if place and is_late:
        claims.append(seen(facts.Surfaced(place, None, is_late)))
    guilty = place if place and not is_late else Place()
    is_own_doing = bool(error and error.kind is ErrorClass.LAUNCH and place)  # its advice is how to find the line
    return Finding(
        "cuda-call-failed",
        Severity.WARNING,
        facts.CallFailed(call.name, call.number, guilty),
        claims=tuple(claims),
        advice=(facts.StopAtFailedCalls(),)
        if is_own_doing
        else (facts.ActOnError(name, call.name), facts.StopAtFailedCalls()),
        subject=f"{call.name} {call.number}",
        place=guilty,
        error=name,
        surfaced_at=place,
    )
