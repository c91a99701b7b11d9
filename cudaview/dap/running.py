"""Moves the program for an editor, tells of each stop, and serves its console."""

from __future__ import annotations

import asyncio
import contextlib
import re
from typing import Any

import yaml

from cudaview.dap.breakpoints import Breakpoints
from cudaview.dap.news import News, explanation
from cudaview.dap.requests import Arguments, Evaluate, Initialize, OfThread, handles
from cudaview.dap.threads import Threads
from cudaview.dap.values import Values
from cudaview.dap.wire import Json, Wire
from cudaview.errors import CommandError, CudaviewError
from cudaview.model.findings import errors
from cudaview.model.snapshot import Phase
from cudaview.model.stops import Reason, Stop
from cudaview.recipes.conversation import STEPS, Conversation
from cudaview.report.words import summary
from cudaview.session.job.losses import Loss
from cudaview.session.session import Motion
from cudaview.text import printable

_NEWS_EVERY = 0.05  # seconds
_REASONS = {Reason.BREAKPOINT: "breakpoint", Reason.WATCHPOINT: "data breakpoint", Reason.LAUNCH: "entry"}
_REASONS |= {Reason.STEP: "step", Reason.FINISH: "step", Reason.EDGE: "step"}
_REASONS |= {Reason.EXCEPTION: "exception", Reason.SIGNAL: "exception"}
_GDB = re.compile(r"(?s)(?:-exec +|`)(.+)|((?:cuda|info) +[\w(].*)")  # the first two are other adapters' marks


