"""What the stopped ranks of a job say together. It reasons as `snap` does."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping

from msgspec.structs import replace

from cudaview.analysis.jobs import gpus, stacks
from cudaview.analysis.jobs.merging import merged
from cudaview.analysis.jobs.story import about_the_job
from cudaview.model.findings import Conclusions
from cudaview.model.hosts import HostProcess
from cudaview.model.snapshot import Phase
from cudaview.model.stops import Reason
from cudaview.session.session import Session


class Comparison:
    def __init__(self) -> None:
        self._moment: object = None
        self._found = Conclusions()
        self._earlier: dict[int, tuple[int, HostProcess]] = {}  # each rank's count of moves, and its last sample

    def current(self, sessions: Mapping[int, Session]) -> Conclusions:
        return self._found if self._moment == _moment(sessions) else Conclusions()

    async def make(self, sessions: Mapping[int, Session]) -> None:
        moment = _moment(sessions)
        stopped = {rank: session for rank, session in sessions.items() if session.latest.phase is Phase.STOPPED}
        if moment == self._moment or not stopped:
            return
        found = merged(await asyncio.gather(*(self._look_at(*pair) for pair in stopped.items())), Conclusions())
        is_held = not all(map(_is_interrupted, stopped.values()))
        self._moment, self._found = moment, Conclusions(about_the_job(found.findings, is_held), found.groups)

    async def _look_at(self, rank: int, session: Session) -> Conclusions:
        moves, diagnosis = session.moves, await session.diagnose()
        process = replace(await session.python_process() or HostProcess(), rank=rank, sampled=True)
        if not process.threads:
            process = stacks.with_native(process, [await session.focus.main_threads_frames()])
        then, earlier = self._earlier.get(rank, (moves, process))
        process = replace(process, moved=earlier.moved if then == moves else stacks.has_moved(earlier, process))
        self._earlier[rank] = (moves, process)
        return gpus.of_process(diagnosis, process)


def _moment(sessions: Mapping[int, Session]) -> object:
    return [session.moves for session in sessions.values()]


def _is_interrupted(session: Session) -> bool:
    return bool(session.latest.stop and session.latest.stop.reason in (Reason.INTERRUPT, Reason.OTHER))
