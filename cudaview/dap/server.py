"""Takes an editor's requests in order, from its first to its going away."""

from __future__ import annotations

import asyncio
import contextlib
import difflib
import threading
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from cudaview.api.opening import SessionOptions
from cudaview.dap.breakpoints import FILTERS
from cudaview.dap.requests import Arguments, Cancel, Initialize, handlers_of, handles
from cudaview.dap.running import Running
from cudaview.dap.wire import Json, Wire
from cudaview.errors import CommandError, CudaviewError
from cudaview.recipes.conversation import Conversation, Opening, keys_of
from cudaview.report.words import Face, error_text

_ABILITIES = (
    *("CancelRequest", "ConditionalBreakpoints", "ConfigurationDoneRequest", "DataBreakpoints", "DisassembleRequest"),
    *("EvaluateForHovers", "ExceptionInfoRequest", "FunctionBreakpoints", "HitConditionalBreakpoints", "LogPoints"),
    *("InstructionBreakpoints", "ReadMemoryRequest", "SetVariable", "StepBack", "SteppingGranularity"),
)
_AT_ONCE = ("pause", "cancel", "disconnect")  # these do not wait for the requests before them
_OF_EDITORS = ("name", "type", "request")
_UNNUMBERED = {"seq": 0, "command": ""}


class Server:
    def __init__(self, wire: Wire, options_for: Callable[[Opening], SessionOptions]) -> None:
        self._wire, self._options_for, self._client = wire, options_for, Initialize()
        self._handlers = handlers_of(self)
        self._running: Running | None = None
        self._lock = asyncio.Lock()  # which is taken in order
        self._tasks: dict[asyncio.Future[None], int | None] = {}  # each with its request's number
        self._in_hand: int | None = None
        self.ended = asyncio.Event()
        self._farewell: Json | None = None

    async def serve(self) -> None:
        loop = asyncio.get_running_loop()

        def listen() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has ended first
                for request in self._wire.requests():
                    loop.call_soon_threadsafe(self._take, request)
                loop.call_soon_threadsafe(self.ended.set)

        threading.Thread(target=listen, daemon=True).start()
        await self.ended.wait()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._running:
            await self._running.talk.close()
            if self._running.talk.job.harm:
                self._running.news.tell_findings()
        if self._farewell:
            self._wire.respond(self._farewell)

    def _spawn(self, work: Awaitable[None], number: int | None = None) -> None:
        self._tasks[task := asyncio.ensure_future(work)] = number
        task.add_done_callback(self._tasks.pop)

    def _take(self, request: Json | str) -> None:
        if isinstance(request, str):
            self._wire.respond(_UNNUMBERED, error=request)
        elif request["command"] == "disconnect":
            self._farewell = request
            self.ended.set()
        elif not self.ended.is_set():
            self._spawn(self._answer(request), request["seq"])

    async def _answer(self, request: Json) -> None:
        command, was_open = request["command"], self._running
        try:
            async with contextlib.nullcontext() if command in _AT_ONCE else self._lock:
                self._in_hand = self._in_hand if command in _AT_ONCE else request["seq"]
                if command not in self._handlers:
                    raise CommandError(f"cudaview has no `{command}`{'' if self._running else ' before a launch'}.")
                handler, kind = self._handlers[command]
                body = await handler(msgspec.convert(request.get("arguments") or {}, kind))
                self._wire.respond(request, body)
                if command in ("launch", "attach") and not was_open:
                    self._wire.event("initialized")
        except asyncio.CancelledError:
            self._wire.respond(request, error="cancelled")
        except msgspec.ValidationError as error:
            self._wire.respond(request, error=f"The arguments of `{command}` are not valid: {error}.")
        except CudaviewError as error:
            self._wire.respond(request, error=error_text(error, Face.RECIPE))
        except Exception as error:
            self._wire.respond(request, error=self._bug(error))

    def _bug(self, error: Exception) -> str:
        traceback.print_exc()
        if self._running:
            self._running.talk.job.session.take_bug()
        return f"A bug in cudaview: {error!r}. The session goes on."

    async def _follow(self, running: Running) -> None:
        while True:
            try:
                await running.wait_for_a_stop()
                async with self._lock:
                    await running.tell_of_stop()
            except Exception as error:
                running.news.say(self._bug(error), "stderr")
                await asyncio.sleep(1)

    @handles("initialize")
    async def initialize(self, arguments: Initialize) -> Json:
        self._client = arguments
        filters = [{"filter": name, "label": label} for name, label in FILTERS.items()]
        return {f"supports{name}": True for name in _ABILITIES} | {"exceptionBreakpointFilters": filters}

    @handles("launch", "attach")
    async def open(self, arguments: dict[str, Any]) -> None:
        if self._running:
            raise CommandError("A target is open already.")
        opening = keys_of(Opening, "a launch", _own_keys(arguments))
        talk = await Conversation.open(opening, self._options_for(opening))
        self._running = running = Running(talk, self._wire, self._client)
        for part in (running, running.threads, running.values, running.breakpoints):
            self._handlers |= handlers_of(part)
        self._spawn(self._follow(running))
        self._spawn(running.keep_telling())

    @handles("pause")
    async def pause(self, arguments: Arguments) -> None:
        """Interrupts the program, or else gives up a request that takes long, such as a rewind."""
        if self._running and self._running.talk.job.any_runs:
            self._spawn(self._running.talk.stop())
        elif self._lock.locked():
            await self.cancel(Cancel(request_id=self._in_hand))

    @handles("cancel")
    async def cancel(self, arguments: Cancel) -> None:
        for task, number in self._tasks.items():
            if number is not None and number == arguments.request_id:
                task.cancel()


def _own_keys(arguments: Json) -> Json:
    """An editor adds keys of its own, so only one that is nearly ours counts as a mistake."""
    known = Opening.key_names()
    return {
        key: value
        for key, value in arguments.items()
        if value not in ("", [], {}) and key not in _OF_EDITORS and difflib.get_close_matches(key, known, 1, 0.8)
    }
