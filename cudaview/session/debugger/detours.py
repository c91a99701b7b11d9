"""Stops that cudaview has asked for, and not the user. It deals with each, and the program seems to run on."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from cudaview.errors import CommandError
from cudaview.mi import code, control
from cudaview.mi.control import Motion
from cudaview.mi.controller import Controller
from cudaview.model.stops import Reason, Stop
from cudaview.session.state.tracker import Tracker


class Onward(NamedTuple):
    motion: Motion = Motion.CONTINUE
    location: str = ""


class Detour(Protocol):
    def claims(self, stop: Stop) -> bool: ...

    async def take(self, stop: Stop) -> Stop | Onward:
        """Gives the stop to show, or else the way to go on."""


class Detours:
    def __init__(self, mi: Controller, tracker: Tracker, detours: Sequence[Detour], show: Callable[[Stop], None]):
        self._mi, self._tracker, self._detours, self._show = mi, tracker, detours, show
        self._is_stopped = self._is_interrupted = False

    def stopped(self, stop: Stop) -> None:
        if self._is_stopped:  # an attach has a stop of its own
            return
        if detour := next((detour for detour in self._detours if detour.claims(stop)), None):
            self._is_stopped = True
            self._tracker.spawn(self._take(detour, stop))
        else:
            self._arrive(stop)

    async def interrupt(self) -> None:
        """Stops the program. In the middle of a detour there is nothing to signal, so that ends where it is."""
        self._is_interrupted = True
        if not self._is_stopped:
            await control.interrupt(self._mi)

    async def _take(self, detour: Detour, stop: Stop) -> None:
        try:
            outcome = await detour.take(stop)
            if isinstance(outcome, Stop):
                self._arrive(outcome)
            elif self._is_interrupted:
                self._arrive(Stop(Reason.INTERRUPT, thread=await code.current_thread(self._mi)))
            else:
                self._is_stopped = False
                await control.resume(self._mi, *outcome)
        except CommandError:
            with contextlib.suppress(CommandError):  # if cuda-gdb has ended, that is reported as such
                self._arrive(Stop(Reason.OTHER, thread=await code.current_thread(self._mi)))

    def _arrive(self, stop: Stop) -> None:
        self._is_stopped = self._is_interrupted = False
        self._show(stop)
