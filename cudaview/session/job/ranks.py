"""The ranks of one job, each in a session of its own, under one control."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Protocol

from async_timeout import timeout

from cudaview.errors import CommandError
from cudaview.model.findings import Finding
from cudaview.model.program import Place
from cudaview.model.python_frames import users_frame
from cudaview.model.ranks import JobNow, RankNow, RankState
from cudaview.model.snapshot import Phase, Snapshot, View
from cudaview.model.stops import Reason, Stop
from cudaview.session.job import mirror
from cudaview.session.job.comparing import Comparison
from cudaview.session.session import Motion, Session
from cudaview.text import numbered

GRACE = 5.0  # seconds for the other ranks to stop by themselves, once one has


class Origin(Protocol):
    """Where the sessions come from: a launcher, or processes that are attached to."""

    on_change: Callable[[], None]

    @property
    def sessions(self) -> Mapping[int, Session]: ...

    @property
    def findings(self) -> Sequence[Finding]: ...

    async def open(self) -> None: ...

    async def again(self) -> None: ...

    async def let_end(self, rank: int, stop: Stop) -> None: ...

    async def ended(self) -> None: ...

    async def close(self) -> None: ...


class Ranks:
    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self.moves_all = True
        self.focus = 0
        self.listeners: list[Callable[[], None]] = []  # called after any rank's change
        self._comparison = Comparison()
        self._seen: dict[int, Stop | None] = {}  # each rank's last stop that has been acted on
        self._failed_ends: dict[int, Stop] = {}  # which the launcher is not told of until the job goes on
        self._has_crash = False
        self._changed = asyncio.Event()
        self._tasks: set[asyncio.Future[None]] = set()

    @property
    def sessions(self) -> Mapping[int, Session]:
        return self._origin.sessions

    @property
    def session(self) -> Session:
        """That of the rank in focus."""
        return self.sessions[self.focus]

    async def open(self) -> None:
        """The sessions exist afterwards, and the caller starts each."""
        await self._origin.open()
        self.focus, self._origin.on_change = min(self.sessions), self._announce
        for rank, session in self.sessions.items():
            await session.show({View.SOURCE})
            session.listen(lambda snapshot, rank=rank: self._on_snapshot(rank))  # type: ignore[misc]

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self._origin.close()

    # How things stand

    def now(self) -> JobNow:
        ranks = tuple(_rank_now(rank, session) for rank, session in self.sessions.items())
        together = self._comparison.current(self.sessions)
        return JobNow(
            ranks, self.focus, self.moves_all, (*together.findings, *self._origin.findings), tuple(together.groups)
        )

    def _in(self, *phases: Phase) -> dict[int, Session]:
        return {rank: session for rank, session in self.sessions.items() if session.latest.phase in phases}

    @property
    def crashed(self) -> list[int]:
        return [rank for rank, session in self.sessions.items() if session.latest.has_crashed]

    @property
    def any_runs(self) -> bool:
        return bool(self._in(Phase.RUNNING))

    @property
    def any_lives(self) -> bool:
        return bool(self._in(Phase.RUNNING, Phase.STOPPED))

    def _announce(self) -> None:
        self._changed.set()
        for listener in list(self.listeners):
            listener()

    def _on_snapshot(self, rank: int) -> None:
        latest = self.sessions[rank].latest
        if latest.stop and latest.stop is not self._seen.get(rank):
            self._seen[rank] = stop = latest.stop
            if stop.ended and stop.exit_code == 0:
                self._spawn(self._origin.let_end(rank, stop))
            elif stop.ended or latest.has_crashed:
                self._hold_the_others(rank, stop)
        elif latest.phase is Phase.RUNNING and self._has_crash:  # it was resumed with the one that has crashed since
            self._spawn(_interrupt_once(self.sessions[rank]))
        self._announce()

    def _hold_the_others(self, rank: int, stop: Stop) -> None:
        """A launcher or a watchdog would end them."""
        if stop.ended and not self.any_lives:
            self._spawn(self._origin.let_end(rank, stop))
        elif stop.ended:
            self._failed_ends[rank] = stop
        if not self._has_crash:
            self._has_crash, self.focus = True, rank
        self._spawn(self._each(self._in(Phase.RUNNING), _interrupt_once))

    def _spawn(self, work: Awaitable[None]) -> None:
        async def run() -> None:
            with contextlib.suppress(CommandError):  # a rank that is lost shows as such
                await work

        self._tasks.add(task := asyncio.ensure_future(run()))
        task.add_done_callback(self._tasks.discard)

    # Control

    def choose(self, rank: int) -> None:
        if rank not in self.sessions:
            raise CommandError(f"Rank {rank} is not being debugged. There is {numbered('rank', self.sessions)}.")
        self.focus = rank
        self._announce()

    def set_scope(self, moves_all: bool) -> None:
        self.moves_all = moves_all
        self._announce()

    def _in_scope(self, *phases: Phase) -> dict[int, Session]:
        return {rank: session for rank, session in self._in(*phases).items() if self.moves_all or rank == self.focus}

    async def _each(self, sessions: Mapping[int, Session], work: Callable[[Session], Awaitable[object]]) -> None:
        """One rank's refusal does not keep the others from it."""
        outcomes = await asyncio.gather(*map(work, sessions.values()), return_exceptions=True)
        failures = {rank: out for rank, out in zip(sessions, outcomes, strict=True) if isinstance(out, BaseException)}
        for failure in failures.values():
            if not isinstance(failure, CommandError):
                raise failure
        if failures:
            raise CommandError(f"{numbered('rank', failures).capitalize()}: {next(iter(failures.values()))}")

    @property
    def has_started(self) -> bool:
        return any(session.latest.stop or session.latest.phase is not Phase.IDLE for session in self.sessions.values())

    async def resume(self, motion: Motion, location: str = "") -> None:
        """A rank that has crashed moves only if it has the focus. One that has yet to start does so at `continue`."""
        await asyncio.gather(*(session.loaded() for session in self._in(Phase.LOADING).values()))
        waiting = {rank: session for rank, session in self._in_scope(Phase.IDLE).items() if not session.latest.stop}
        if motion is Motion.RUN and not waiting:
            await self.restart()
            waiting = self._in_scope(Phase.IDLE)
        spared = set(self.crashed) - {self.focus}
        stopped = {rank: session for rank, session in self._in_scope(Phase.STOPPED).items() if rank not in spared}
        starting = waiting if motion in (Motion.RUN, Motion.CONTINUE) else {}
        moving = {} if motion is Motion.RUN else stopped
        if not (starting or moving):
            await self.session.resume(motion, location)  # which says why not
        self._has_crash = False
        for rank in list(self._failed_ends) if motion is Motion.CONTINUE and self.moves_all else ():
            self._spawn(self._origin.let_end(rank, self._failed_ends.pop(rank)))
        await asyncio.gather(
            self._each(starting, lambda session: session.resume(Motion.RUN)),
            self._each(moving, lambda session: session.resume(motion, location)),
        )

    async def interrupt(self) -> None:
        await self._each(self._in_scope(Phase.RUNNING) or self._in(Phase.RUNNING), Session.interrupt)

    async def restart(self) -> None:
        self._has_crash, self._failed_ends = False, {}
        await self._origin.again()
        await asyncio.gather(*(session.loaded() for session in self.sessions.values()))
        if self.focus not in self.sessions:
            self.focus = min(self.sessions)

    async def next_stop(self) -> Stop:
        """Waits until no rank runs. Those that wait for one that has stopped are interrupted."""
        moving = self._in(Phase.RUNNING)
        while self.any_runs and not any(session.latest.phase is Phase.STOPPED for session in moving.values()):
            await self._next_change()
        with contextlib.suppress(asyncio.TimeoutError):
            async with timeout(GRACE):
                await self._until_none_runs()
        await self._each(self._in(Phase.RUNNING), _interrupt_once)
        await self._until_none_runs()
        stopped = self._in(Phase.STOPPED)
        telling = [rank for rank, session in stopped.items() if not _was_interrupted(session.latest)] or [*stopped]
        if telling and self.focus not in telling and not self._has_crash:
            self.choose(telling[0])
        if not (stopped or self._failed_ends or self._in(Phase.FAILED)) and self.moves_all:
            await self._origin.ended()
        return await self.session.next_stop()

    async def _next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    async def _until_none_runs(self) -> None:
        while self.any_runs:
            await self._next_change()

    @contextlib.asynccontextmanager
    async def mirroring(self) -> AsyncIterator[None]:
        """Whatever the block sets or clears in the rank in focus is then done in the others. Watches always are."""
        session = self.session
        before = mirror.Settings.of(session)
        yield
        after = mirror.Settings.of(session)
        if after != before:
            others = self._in(Phase.IDLE, Phase.RUNNING, Phase.STOPPED)
            others = {rank: other for rank, other in others.items() if other is not session and not other.is_over}
            await self._each(others, lambda other: mirror.follow(other, before, after, self.moves_all))

    # Comparing

    async def compare(self) -> None:
        """Finds what the ranks say together, if none of them runs."""
        if not self.any_runs:
            await self._comparison.make(self.sessions)
            self._announce()


