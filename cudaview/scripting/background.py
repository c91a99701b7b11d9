"""An event loop in a thread of its own, so that its callers need none, and may be in another's, as a notebook is."""

from __future__ import annotations

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Background:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._start()

    def _start(self) -> None:
        self._thread = threading.Thread(target=self._loop.run_forever, name="cudaview", daemon=True)
        self._thread.start()

    def _stop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def wait_for(self, work: Coroutine[Any, Any, T], halt: Callable[[], Coroutine[Any, Any, None]] | None = None) -> T:
        """After Ctrl-C, it gives the work up and waits for `halt`, so that the session can still be used."""

        def cancel() -> None:
            # Ctrl-C may come before the work's future is at hand, so its task is looked up.
            for task in asyncio.all_tasks(self._loop):
                if task.get_coro() is work:
                    task.cancel()

        try:
            return asyncio.run_coroutine_threadsafe(work, self._loop).result()
        except KeyboardInterrupt:
            self._loop.call_soon_threadsafe(cancel)
            if halt:
                concurrent.futures.wait([asyncio.run_coroutine_threadsafe(halt(), self._loop)])
            raise

    def in_this_thread(self, work: Coroutine[Any, Any, T]) -> T:
        """For work that handles signals, which only the main thread can."""
        self._stop()
        try:
            return self._loop.run_until_complete(work)
        finally:
            self._start()

    def close(self) -> None:
        self._stop()
        self._loop.close()
