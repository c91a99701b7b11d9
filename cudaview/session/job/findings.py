"""When a job is diagnosed, what its ranks say together, and all that has been found so far."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from cudaview.errors import CudaviewError
from cudaview.model.findings import HANGS, Conclusions, Finding
from cudaview.model.hosts import HostProcess
from cudaview.model.snapshot import MAIN_THREAD, Phase
from cudaview.model.stops import Reason
from cudaview.session.session import Session

_FOR_A_PICTURE = 0.03  # seconds, since counting the threads would hold up the first picture of a stop
_FOR_A_STEP = 0.4  # seconds, in which another step may follow


class Findings:
    def __init__(self, sessions: Mapping[int, Session], has_ranks: bool, announce: Callable[[], None]) -> None:
        self._sessions, self._has_ranks, self._announce = sessions, has_ranks, announce
        self.at_every_stop = False  # or else only where a stop needs explaining
        self._history: list[Finding] = []
        self._moment: object = None
        self._found = Conclusions()
        self._earlier: dict[int, tuple[int, HostProcess]] = {}  # each rank's count of moves, and its last sample
        self._asked_at: object = None
        self._task: asyncio.Task[None] | None = None

    def _now(self) -> object:
        return [session.moves for session in self._sessions.values()]

    @property
    def of_all_ranks(self) -> Conclusions:
        return self._found if self._moment == self._now() else Conclusions()

    def kept(self, current: list[Finding]) -> list[Finding]:
        """Gives the findings of every stop so far, the earliest first. A later look at a hang replaces an earlier."""
        new = [found for found in current if found not in self._history]
        looked_at = {found.kernel for found in new if found.id in HANGS}
        keys = {found.key for found in new if found.id in HANGS}
        self._history = [
            old
            for old in self._history
            if old.key not in keys and not (old.id == "all-waiting" and old.kernel in looked_at)
        ] + new
        return self._history

    def changed(self, session: Session) -> None:
        """Hears of any change, with the session in focus, and starts a diagnosis if one is due."""
        snapshot, moment = session.snapshot, (self._now(), session)
        has_threads = snapshot.sms or snapshot.focus or self._has_ranks
        is_ready = (snapshot.complete and has_threads) or (self._has_ranks and session.is_over)
        if self.at_every_stop and is_ready and moment != self._asked_at:
            self.cancel()
            self._asked_at, self._task = moment, session.spawn(self._diagnose_soon(session))

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    async def _diagnose_soon(self, session: Session) -> None:
        stop = session.latest.stop
        await asyncio.sleep(_FOR_A_STEP if stop and stop.reason is Reason.STEP else _FOR_A_PICTURE)
        with contextlib.suppress(CudaviewError):  # a rank has moved on
            if session.snapshot.sms or session.snapshot.focus:
                await session.diagnose()
            await asyncio.sleep(_FOR_A_STEP)
            await self.compare()

    async def compare(self) -> None:
        """Finds what the ranks say together, as `snap` does, if none of them runs."""
        moment, phases = self._now(), {rank: session.latest.phase for rank, session in self._sessions.items()}
        stopped = {rank: self._sessions[rank] for rank, phase in phases.items() if phase is Phase.STOPPED}
        if not self._has_ranks or Phase.RUNNING in phases.values() or moment == self._moment or not stopped:
            return
        from cudaview.analysis.jobs.merging import merged
        from cudaview.analysis.jobs.story import about_the_job

        found = merged(await asyncio.gather(*(self._look_at(*pair) for pair in stopped.items())), Conclusions())
        stops = (session.latest.stop for session in stopped.values())
        is_held = not all(stop and stop.reason in (Reason.INTERRUPT, Reason.OTHER) for stop in stops)
        self._moment, self._found = moment, Conclusions(about_the_job(found.findings, is_held), found.groups)
        self._announce()

    async def _look_at(self, rank: int, session: Session) -> Conclusions:
        from cudaview.analysis.jobs import gpus, stacks

        moves, diagnosis = session.moves, await session.diagnose()
        process = replace(await session.python_process() or HostProcess(), rank=rank, sampled=True)
        if not process.threads:
            process = stacks.with_native(process, [await session.values.frames(MAIN_THREAD)])
        then, earlier = self._earlier.get(rank, (moves, process))
        process = replace(process, moved=earlier.moved if then == moves else stacks.has_moved(earlier, process))
        self._earlier[rank] = (moves, process)
        return gpus.of_process(diagnosis, process)
