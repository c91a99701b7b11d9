"""Tells from a stack what a thread waits for, and which thread of each process does its work."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from cudaview.catalogue.waits import WaitRow, WaitsFor, wait_rows
from cudaview.model.hosts import Frame, HostProcess, Part, SampledThread, own_frame

FOR_OTHERS = (WaitsFor.PEERS, WaitsFor.GPU, WaitsFor.BACKWARD)
_NEAR = 2  # frames. An event loop is idle only if it runs nothing


class HostWait(NamedTuple):
    kind: WaitsFor
    name: str


@lru_cache(4096)
def wait_in(frames: tuple[Frame, ...]) -> HostWait | None:
    """Looks no further out than the user's last line, since frameworks call back into the user's code."""
    own = own_frame(frames)
    inner = frames[: frames.index(own) + 1] if own else frames
    python = [frame for frame in inner if not frame.native]
    # Native code that has called Python is not where the thread is.
    native = inner[: inner.index(python[0])] if python else inner
    candidates = {"python": python, "native": native, "line": python[:1]}
    for row in wait_rows():
        near = python[:_NEAR] if row.kind is WaitsFor.IDLE else candidates[row.source]
        if name := next(filter(None, (_name(row, frame) for frame in reversed(near))), ""):
            return HostWait(row.kind, row.name or name)
    return None


def _name(row: WaitRow, frame: Frame) -> str:
    function = frame.function if frame.native else frame.function.rpartition(".")[2]
    if row.source == "line":
        return match[1] if (match := row.pattern.search(frame.calls)) else ""
    texts = (function, frame.file) if frame.native else (f"{frame.file}:{function}",)
    return function.replace("PMPI_", "MPI_") if any(map(row.pattern.search, texts)) else ""


def wait_of(process: HostProcess, thread: SampledThread) -> HostWait | None:
    """Leaves out a wait that other evidence shows to be for no other rank."""
    wait = wait_in(thread.frames)
    if not wait or wait.kind not in (WaitsFor.GPU, WaitsFor.BACKWARD):
        return wait
    groups = process.record.groups if process.record else ()
    has_finished_all = groups and all(call.finished for group in groups for call in group.operations)
    return None if has_finished_all or (wait.kind is WaitsFor.GPU and process.collective == "") else wait


def waits_for_others(process: HostProcess, thread: SampledThread) -> bool:
    wait = wait_of(process, thread)
    return bool(wait and wait.kind in FOR_OTHERS)


def is_idle(thread: SampledThread) -> bool:
    wait = wait_in(thread.frames)
    return bool(wait and wait.kind is WaitsFor.IDLE)


def leads(processes: Sequence[HostProcess]) -> list[tuple[HostProcess, SampledThread]]:
    """Pairs each process with its working thread: the one that meets other ranks, in this process or in its peers."""
    meeting = {
        "" if thread is process.main_thread else thread.name
        for process in processes
        for thread in process.threads
        if waits_for_others(process, thread) or (thread.motion and thread.motion.waiting)
    }
    found = ((process, _lead(process, set() if "" in meeting else meeting)) for process in processes)
    return [(process, thread) for process, thread in found if thread and thread.frames]


def _lead(process: HostProcess, meeting: set[str]) -> SampledThread | None:
    main = process.main_thread
    if named := [thread for thread in process.threads if thread.name in meeting]:
        return max(named, key=lambda thread: waits_for_others(process, thread))
    if main and not is_idle(main):
        return main
    # A library's timer or monitor is never the one.
    at_work = [thread for thread in process.threads if not is_idle(thread) and _is_users(own_frame(thread.frames))]
    return at_work[0] if len(at_work) == 1 and process.part is Part.RANK else main


def _is_users(frame: Frame | None) -> bool:
    return bool(frame and "-packages/" not in frame.file)
