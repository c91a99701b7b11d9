"""Where a job's sessions come from: one target alone, ranks that are attached to, or a launcher."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

from cudaview.catalogue import known
from cudaview.errors import CommandError, CudaviewError
from cudaview.machine import aftercare
from cudaview.machine.base import Machine, Terminal
from cudaview.machine.debugger import Debugger
from cudaview.machine.launch import Launch, debugger_of
from cudaview.model.claims import seen
from cudaview.model.facts import hosts as facts
from cudaview.model.findings import Finding, Severity
from cudaview.model.stops import Stop
from cudaview.model.target import Attach, Program
from cudaview.session.session import Session
from cudaview.session.state.output import Output
from cudaview.text import numbered

_LAST_LINES = 20


class JobOrigin:
    """Sessions that exist already, and that no launcher waits for."""

    has_ranks = False

    def __init__(self, sessions: dict[int, Session]) -> None:
        self.sessions = sessions
        self.on_change: Callable[[], None] = lambda: None

    @property
    def findings(self) -> Sequence[Finding]:
        return ()

    async def open(self) -> None:
        pass

    async def again(self) -> None:
        await asyncio.gather(*(session.restart() for session in self.sessions.values()))

    async def let_end(self, rank: int, stop: Stop) -> None:
        pass

    async def ended(self) -> None:
        pass

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self.sessions.values()))


class Attached(JobOrigin):
    has_ranks = True

    async def open(self) -> None:
        first, *others = self.sessions.values()
        for session in others:
            session.before_attach(partial(_unless_lost, first))


async def _unless_lost(first: Session) -> Finding | None:
    """Has a rank left alone unless the first has survived its own attach."""
    await first.loaded()
    assert isinstance(first.target, Attach)
    if await asyncio.to_thread(aftercare.lives, first.machine, first.target.pid):
        return None
    return known("attach-would-kill", seen(facts.Because(facts.FirstRankLost(first.target.pid))))


class Launched(JobOrigin):
    has_ranks = True

    def __init__(
        self,
        machine: Machine,
        launcher: Sequence[str],
        chosen: Collection[int],
        program: Program,
        debugger: Debugger,
        source_map: Sequence[tuple[str, str]] = (),
        findings: Sequence[Finding] = (),
    ) -> None:
        # With no ranks `chosen`, all are debugged. `findings` are those of the checks.
        self._machine, self._launcher, self._chosen, self._program = machine, launcher, chosen, program
        self._debugger, self._source_map, self._checked = debugger, source_map, findings
        self._output = Output()
        self._terminal: Terminal | None = None
        self._launch: Launch | None = None
        super().__init__({})

    @property
    def findings(self) -> Sequence[Finding]:
        launch, found = self._launch, []
        if launch and (elsewhere := set(range(launch.size)) - launch.held.keys() - launch.free):
            what, advice = facts.RanksElsewhere(tuple(sorted(elsewhere))), (facts.SnapEveryNode(),)
            found.append(Finding("ranks-elsewhere", Severity.WARNING, what, advice=advice))
        if launch and launch.status:
            found.append(Finding("launcher-failed", Severity.WARNING, facts.LauncherFailed(launch.status)))
        return found

    async def open(self) -> None:
        launch = await self._start()
        for rank, held in sorted(launch.held.items()):
            target = replace(self._program, env={}, cwd="", stdin="", held=held)
            session = Session(
                self._machine, debugger_of(held), target, self._source_map, self._checked, process=rank + 1
            )
            session.share(self._output, self._terminal)
            self.sessions[rank] = session

    async def _start(self) -> Launch:
        self._terminal = await self._machine.open_terminal(self._output.feed)
        self._launch = launch = Launch(self._machine, lambda: self.on_change())
        await launch.start(self._launcher, self._program, self._debugger, self._chosen, self._terminal)
        absent = set(self._chosen) - launch.held.keys()
        if launch.status is not None and not launch.held:
            await self._terminal.catch_up()
            started = "a rank on this machine" if not launch.free else f"{numbered('rank', absent)}"
            said = "".join(f"\n  {line}" for line in self._output.lines[-_LAST_LINES:])
            raise CudaviewError(
                f"{self._launcher[0]} ended with status {launch.status}, and never started {started}{said}"
            )
        if absent:
            here = numbered("rank", sorted({*launch.held, *launch.free}))
            raise CudaviewError(f"--ranks names {numbered('rank', sorted(absent))}, but this machine has {here}")
        return launch

    async def again(self) -> None:
        """Launches the job again. Each session keeps all that the user has set in it."""
        await asyncio.gather(*(session.disconnect() for session in self.sessions.values()))
        await self._end()
        launch = await self._start()
        if launch.held.keys() != self.sessions.keys():
            raise CommandError("The launcher has started other ranks this time. Quit, and start again.")
        for rank, session in self.sessions.items():
            assert isinstance(session.target, Program)
            session.target = replace(session.target, held=launch.held[rank])
            session.share(self._output, self._terminal)
        await asyncio.gather(*(self.sessions[rank].restart(debugger_of(held)) for rank, held in launch.held.items()))

    async def let_end(self, rank: int, stop: Stop) -> None:
        """Ends a rank's cuda-gdb, after which the launcher gets the rank's status from the wrapper."""
        assert self._launch
        status = stop.exit_code if stop.exit_code is not None else 128 + getattr(signal, stop.signal, 0)
        await asyncio.to_thread(self._machine.write, f"{self._launch.held[rank].folder}/status", str(status))
        await self.sessions[rank].release_debugger()

    async def ended(self) -> None:
        if self._launch and all(session.latest.stop for session in self.sessions.values()):
            await self._launch.ended()

    async def _end(self) -> None:
        launch, terminal, self._launch, self._terminal = self._launch, self._terminal, None, None
        if launch:
            await launch.close()
        if terminal:
            await terminal.close()

    async def close(self) -> None:
        await super().close()
        await self._end()
