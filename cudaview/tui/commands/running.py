from __future__ import annotations

import asyncio
import contextlib
import time

from cudaview.errors import CudaviewError
from cudaview.model.snapshot import Phase
from cudaview.model.target import Attach, Program
from cudaview.session.session import Motion
from cudaview.tui.commands.base import Base
from cudaview.tui.prompt import Question

_TYPE_AHEAD = 2.0  # seconds that later keys wait for a step, before they are refused


def _dump_name() -> str:
    return time.strftime("gpu-%Y%m%d-%H%M%S.core")


class Running(Base):
    _restarting = False

    async def run(self) -> None:
        snapshot = self.session.snapshot
        if snapshot.phase is Phase.STOPPED and not snapshot.doomed and not isinstance(self.session.target, Attach):
            text = "The program is still alive. Running it again ends this run."
            if not await self._choose("Run again", text, y="end it, and start again"):
                return
        await self.session.resume(Motion.RUN)

    def restart(self) -> None:
        """Not in turn, since the command ahead may be the one that never ends."""
        self.app.forget_typed_ahead()
        self.app.run_worker(self.app.reported(self._restart()))

    async def _restart(self) -> None:
        session = self.session
        if self._restarting:
            return
        if session.latest.phase in (Phase.STOPPED, Phase.RUNNING) and isinstance(session.target, Program):
            text = "A new cuda-gdb keeps your breakpoints and watches, but this run of the program ends."
            if not await self._choose("Restart cuda-gdb", text, y="restart"):
                return
        self._restarting = True
        try:
            if session.link_lost:
                with self.app.suspend():  # ssh may ask for a password
                    failure = self._reconnect()
                if failure:
                    raise failure
            await session.restart()
        finally:
            self._restarting = False
        if isinstance(session.target, Program):
            self.app.tell("cuda-gdb is restarted, with your breakpoints and watches. Press r to run.")

    def _reconnect(self) -> CudaviewError | None:
        """Textual does not take the terminal back after an exception."""
        print(f"Reconnecting to {self.session.machine.name}...", flush=True)
        try:
            self.session.reconnect()
        except CudaviewError as error:
            return error
        return None

    def ask_dump(self) -> None:
        self.app.ask(Question("save a dump as> ", self._then("save_dump"), text=_dump_name()))

    async def save_dump(self, path: str) -> None:
        self.app.tell("Saving a dump…")
        self.app.tell(f"Saved {await self.session.save_dump(path.strip() or _dump_name())}, without global memory.")

    async def _may_resume(self) -> bool:
        if not self.session.latest.doomed:
            return True
        text = "A program cannot go on after this exception. cuda-gdb will kill it, and the GPU's state will be lost."
        answer = await self._choose("Kill the program?", text, d="save a dump, and stay here", y="kill it")
        self.app.forget_typed_ahead()
        if answer == "d":
            await self.save_dump("")
        return answer == "y"

    async def _move(self, motion: Motion, location: str = "") -> None:
        if not await self._may_resume():
            return
        await self.session.resume(motion, location)
        if motion is not Motion.CONTINUE:
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self.session.answered(), _TYPE_AHEAD)

    async def resume(self) -> None:
        await self._move(Motion.CONTINUE)

    async def next(self) -> None:
        await self._move(Motion.NEXT)

    async def step(self) -> None:
        await self._move(Motion.STEP)

    async def instruction(self) -> None:
        await self._move(Motion.INSTRUCTION)

    async def finish(self) -> None:
        await self._move(Motion.FINISH)

    def until(self) -> None:
        self.app.perform("advance", self._under_cursor())

    async def advance(self, location: str) -> None:
        await self._move(Motion.UNTIL, location)

    def interrupt(self) -> None:
        self.app.forget_typed_ahead()
        if self.job:
            self.cancel_job()
            if self.session.latest.phase is not Phase.RUNNING:
                return
        if self.session.latest.phase is Phase.RUNNING or self.session.busy:
            self.app.run_worker(self.app.reported(self.session.interrupt()))
            if self.session.interrupts > 1:
                self.app.tell("It has not stopped yet. If it never does, R restarts cuda-gdb.", "warning")
        elif self.app.prompt.question:
            self.app.prompt.action_close()
        else:
            self.app.tell("Nothing is running. Ctrl-Q quits.")

    def type_input(self) -> None:
        self.workspace.choose("output")
        example = "Enter sends a line, ^D alone ends the input, Esc leaves"
        self.app.ask(Question("input> ", self._then("send_input"), example, repeats=True, remembered=False))

    async def send_input(self, text: str) -> None:
        self.session.send_input("\x04" if text == "^D" else f"{text}\n")