async def _interrupt_once(session: Session) -> None:
    if not session.interrupts:
        await session.interrupt()


def _was_interrupted(snapshot: Snapshot) -> bool:
    return bool(snapshot.stop and snapshot.stop.reason is Reason.INTERRUPT)


def _state(latest: Snapshot) -> RankState:
    if latest.phase is Phase.IDLE and latest.stop:
        return RankState.EXITED if latest.stop.exit_code == 0 else RankState.CRASHED
    return RankState.CRASHED if latest.has_crashed else _STATES[latest.phase]


_STATES = {
    Phase.LOADING: RankState.LOADING,
    Phase.IDLE: RankState.READY,
    Phase.RUNNING: RankState.RUNNING,
    Phase.STOPPED: RankState.STOPPED,
    Phase.FAILED: RankState.LOST,
}


def _rank_now(rank: int, session: Session) -> RankNow:
    latest, shown = session.latest, session.snapshot
    if latest.phase is not Phase.STOPPED or not latest.stop:
        return RankNow(rank, _state(latest))
    is_current = shown.stop is not None and shown.phase is Phase.STOPPED
    value = shown.watches[-1] if is_current and shown.watches else None
    place = _users_place(shown) if is_current else None
    return RankNow(
        rank, _state(latest), latest.focus.device if latest.focus else None, place or latest.stop.place, value
    )


def _users_place(snapshot: Snapshot) -> Place | None:
    in_python = None if snapshot.focus else users_frame(snapshot.python_frames[::-1])
    return in_python or snapshot.place
