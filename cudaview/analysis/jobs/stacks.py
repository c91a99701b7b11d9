"""Shows equal stacks once, and finds a rank that is elsewhere while the others wait in a collective."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cudaview.analysis.jobs import SUBJECT
from cudaview.analysis.jobs.host_waits import is_idle, leads, wait_in
from cudaview.analysis.jobs.rules import Testimony, name_of, who
from cudaview.catalogue.waits import WaitsFor
from cudaview.model.claims import seen
from cudaview.model.facts import hosts as facts
from cudaview.model.facts.hosts import Branch, Who
from cudaview.model.findings import Finding, Severity
from cudaview.model.frames import is_library
from cudaview.model.hosts import Frame, HostProcess, Part, SampledThread, Unread, own_frame
from cudaview.model.program import Place

_MPI_WAIT = re.compile(r"P?MPI_(All\w+|Barrier|Bcast|Reduce\w*|Gatherv?|Scatterv?|Recv|S?[Ss]end\w*|Wait\w*|Finalize)")
# A rank that is in one of these may be waiting for another, through its GPU or the network.
_ON_THE_GPU = re.compile(r"(?i)synchroni[sz]e|libcuda|_local_scalar_dense")
_ON_A_PEER = re.compile(r"(?i)nccl|gloo|c10d|libmpi|distributed/|autograd")
_MOST_CLAIMS = 3


class _Stack(NamedTuple):
    process: HostProcess
    frames: tuple[Frame, ...]  # of its working thread, the innermost first


def _stacks(processes: Iterable[HostProcess]) -> list[_Stack]:
    return [_Stack(process, thread.frames) for process, thread in leads([*processes])]


def _who(stacks: Iterable[_Stack]) -> Who:
    return who(name_of(stack.process) for stack in stacks)


def overview(processes: Sequence[HostProcess]) -> Finding | None:
    stacks = [
        _Stack(process, thread.frames)
        for process, thread in leads(processes)
        if process.part is Part.RANK or not is_idle(thread)
    ]
    if not stacks:
        return None
    paths = [_Stack(stack.process, _path(stack.frames)) for stack in stacks]
    taken = facts.StacksTaken(len(stacks), len({path.frames for path in paths}))
    return Finding("host-stacks", Severity.NOTE, taken, exhibits=(facts.StackTree(_branches(paths)),), subject=SUBJECT)


def _path(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    # From the outermost frame inwards. Under Python, only the native frames below the last Python frame tell much.
    named = [frame for frame in frames if not frame.function.startswith("0x")]
    # MPI polls, so below its entry point equal ranks differ from one moment to the next.
    calls = [level for level, frame in enumerate(named) if _MPI_WAIT.fullmatch(frame.function)]
    named = named[calls[-1] :] if calls else named
    # A forked worker still has the frames of its parent.
    named = named[: next((level for level, frame in enumerate(named) if frame.function.endswith("._launch")), None)]
    innermost_python = next((level for level, frame in enumerate(named) if not frame.native), len(named))
    return tuple(reversed([frame for level, frame in enumerate(named) if level < innermost_python or not frame.native]))


def _branches(paths: Sequence[_Stack]) -> tuple[Branch, ...]:
    # The fewest ranks come first, since they are the odd ones.
    by_first = defaultdict(list)
    for path in paths:
        by_first[path.frames[:1]].append(path)
    branches = []
    for same in sorted(by_first.values(), key=len):
        shared = 0
        for level in zip(*(path.frames for path in same), strict=False):
            if level.count(level[0]) < len(level):
                break
            shared += 1
        rest = [_Stack(path.process, path.frames[shared:]) for path in same]
        if any(path.frames for path in rest):
            branches.append(Branch(_who(same), same[0].frames[:shared], _branches(rest)))
        else:
            moving = _who(path for path in same if path.process.moved)
            branches.append(Branch(_who(same), same[0].frames, moving=moving))
    return tuple(branches)


def places(threads: Iterable[tuple[HostProcess, SampledThread]]) -> list[facts.IsAt]:
    """Where some processes are, with those at one line together."""
    alike = defaultdict(list)
    for process, thread in threads:
        path = _path(thread.frames) or thread.frames
        own, name = own_line(thread.frames) or path[-1], "" if thread is process.main_thread else thread.name
        alike[own, None if own == path[-1] else path[-1], None if thread.motion else process.moved, name].append(
            process
        )
    return [facts.IsAt(who(map(name_of, same)), *place) for place, same in alike.items()][:_MOST_CLAIMS]


def _collective_call(frames: tuple[Frame, ...]) -> str:
    wait = wait_in(frames)
    return wait.name if wait and wait.kind is WaitsFor.PEERS else ""


def _innermost_outside_users_code(frames: Sequence[Frame]) -> str:
    outside = [frame for frame in _path(frames) if frame.native or "-packages/" in frame.file]
    return " ".join(f"{frame.function} {frame.file}" for frame in outside[-12:])


def _waits_for_nobody(stack: _Stack) -> bool:
    # Without native frames, or a look at its GPU, any line may be waiting for a collective on the GPU.
    inside = _innermost_outside_users_code(stack.frames)
    if _collective_call(stack.frames) or stack.process.collective or _ON_A_PEER.search(inside):
        return False
    has_native = any(frame.native for frame in stack.frames)
    return stack.process.collective == "" or (has_native and not _ON_THE_GPU.search(inside))


def waits_for_gpu(process: HostProcess) -> bool:
    """Whether a thread of its own is in a call that waits for the GPU. The driver's threads are always in libcuda."""
    own = (thread.frames for thread in process.threads if any(not frame.native for frame in thread.frames))
    return any(_ON_THE_GPU.search(_innermost_outside_users_code(frames)) for frames in own)


