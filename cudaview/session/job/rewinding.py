"""The commands of `job.rewinding`: puts a rewind in front of the rank in focus, and searches for an origin."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from cudaview.errors import CommandError
from cudaview.model.arrays import ArrayRequest
from cudaview.model.facts.values import RewindFirst
from cudaview.model.findings import Finding, errors
from cudaview.model.gpu import Dim3
from cudaview.model.rewinds import ValueNode
from cudaview.model.snapshot import Phase
from cudaview.session.job.losses import Loss

if TYPE_CHECKING:  # NumPy is slow to import
    from cudaview.session.job.job import Job
    from cudaview.session.rewind.session import RewindSession, Rewound

Tell = Callable[[str], None]


class Rewinding:
    def __init__(self, job: Job) -> None:
        self._job = job
        self.session: RewindSession | None = None
        self._found: list[Finding] = []  # by a search that has opened no rewind

    @property
    def current(self) -> RewindSession:
        """The rewind on show, which may be all that a bundle holds."""
        from cudaview.session.rewind.session import RewindSession

        if not isinstance(session := self._job.session, RewindSession):
            raise CommandError("That needs a rewind.", RewindFirst())
        return session

    @property
    def findings(self) -> list[Finding]:
        own = self._job.session.latest
        return [*self._found, *(errors(own.findings) if own.rewind else ())]

    def forget(self) -> None:
        self._found = []

    async def enter(
        self, block: Dim3 | None = None, tell: Tell = lambda text: None, may_run_again: bool = False
    ) -> None:
        """Rewinds a block, by default the one in focus. Unless it `may_run_again`, it asks before it does."""
        from cudaview.session.rewind.starting import rewound

        async def may() -> bool:
            why = "This block overwrites what it reads, so a true rewind needs the memory that its launch found."
            loss = Loss("Run the program again?", why, "end it, and run it again to this launch")
            return not self._job.has_ranks and (may_run_again or await self._job.accepts(loss))

        await self.leave()
        if self._job.session.latest.rewind:
            raise CommandError("This file holds only this rewind.")
        found = await rewound(self._job.session, block, may, tell)
        recording = found.flow.recording
        await self._show(found, "rewind", {"block": list(recording.captured.shape.grid.coordinate(recording.index))})

    async def _show(self, found: Rewound, verb: str, keys: object) -> None:
        from cudaview.session.rewind.session import RewindSession

        live = self._job.session
        session = RewindSession(live.machine, live.target, found, live)
        await session.start()
        await session.loaded()
        live.journal.catch_up(live.latest)
        live.journal.add(verb, keys)
        live.journal.catch_up(session.latest, is_typed=True)
        session.listen(lambda snapshot: self._job.announce())
        self.session = session
        self._job.announce()

    async def leave(self) -> None:
        session, self.session = self.session, None
        if session:
            session.journal.add("rewind", False)
            session.journal.catch_up(self._job.session.latest, is_typed=True)
            await session.disconnect()
            self._job.announce()

    async def origin(
        self, kernel: str, request: ArrayRequest, launch: int | None = None, tell: Tell = lambda text: None
    ) -> tuple[list[Finding], ValueNode | None]:
        """Ends the program, and runs it again. It opens a rewind at what it finds, and gives the root of that tree."""
        from cudaview.session.rewind.origin import OriginSearch
        from cudaview.session.rewind.session import Rewound

        await self.leave()
        live = self._job.session
        live.require_twin()  # before anything is lost
        if live.latest.phase is Phase.STOPPED:
            await live.end_run()
        findings, culprit = await OriginSearch(live, kernel, request, launch, tell).run()
        keys = {"kernel": kernel, "array": str(request), "against": request.against, "launch": launch}
        keys = {key: value for key, value in keys.items() if value}
        if not (culprit and len(culprit.flow.recording)):
            live.journal.add("origin", keys)
            self._found = findings
            for finding in findings:
                live.note(finding)
            return findings, None
        await self._show(
            Rewound(culprit.flow, culprit.check, *culprit.moment(findings[0]), findings, [request]), "origin", keys
        )
        return findings, await self.current.origin_at(culprit.held)
