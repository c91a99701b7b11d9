"""Goes through the warps, lanes, hits or ranks of a `for_each`."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import AsyncIterator

from cudaview.errors import CommandError
from cudaview.model.gpu import Focus, bits
from cudaview.model.snapshot import Snapshot
from cudaview.model.stops import Reason
from cudaview.recipes.player import Player
from cudaview.recipes.results import Result
from cudaview.session.job.job import Job
from cudaview.session.session import Session

Counters = dict[str, str]


class Loops:
    def __init__(self, job: Job, player: Player) -> None:
        self._job, self._player = job, player
        self.result = Result("", "", 0)  # of the iteration that is beginning
        self.left_out = 0  # warps that had hit a breakpoint, and were moved on before their turn

    @property
    def session(self) -> Session:
        return self._job.session

    async def _hits(self, most_stops: int | None) -> AsyncIterator[None]:
        """Goes from stop to stop, and at each to every warp that has hit a breakpoint, in every rank."""
        player, stop, stops = self._player, self.session.latest.stop, 0
        has_stopped = bool(stop and stop.reason is Reason.BREAKPOINT)
        while stops != most_stops:
            if not has_stopped:
                stop = await player.move(self.result, player.onward, visits_all=True)
            has_stopped, visited = False, False
            if not stop or stop.reason not in (Reason.BREAKPOINT, Reason.LAUNCH):
                return
            if stop.reason is Reason.LAUNCH:
                visited = True
                yield
            for session in player.ranks_at_breakpoints() if not visited else ():
                async for _ in self._warps_that_hit(session):
                    visited = True
                    yield
            stops += visited  # the warps of the last stop may only have stopped the GPU again
            if (now := self.session.latest.stop) and now.ended:  # the steps of an iteration have run it to its end
                return

    async def _warps_that_hit(self, session: Session) -> AsyncIterator[None]:
        stop = session.latest.stop
        if stop and not stop.focus:
            yield
            return
        waiting, moves = deque(await session.breakpoints.hits(self._player.stops)), session.moves
        await session.breakpoints.deal_with(waiting)
        session.values.will_visit([hit.warp for hit in waiting if hit.warp])
        while waiting:
            hit = waiting.popleft()
            focus = hit.focus()
            assert focus and hit.warp
            if session.moves != moves and not await session.breakpoints.still_stands(hit):  # a step has moved it
                self.left_out += 1
                continue
            await session.focus.to_listed(focus)
            self.result.log.append(f"block {focus.block} thread {focus.thread}")
            yield

    async def go_back(self, before: Snapshot) -> None:
        at = before.focus
        await (self.session.focus.to_seat(at.seat) if at else self.session.focus.to_host())
        await self.session.focus.to_frame(before.frame_index)

    async def over(self, subject: str, limit: int | None = None) -> AsyncIterator[Counters]:
        """Moves the focus or the program for each iteration, and gives its variables. No subject is a `repeat`."""
        session = self.session
        while not subject:
            yield {}
        if subject == "rank":
            job, focus = self._job, self._job.focus
            job.require_ranks()
            for rank in job.sessions:
                job.choose(rank)
                self.result.log.append(f"rank {rank}")
                yield {"rank": str(rank)}
            job.choose(focus)
            return
        if subject == "hit":
            count = itertools.count(1)
            async for _ in self._hits(limit):
                yield {"hit": str(next(count))}
            return
        at_first = session.latest.focus
        warps = await session.warps(at_first if subject == "lane" else None)
        if subject == "warp":
            session.values.will_visit(warps)
            lanes = [(warp, warp.first_lane) for warp in warps]
        elif at_first:
            lanes = [(warp, lane) for warp in warps if warp.seat == at_first.warp_seat for lane in bits(warp.valid)]
        else:
            raise CommandError("The focus is on the host, which has no lanes.")
        moves = session.moves
        for warp, lane in lanes:
            if warp.thread and lane == warp.first_lane and moves == session.moves:  # the table has said all
                at = Focus(warp.device, warp.sm, warp.slot, lane, warp.kernel, warp.block, warp.thread, warp.process)
                await session.focus.to_listed(at)
            else:
                at = await session.focus.to_seat(warp.seat.lane(lane))
            self.result.log.append(f"block {at.block} thread {at.thread}")
            yield {"sm": str(warp.sm), "warp": str(warp.slot), "lane": str(lane)}
