"""Work that blocks, beside the event loop."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from cudaview.errors import CommandError

T = TypeVar("T")
Tick = Callable[[int], None]


async def in_own_thread(work: Callable[[], T]) -> T:
    """Runs work that waits for answers which need the loop's pool of threads, and so must not fill that."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


class Ticker:
    """Passes a thread's progress on to the loop, and ends that thread at its next tick once it is stopped."""

    def __init__(self, tell: Tick) -> None:
        self._loop, self._tell, self._is_stopped = asyncio.get_running_loop(), tell, False

    def __call__(self, done: int) -> None:
        if self._is_stopped:
            raise CommandError("It was stopped.")
        self._loop.call_soon_threadsafe(lambda: self._is_stopped or self._tell(done))

    def __enter__(self) -> Ticker:
        return self

    def __exit__(self, *error: object) -> None:
        self._is_stopped = True