class Running:
    def __init__(self, talk: Conversation, wire: Wire, client: Initialize) -> None:
        self.talk, self._job, self._wire, self._is_helix = talk, talk.job, wire, client.client_id == "hx"
        self.threads = threads = Threads(talk.job, client)
        self.values, self.news = Values(threads), News(talk, wire, threads)
        self.breakpoints = Breakpoints(talk.job, wire, threads, self.values)
        self._told_of: object = None  # the stop and the focus that the client knows
        self._places: set[int] = set()  # the threads that stand for those of this stop
        self._was_rewinding, self._has_begun = False, False
        self._refused: Loss | None = None
        self._job.accepts = self._accepts
        self._job.diagnose_every_stop(True)
        self._job.listeners.append(self._on_change)
        self._has_changed = False

    async def _accepts(self, loss: Loss) -> bool:
        """The protocol has no way to ask, so the second try is the answer."""
        was_refused, self._refused = self._refused == loss, None if self._refused == loss else loss
        if not was_refused:
            raise CommandError(f"{loss.text} Do it again to {loss.answer}.")
        return True

    # Events

    def _on_change(self) -> None:
        self._has_changed = True

    async def keep_telling(self) -> None:
        while True:
            self.news.tell()
            if self._has_changed:
                self._has_changed = False
                self.breakpoints.tell_of_changes()
                if not self._is_helix:  # which moves its focus to any thread that it hears of
                    self._tell_of_places()
                if not self._job.session.is_diagnosing and self._told_of == self._now:
                    self.news.tell_findings()
            await asyncio.sleep(_NEWS_EVERY)

    def _tell_of_places(self) -> None:
        ranks = [self._job.focus] if self._job.rewinding.session else self._job.sessions
        now = {number for rank in ranks for number in self.threads.other_places(rank)}
        for reason, numbers in (("started", now - self._places), ("exited", self._places - now)):
            for number in sorted(numbers):
                self._wire.event("thread", reason=reason, threadId=number)
        self._places = now

    @property
    def _now(self) -> object:
        session = self._job.session
        return session, session.moves, session.latest.phase is Phase.FAILED

    async def wait_for_a_stop(self) -> None:
        """Returns once there is one that the client does not know of."""
        changed = asyncio.Event()
        self._job.listeners.append(changed.set)
        try:
            while not (self._has_begun and self._told_of != self._now):
                changed.clear()
                await changed.wait()
        finally:
            self._job.listeners.remove(changed.set)
        with contextlib.suppress(CudaviewError):  # cuda-gdb is lost, which is told as such
            await self._job.next_stop()

    async def tell_of_stop(self) -> None:
        job, session = self._job, self._job.session
        if self._told_of == self._now or job.any_runs:
            return
        self._forget()
        self._refused, stop = None, session.latest.stop
        if self._was_rewinding and not job.rewinding.session:
            await self.breakpoints.after_a_rewind()
        self._was_rewinding = bool(job.rewinding.session)
        if stop and stop.fault and session.latest.phase is Phase.STOPPED:
            with contextlib.suppress(CommandError):  # the faulting warp is still in focus
                await session.focus.to_fault()
        if stop and stop.ended:
            await session.catch_up_output()
        is_first, self._told_of = self._told_of is None, self._now
        self.news.tell()
        self.breakpoints.tell_of_changes()
        self.news.tell_findings()
        if stop and session.latest.phase is Phase.STOPPED:
            for _ in range(1 + (is_first and self._is_helix)):  # Helix 25.07 selects no thread at its first stop
                self._stopped(stop)
            return
        if stop and stop.ended:
            self.news.say(str(stop))
            self._wire.event("exited", exitCode=1 if stop.exit_code is None else stop.exit_code)
        self._wire.event("terminated")

    def _forget(self) -> None:
        self.threads.forget()
        self.values.nodes.held.clear()

    def _stopped(self, stop: Stop) -> None:
        self._places = set()  # a client asks for all the threads now
        found = errors(self._job.conclusions)
        self._wire.event(
            "stopped",
            reason=_REASONS.get(stop.reason, "pause"),
            text=printable(summary(found[0]) if found else str(stop)),  # a description would hide the thread's name
            threadId=self.threads.in_focus,
            allThreadsStopped=True,
            hitBreakpointIds=self.breakpoints.ids_of(stop.breakpoint),
        )

    @handles("exceptionInfo")
    async def exception(self, arguments: OfThread) -> Json:
        stop, found = self._job.session.latest.stop, errors(self.talk.report.findings)
        if not stop:
            raise CommandError("The program has not stopped.")
        name = stop.fault.name if stop.fault else stop.signal or stop.reason.value
        text = f"{printable(summary(found[0]))}\n{explanation(found[0])}" if found else printable(str(stop))
        return {"exceptionId": name, "description": text, "breakMode": "always"}

    # Moving

    @handles("configurationDone")
    async def begin(self, arguments: Arguments) -> None:
        if self._job.session.latest.phase is Phase.IDLE and not self._has_begun:
            self.news.tell_findings()
            await self._job.resume(Motion.RUN)
        self._has_begun = True
        self._job.announce()

    async def _move(self, motion: Motion, arguments: OfThread) -> None:
        if motion is not Motion.CONTINUE:
            await self.threads.choose_thread(arguments.thread_id)
        await self._job.resume(Motion.INSTRUCTION if arguments.granularity == "instruction" else motion)
        self._forget()

    @handles("continue")
    async def resume(self, arguments: OfThread) -> Json:
        """From the end of a rewind, it goes back to where the program stands."""
        now = self._job.session.latest.rewind
        if now and now.can_be_left and now.moment == now.last:
            await self._job.rewinding.leave()
        else:
            await self._move(Motion.CONTINUE, arguments)
        return {"allThreadsContinued": True}

    @handles("next")
    async def step_over(self, arguments: OfThread) -> None:
        await self._move(Motion.NEXT, arguments)

    @handles("stepIn")
    async def step_in(self, arguments: OfThread) -> None:
        await self._move(Motion.STEP, arguments)

    @handles("stepOut")
    async def step_out(self, arguments: OfThread) -> None:
        await self._move(Motion.FINISH, OfThread(thread_id=arguments.thread_id))

    async def _back(self, motion: Motion, arguments: OfThread) -> None:
        await self.threads.choose_thread(arguments.thread_id)
        if not self._job.session.latest.rewind:
            await self._job.rewinding.enter()
        await self._job.rewinding.current.resume(motion, backwards=True)

    @handles("stepBack")
    async def step_back(self, arguments: OfThread) -> None:
        await self._back(Motion.INSTRUCTION if arguments.granularity == "instruction" else Motion.NEXT, arguments)

    @handles("reverseContinue")
    async def reverse(self, arguments: OfThread) -> None:
        await self._back(Motion.CONTINUE, arguments)

    # The console

    @handles("evaluate")
    async def evaluate(self, arguments: Evaluate) -> Json:
        text, frame = arguments.expression.strip(), self.threads.frame(arguments.frame_id)
        if arguments.context != "repl" or not (step := _step_in(text)):
            return await self.values.evaluated(text, frame, may_assign=arguments.context == "repl")
        if self._job.session.latest.phase is Phase.STOPPED:
            await self.threads.choose(frame)
        before = self._now, self._job.session.latest.scope
        try:
            result = await self.talk.do(*step)
        finally:
            if before[0] == self._now and before[1] != self._job.session.latest.scope:
                self._forget()
                self._stopped(Stop(Reason.OTHER))
        return {"result": "\n".join(map(printable, [*result.log, *result.failures])), "variablesReference": 0}


def _step_in(text: str) -> tuple[str, dict[str, Any]] | None:
    """Reads `/focus {block: 1}`, `/origin y[7]` or a command of cuda-gdb's. Any other text is an expression."""
    if command := _GDB.fullmatch(text):
        return "gdb", {"text": command[1] or command[2]}
    if not (step := re.fullmatch(r"(?s)/([\w-]+):?\s*(.*)", text)):
        return None
    verb, rest = step[1].replace("-", "_"), step[2]
    if not rest.startswith("{"):
        return verb, {(verb in STEPS and STEPS[verb].kind.SHORT) or rest: rest} if rest else {}
    try:
        keys = yaml.load(rest, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        keys = None
    if not isinstance(keys, dict):
        raise CommandError("Write a verb's keys as in a recipe: /focus {block: 1, thread: 37}")
    return verb, keys
