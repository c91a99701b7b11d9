"""Tells from a watched job's threads whether it moves, whether a rank slows it, or whether it stands still."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from statistics import median
from typing import NamedTuple

from cudaview.analysis.jobs.host_waits import is_idle, leads, wait_in, wait_of, waits_for_others
from cudaview.catalogue.waits import WaitsFor
from cudaview.model.hosts import HostProcess, Motion, Part, SampledThread, Unread

_THROUGHOUT, _MOSTLY, _HARDLY = 0.75, 0.9, 0.05  # shares of the time
_MUCH_LESS = 0.25  # a slow rank waits for so much less of the time than the rest


class Pace(Enum):
    MOVING = auto()
    IDLE = auto()
    SLOW = auto()
    STILL = auto()


class Watched(NamedTuple):
    """A process, with its working thread."""

    process: HostProcess
    thread: SampledThread
    motion: Motion

    @property
    def stays(self) -> bool:
        return self.motion.same_for >= _THROUGHOUT * self.motion.seconds

    @property
    def sleeps(self) -> bool:
        return self.motion.asleep_for >= _THROUGHOUT * self.motion.seconds

    @property
    def is_frozen(self) -> bool:
        return self.process.is_stopped or (self.stays and self.sleeps and not self.motion.transfers)

    @property
    def is_blocked(self) -> bool:
        """Whether the kernel shows that it has not run. Of one that spins, samples can miss a short absence."""
        return self.is_frozen and self.motion.cpu < _HARDLY

    @property
    def waits(self) -> bool:
        return not self.process.is_stopped and waits_for_others(self.process, self.thread)

    @property
    def has_waited(self) -> bool:
        """Whether it has met other ranks. One whose wait is known to be for none of them has not."""
        is_own_wait = wait_in(self.thread.frames) and not wait_of(self.process, self.thread)
        return self.motion.waiting > 1 - _THROUGHOUT and not is_own_wait

    @property
    def rests(self) -> bool:
        return is_idle(self.thread) and self.motion.idle >= _MOSTLY and not self.process.is_stopped


class Judgement(NamedTuple):
    pace: Pace
    ranks: Sequence[Watched]
    held: Sequence[Watched] = ()  # they waited for others throughout
    suspects: Sequence[Watched] = ()
    worker: Watched | None = None  # that the first suspect waits for
    lost: float = 0.0  # the share of their time that a slow rank costs the rest

    @property
    def seconds(self) -> float:
        """How long it was watched, or for how much of that it stood still."""
        still = [each.motion.same_for for each in self.held or self.suspects or self.ranks if each.stays]
        is_held = self.pace is Pace.STILL or self.held
        return min(still) if still and is_held else min(each.motion.seconds for each in self.ranks)


def judged(processes: Sequence[HostProcess]) -> Judgement | None:
    """Gives None if no rank's stacks were watched."""
    everyone = [Watched(process, thread, thread.motion) for process, thread in leads(processes) if thread.motion]
    if not (ranks := [each for each in everyone if each.process.part is Part.RANK]):
        return None
    held = [each for each in ranks if each.waits and each.stays and not each.process.advanced]
    found = _with_ranks_held(ranks, held, processes) if held else _with_none_held(ranks, everyone)
    return found._replace(worker=_worker_of(found.suspects[0], everyone)) if found.suspects else found


def _with_ranks_held(ranks: list[Watched], held: list[Watched], processes: Sequence[HostProcess]) -> Judgement:
    others = [each for each in ranks if not each.waits and (each.process.is_stopped or not each.has_waited)]
    is_proven = any(each.is_blocked or each.process.advanced is False for each in held)

    def is_stuck(each: Watched) -> bool:  # it may poll, or wait with a time-out
        return each.is_frozen or (is_proven and each.motion.usual >= _MOSTLY and not each.motion.transfers)

    if at_work := [each for each in others if not is_stuck(each)]:
        return Judgement(Pace.SLOW, ranks, held, at_work, lost=1.0)
    has_gone = any(process.unread is Unread.GONE for process in processes)
    if others or has_gone or (len(held) == len(ranks) and (is_proven or all(each.is_frozen for each in held))):
        return Judgement(Pace.STILL, ranks, held, others)
    return _by_shares(ranks)


def _with_none_held(ranks: list[Watched], everyone: list[Watched]) -> Judgement:
    def is_stuck(each: Watched) -> bool:  # with nobody waiting for it, one that computes is at work
        waits_for_worker = each.stays and not is_idle(each.thread) and _is_blocked(_worker_of(each, everyone))
        return each.process.is_stopped or each.is_blocked or waits_for_worker

    busy = [each for each in ranks if not each.rests]
    if any(each.process.advanced for each in ranks) or not all(map(is_stuck, busy)):
        return _by_shares(ranks)
    if busy:
        stands_apart = len(busy) < len(ranks) or any(
            each.process.is_stopped or _worker_of(each, everyone) for each in busy
        )
        return Judgement(Pace.STILL, ranks, suspects=busy if stands_apart else ())
    parents = [each for each in everyone if each.process.part is Part.PARENT and not each.rests and is_stuck(each)]
    return Judgement(Pace.STILL, ranks, suspects=parents) if parents else Judgement(Pace.IDLE, ranks)


def _is_blocked(worker: Watched | None) -> bool:
    return bool(worker and worker.is_blocked)


def _worker_of(rank: Watched, everyone: list[Watched]) -> Watched | None:
    wait = wait_in(rank.thread.frames)
    if not (wait and wait.kind in (WaitsFor.WORKER, WaitsFor.IDLE)):
        return None
    own = (each for each in everyone if each.process.part is Part.WORKER and _is_child(each.process, rank.process))
    return max((each for each in own if not is_idle(each.thread)), key=lambda each: each.motion.same_for, default=None)


def _is_child(child: HostProcess, parent: HostProcess) -> bool:
    return (child.host, child.parent) == (parent.host, parent.pid)


def _by_shares(ranks: list[Watched]) -> Judgement:
    """Looks for a few ranks that wait far less than all the rest."""
    order = sorted(ranks, key=lambda each: each.motion.waiting)
    shares = [each.motion.waiting for each in order]
    count = max(range(1, len(order) // 2 + 1), key=lambda count: shares[count] - shares[count - 1], default=0)
    if not count or shares[count] - shares[count - 1] < _MUCH_LESS or any(each.rests for each in order[:count]):
        return Judgement(Pace.MOVING, ranks)
    return Judgement(Pace.SLOW, ranks, suspects=order[:count], lost=median(shares[count:]) - shares[count - 1])
