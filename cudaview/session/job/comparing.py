"""What the stopped ranks of a job say together. It reasons as `snap` does."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from cudaview.analysis.jobs import SUBJECT, stacks, story
from cudaview.analysis.jobs.gpus import LiveRank, together
from cudaview.model.census import Group
from cudaview.model.findings import Finding, Severity
from cudaview.model.hosts import HostProcess
from cudaview.model.snapshot import Phase
from cudaview.model.stops import Reason
from cudaview.session.session import Session


class Together(NamedTuple):
    findings: tuple[Finding, ...] = ()
    groups: tuple[Group, ...] = ()


class Comparison:
    def __init__(self) -> None:
        self._moment: object = None
        self._found = Together()
        self._earlier: dict[int, tuple[int, HostProcess]] = {}  # each rank's count of moves, and its last sample

    def current(self, sessions: Mapping[int, Session]) -> Together:
        return self._found if self._moment == _moment(sessions) else Together()

    async def make(self, sessions: Mapping[int, Session]) -> None:
        moment = _moment(sessions)
        stopped = {rank: session for rank, session in sessions.items() if session.latest.phase is Phase.STOPPED}
        if moment == self._moment or not stopped:
            return
        gpus = together(await asyncio.gather(*(self._look_at(*pair) for pair in stopped.items())))
        findings = story.told(gpus.findings, gpus.processes)
        # A rank that the user holds at a breakpoint keeps the others waiting too, and that is no news.
        if not all(_is_interrupted(session) for session in stopped.values()):
            findings = tuple(finding for finding in findings if finding.id != "straggler")
        of_the_job = (
            found
            for found in findings
            if found.subject == SUBJECT or found.severity is Severity.ERROR or found.id == "straggler"
        )
        self._moment, self._found = moment, Together(tuple(of_the_job), gpus.groups)

    async def _look_at(self, rank: int, session: Session) -> LiveRank:
        moves, diagnosis = session.moves, await session.diagnose()
        process = replace(await session.python_process() or HostProcess(), rank=rank, sampled=True)
        if not process.threads:
            process = stacks.with_native(process, [await session.focus.main_threads_frames()])
        then, earlier = self._earlier.get(rank, (moves, process))
        process = replace(process, moved=earlier.moved if then == moves else stacks.has_moved(earlier, process))
        self._earlier[rank] = (moves, process)
        return LiveRank(process, diagnosis)


def _moment(sessions: Mapping[int, Session]) -> object:
    return [session.moves for session in sessions.values()]


def _is_interrupted(session: Session) -> bool:
    return bool(session.latest.stop and session.latest.stop.reason in (Reason.INTERRUPT, Reason.OTHER))
