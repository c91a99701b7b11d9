"""Reads the GPU of a running rank, by attaching cuda-gdb to it twice.

cuda-gdb lets go between the two looks, and never resumes the rank. A program that runs under gdb has breakpoints in it,
and its SIGINT is taken for gdb's own.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from async_timeout import timeout

from cudaview.analysis.hangs.spin import compared
from cudaview.catalogue import known
from cudaview.errors import CudaviewError
from cudaview.guard import preflight
from cudaview.guard.targets import running
from cudaview.machine.base import Machine
from cudaview.machine.ranks import Rank
from cudaview.model.claims import seen
from cudaview.model.facts.common import Quoted
from cudaview.model.facts.hosts import FirstRankLost
from cudaview.model.findings import Diagnosis, Finding, Severity, errors
from cudaview.model.program import Place
from cudaview.model.snapshot import MAIN_THREAD
from cudaview.report.excerpts import Excerpts
from cudaview.session.session import Session

PATIENCE = 120  # seconds for one look
_AT_ONCE, _AT_ONCE_REMOTE = 16, 4  # an ssh connection has room for ten sessions

GAP = 1.0  # seconds between two looks


class Visit:
    """The looks at one rank, and what came of them."""

    def __init__(self, machine: Machine, rank: Rank, number: int, source_map: Sequence[tuple[str, str]]) -> None:
        self._machine, self.rank, self._number, self._source_map = machine, rank, number, source_map
        self._plan: preflight.Plan | None = None
        self._let_go_at = 0.0
        self.diagnosis: Diagnosis | None = None  # None for a rank with no CUDA
        self.stacks: list[tuple[Place, ...]] = []  # of its main thread, at each look
        self.failure: Finding | None = None  # why a look failed, or was not taken
        self.effects: list[Finding] = []  # what looking has done to the process

    @property
    def has_ended_it(self) -> bool:
        return bool(errors(self.effects))

    def check(self, debugger: str) -> None:
        try:
            self._plan = preflight.check(
                self._machine, running(self._machine, self.rank.pid), debugger, self._source_map
            )
            self.failure = next(iter(errors(self._plan.findings)), None)
        except CudaviewError as error:
            self.failure = known("attach-failed", seen(Quoted(str(error))))

    async def look(self, room: asyncio.Semaphore) -> None:
        plan = self._plan
        if self.failure or self.has_ended_it or (self.diagnosis and self.diagnosis.faults):
            return
        assert plan and plan.debugger and plan.target
        await asyncio.sleep(self._let_go_at + GAP - time.monotonic())
        async with room:
            ran_for = time.monotonic() - self._let_go_at
            session = Session(self._machine, plan.debugger, plan.target, self._source_map, process=self._number)
            if not self.stacks:
                self.effects += [found for found in plan.findings if found.id == "attach-stops-dumps"]
            try:
                await session.start()
                async with timeout(PATIENCE):
                    await self._read(session, ran_for)
            except CudaviewError as error:
                self.failure = session.latest.failure or known("attach-failed", seen(Quoted(str(error))))
            except asyncio.TimeoutError:
                self.failure = known("attach-failed")
            finally:
                await session.close()
        self._let_go_at = time.monotonic()
        self.effects += filter(None, [session.harm])

    async def _read(self, session: Session, ran_for: float) -> None:
        if not (await session.loaded()).failure:
            self.stacks.append(await session.values.frames(MAIN_THREAD))
        if self.rank.has_cuda and not session.latest.failure:
            now = await session.diagnose()
            if not (now.faults or now.groups):
                await session.read_gpus_again()
                now = await session.diagnose()
            if self.diagnosis:
                now = compared(self.diagnosis, now, ran_for)
                now = await asyncio.to_thread(Excerpts(self._machine).added, now, None)
            if not session.latest.failure:
                self.diagnosis = now
        # With only its host side attached, a busy GPU would seem idle.
        incomplete = (found for found in session.latest.findings if found.id in ("attach-incomplete", "mps"))
        self.failure = session.latest.failure or (next(incomplete, None) if self.rank.has_cuda else None)
        if self.failure and not session.latest.failure:
            self.diagnosis = None


def look_at(
    machine: Machine, ranks: Sequence[Rank], debugger: str, source_map: Sequence[tuple[str, str]]
) -> list[Visit]:
    """Attaches to each rank. One with CUDA comes first, and if it does not survive the rest are left alone."""
    visits = [Visit(machine, rank, number, source_map) for number, rank in enumerate(ranks)]
    at_once = _AT_ONCE_REMOTE if machine.name else _AT_ONCE
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(lambda visit: visit.check(debugger), visits))

    async def all_ranks() -> None:
        room = asyncio.Semaphore(at_once)
        first = next((visit for visit in visits if visit.rank.has_cuda and not visit.failure), None)
        if first:
            await first.look(room)

        async def rest_of(visit: Visit) -> None:
            if first and first.has_ended_it and visit is not first:
                visit.failure = visit.failure or Finding("not-attached", Severity.ERROR, FirstRankLost(first.rank.pid))
            for _ in range(1 if visit is first else 2):
                await visit.look(room)

        await asyncio.gather(*map(rest_of, visits))

    asyncio.run(all_ranks())
    return visits