def may_wait_for_gpu(process: HostProcess) -> bool:
    """Whether a process may be waiting for its GPU. Without native frames, any line may be such a call."""
    has_native = any(frame.native for thread in process.threads for frame in thread.frames)
    return process.unread is not Unread.GONE and (not has_native or waits_for_gpu(process))


def has_moved(before: HostProcess, now: HostProcess) -> bool | None:
    """Whether its main thread is on another line. Inside a library, a thread that only waits moves too."""

    def position(process: HostProcess) -> list[object]:
        frames = process.main_thread.frames if process.main_thread else ()
        lines = [frame for frame in frames if not frame.native] or [*filter(_is_users, _path(frames))]
        return [*lines, _collective_call(frames)] if frames else []

    return position(before) != position(now) if position(before) and position(now) else None


def _is_users(frame: Frame) -> bool:
    return bool(frame.line) and not is_library(frame.file)


def with_native(process: HostProcess, samples: Sequence[Sequence[Place]]) -> HostProcess:
    """Gives a process that has no stack yet its main thread's, as cuda-gdb saw that at one stop or two."""
    if process.threads or not samples:
        return process

    def at(places: Sequence[Place]) -> HostProcess:
        frames = (Frame(at.function or f"{at.pc or 0:#x}", at.file or at.library, at.line or 0, True) for at in places)
        return replace(process, threads=(SampledThread(process.pid, tuple(frames)),), unread=None)

    moved = has_moved(at(samples[0]), at(samples[-1])) if len(samples) > 1 else None
    return replace(at(samples[-1]), moved=moved)


def testimony(processes: Sequence[HostProcess]) -> Testimony:
    """Tells which ranks are in a collective's call. Stacks do not say who is in which group, so it is only likely."""
    stacks, calls = _stacks(process for process in processes if process.rank is not None), defaultdict(list)
    for stack in stacks:
        if (call := _collective_call(stack.frames)) and not stack.process.moved:
            calls[call, own_line(stack.frames)].append(name_of(stack.process))
    elsewhere = [stack.process for stack in stacks if _waits_for_nobody(stack)]
    found = Testimony(
        {name for names in calls.values() for name in names},
        set(map(name_of, elsewhere)),
        claims=[seen(facts.InCollectiveCall(who(names), *call)) for call, names in calls.items()][:_MOST_CLAIMS],
    )
    return found._replace(doubt=None) if any(process.moved is False for process in elsewhere) else found


def own_line(frames: Sequence[Frame]) -> Frame | None:
    return own_frame(frames) or next(filter(_is_users, reversed(_path(frames))), None)


def unread(processes: Iterable[HostProcess]) -> Iterator[Finding]:
    by_reason: defaultdict[Unread, list[HostProcess]] = defaultdict(list)
    for process in processes:
        if process.unread:
            by_reason[process.unread].append(process)
    for why, same in by_reason.items():
        what, advice = facts.Unreadable(who(map(name_of, same)), why), (facts.MakeReadable(why),)
        yield Finding(f"rank-{why.value}", Severity.WARNING, what, advice=advice, subject=SUBJECT, ranks=what.who.ranks)
