"""Every target is a job of one or more ranks, each in a session of its own. The screen and recipes drive it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import replace

from async_timeout import timeout

from cudaview.errors import CommandError
from cudaview.model.facts.common import LaunchRanks
from cudaview.model.findings import Finding, errors, worst_first
from cudaview.model.program import Place
from cudaview.model.python_frames import users_frame
from cudaview.model.ranks import JobNow, RankNow, RankState
from cudaview.model.snapshot import Phase, Snapshot, View
from cudaview.model.stops import Reason, Stop
from cudaview.model.target import Attach, Program
from cudaview.session.job import losses, mirror
from cudaview.session.job.findings import Findings
from cudaview.session.job.losses import Loss
from cudaview.session.job.origins import JobOrigin
from cudaview.session.job.rewinding import Rewinding
from cudaview.session.session import Motion, Session
from cudaview.text import numbered

GRACE = 5.0  # seconds for the other ranks to stop by themselves, once one has


class Job:
    def __init__(self, origin: JobOrigin) -> None:
        self._origin, self.has_ranks = origin, origin.has_ranks
        self.moves_all = True
        self.focus = 0
        self.listeners: list[Callable[[], None]] = []  # called after any rank's change
        self.accepts: Callable[[Loss], Awaitable[bool]] = losses.refuse  # a face that can ask the user sets it
        self._findings = Findings(origin.sessions, self.has_ranks, self.announce)
        self._seen: dict[int, Stop | None] = {}  # each rank's last stop that has been acted on
        self._failed_ends: dict[int, Stop] = {}  # which the launcher is not told of until the job goes on
        self._has_crash = False
        self.rewinding = Rewinding(self)
        self._changed = asyncio.Event()
        self._tasks: set[asyncio.Future[None]] = set()

    @property
    def sessions(self) -> Mapping[int, Session]:
        return self._origin.sessions

    @property
    def session(self) -> Session:
        """That of the rank in focus, or the rewind of one of its blocks."""
        return self.rewinding.session or self.sessions[self.focus]

    async def open(self) -> None:
        """Makes the sessions, which the caller then starts."""
        await self._origin.open()
        self.focus, self._origin.on_change = min(self.sessions), self.announce
        for rank, session in self.sessions.items():
            if self.has_ranks:
                await session.show({View.SOURCE})
            session.listen(lambda snapshot, rank=rank: self._on_snapshot(rank))  # type: ignore[misc]

    async def loaded(self) -> Snapshot:
        """Waits until every rank has its target, and a fault that it has already is diagnosed."""
        await asyncio.gather(*(session.loaded() for session in self.sessions.values()))
        if self.session.latest.fault and not self.session.latest.failure:
            await self.session.diagnose()
        return self.session.snapshot

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.rewinding.leave()
        await self._origin.close()

    # How things stand

    @property
    def snapshot(self) -> Snapshot:
        """That of the rank in focus. What is found of the whole job comes before its findings, but for its errors."""
        own = self.session.snapshot
        if not self.has_ranks or own.rewind:
            return own
        ranks = tuple(_rank_now(rank, session) for rank, session in self.sessions.items())
        job = JobNow(ranks, self.focus, self.moves_all, self._findings.of_all_ranks.groups)
        keys, failures = {finding.key for finding in own.findings}, errors(own.findings)
        others = (finding for finding in self._of_all_ranks if finding.key not in keys)
        rest = (finding for finding in own.findings if finding not in failures)
        return replace(own, job=job, findings=worst_first([*failures, *others, *rest]))

    @property
    def _of_all_ranks(self) -> list[Finding]:
        return [*self._findings.of_all_ranks.findings, *self._origin.findings]

    @property
    def conclusions(self) -> list[Finding]:
        """The findings that are about the latest stop."""
        keys, own = {finding.key for finding in self._of_all_ranks}, self.session.conclusions
        return [*self._of_all_ranks, *self.rewinding.findings, *(finding for finding in own if finding.key not in keys)]

    def history(self) -> list[Finding]:
        """Gives the findings of every stop so far, the earliest first."""
        return self._findings.kept(self.conclusions)

    @property
    def harm(self) -> list[Finding]:
        """An error for each attached process that has not survived. It is known once the job is closed."""
        return [session.harm for session in self.sessions.values() if session.harm]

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
        return any(not session.latest.is_dump for session in self._in(Phase.RUNNING, Phase.STOPPED).values())

    def announce(self) -> None:
        """Has the listeners look at the job again."""
        self._changed.set()
        self._findings.changed(self.session)
        for listener in list(self.listeners):
            listener()

    def _on_snapshot(self, rank: int) -> None:
        latest = self.sessions[rank].latest
        if self.has_ranks and latest.stop and latest.stop is not self._seen.get(rank):
            self._seen[rank] = stop = latest.stop
            if stop.ended and stop.exit_code == 0:
                self._spawn(self._origin.let_end(rank, stop))
            elif stop.ended or latest.has_crashed:
                self._hold_the_others(rank, stop)
        elif latest.phase is Phase.RUNNING and self._has_crash:  # it was resumed with the one that has crashed since
            self._spawn(_interrupt_once(self.sessions[rank]))
        self.announce()

    def _hold_the_others(self, rank: int, stop: Stop) -> None:
        # A launcher or a watchdog would end them.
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

    def require_ranks(self) -> None:
        if not self.has_ranks:
            raise CommandError("This is one process.", LaunchRanks())

    def choose(self, rank: int) -> None:
        if rank not in self.sessions:
            self.require_ranks()
            raise CommandError(f"Rank {rank} is not being debugged. There is {numbered('rank', self.sessions)}.")
        if self.rewinding.session and rank != self.focus:
            raise CommandError("Leave the rewind first.")
        self.focus = rank
        self.announce()

    def set_scope(self, moves_all: bool) -> None:
        self.moves_all = moves_all
        self.announce()

    def _in_scope(self, *phases: Phase) -> dict[int, Session]:
        return {rank: session for rank, session in self._in(*phases).items() if self.moves_all or rank == self.focus}

    async def _each(self, sessions: Mapping[int, Session], work: Callable[[Session], Awaitable[object]]) -> None:
        # One rank's refusal does not keep the others from it.
        outcomes = await asyncio.gather(*map(work, sessions.values()), return_exceptions=True)
        failures = {rank: out for rank, out in zip(sessions, outcomes, strict=True) if isinstance(out, BaseException)}
        for failure in failures.values():
            if not isinstance(failure, CommandError):
                raise failure
        if failures:
            first = next(iter(failures.values()))
            raise CommandError(f"{numbered('rank', failures).capitalize()}: {first}") if self.has_ranks else first

    async def resume(self, motion: Motion, location: str = "") -> bool:
        """Says whether the program is on its way, and not kept from it by a loss that was declined."""
        latest, is_attached = self.session.latest, isinstance(self.session.target, Attach)
        if latest.rewind:
            await self.session.resume(motion, location)
            return True
        self.rewinding.forget()
        if motion is not Motion.RUN:
            may = await self._may(losses.of_resuming(self.session))
        elif is_attached and self.has_ranks:
            raise CommandError("cudaview did not start these processes, so it cannot start them again.")
        else:
            has_begun = (
                latest.stop or latest.phase is Phase.RUNNING if self.has_ranks else latest.phase is Phase.STOPPED
            )
            may = is_attached or not has_begun or await self.may_end("Run again?", "end it, and start again")
        if may:
            await (self._resume_ranks if self.has_ranks else self.session.resume)(motion, location)
        return may

    async def _resume_ranks(self, motion: Motion, location: str) -> None:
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
        """Stops the ranks that run, or else a command that keeps cuda-gdb busy."""
        await self._each(
            self._in_scope(Phase.RUNNING) or self._in(Phase.RUNNING) or {self.focus: self.session}, Session.interrupt
        )

    async def restart(self) -> None:
        await self.rewinding.leave()
        self._has_crash, self._failed_ends = False, {}
        await self._origin.again()
        if self.has_ranks:
            await asyncio.gather(*(session.loaded() for session in self.sessions.values()))

    async def next_stop(self) -> Stop:
        """Waits until no rank runs, and diagnoses a stop that needs explaining."""
        if self.has_ranks and not self.rewinding.session:
            await self._gather_ranks()
        stop = await self.session.next_stop()
        is_interrupted = stop.reason is Reason.INTERRUPT and (stop.focus or self.has_ranks)
        if stop.fault or is_interrupted or (stop.focus and stop.signal == "SIGTRAP"):
            await self.diagnose()
        return stop

    async def _gather_ranks(self) -> None:
        """Waits for a rank to stop. Those that then only wait for it are interrupted."""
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

    async def _next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    async def _until_none_runs(self) -> None:
        while self.any_runs:
            await self._next_change()

    @contextlib.asynccontextmanager
    async def mirroring(self) -> AsyncIterator[None]:
        """Repeats in the other ranks what the block sets or clears in the rank in focus. Watches always are."""
        session = self.session
        before = mirror.Settings.of(session)
        yield
        after = mirror.Settings.of(session)
        if after != before and session is self.session and not session.latest.rewind:
            others = self._in(Phase.IDLE, Phase.RUNNING, Phase.STOPPED)
            others = {rank: other for rank, other in others.items() if other is not session and not other.is_over}
            await self._each(others, lambda other: mirror.follow(other, before, after, self.moves_all))

    # Diagnosis

    def diagnose_every_stop(self, on: bool) -> None:
        """Has the threads counted in the background, for a face that always shows them."""
        self._findings.at_every_stop = on
        self._findings.changed(self.session)

    async def diagnose(self) -> None:
        await self.session.diagnose()
        await self._findings.compare()
        self.history()

    # Losses

    async def _may(self, loss: Loss | None) -> bool:
        return not loss or await self.accepts(loss)

    async def may_end(self, question: str, answer: str) -> bool:
        """Asks before something ends the run, if it is still alive."""
        loss = losses.of_ending(self.sessions[self.focus], bool(self.crashed), question, answer)
        return await self._may(loss if self.any_lives else None)

    async def may_restart(self) -> bool:
        """Asks before cuda-gdb is replaced. An attached process is let go, which matters only if it has crashed."""
        is_harmless = not (isinstance(self.session.target, Program) or self.crashed)
        return is_harmless or await self.may_end("Restart cuda-gdb?", "restart, and keep all that you have set")

    async def execute(self, command: str, body: Sequence[str] = ()) -> str:
        """Runs any command of cuda-gdb's in the rank in focus, and gives what it printed."""
        loss = losses.of_typing(self.session, bool(self.crashed), command) if self.any_lives else None
        return await self.session.typed.execute(command, body) if await self._may(loss) else ""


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
