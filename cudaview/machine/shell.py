"""One remote shell that answers requests in order. Any thread may ask, so several questions share a round trip."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

from cudaview.errors import LinkLost

_GRACE = 3  # seconds


class Shell:
    def __init__(self, argv: list[str], on_end: Callable[[str], None] = lambda why: None) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the shell
        # It stays in our session, since ssh asks for a password on the terminal.
        self._process = subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors, bufsize=0
        )
        self._mark, self._on_end, self._why = os.urandom(12).hex(), on_end, ""
        self._waiting: deque[Future[tuple[int, bytes]]] = deque()
        self._sending = threading.Lock()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def ask(self, script: str) -> tuple[int, bytes]:
        """The status and output of some shell code."""
        return self.send(script).result()

    def send(self, script: str) -> Future[tuple[int, bytes]]:
        """Asks without waiting, so that the next question shares the round trip."""
        answer: Future[tuple[int, bytes]] = Future()
        request = f"{{ {script}\n}} </dev/null 2>&1; echo {self._mark} $?\n".encode(errors="surrogateescape")
        assert self._process.stdin
        with self._sending:
            if self._why:
                raise LinkLost(self._why)
            self._waiting.append(answer)
            with contextlib.suppress(OSError, ValueError):  # the reader reports the end
                self._process.stdin.write(request)
        return answer

    def _read(self) -> None:
        assert self._process.stdout
        received, mark, searched = bytearray(), self._mark.encode(), 0
        while chunk := self._process.stdout.read(1 << 20):
            received += chunk
            while (at := received.find(mark, searched)) >= 0 and (end := received.find(b"\n", at)) >= 0:
                status = received[at + len(mark) : end].strip()
                if status.isdigit() and self._waiting:  # not our own request, echoed by a terminal
                    self._waiting.popleft().set_result((int(status), bytes(received[:at])))
                del received[: end + 1]
                searched = 0
            searched = max(0, len(received) - 64)
        self._process.wait()
        self._errors.seek(0)
        said = self._errors.read()[-600:].decode(errors="replace").strip().splitlines()
        with self._sending:
            self._why = " ".join(said[-3:]) or f"It ended with status {self._process.returncode}."
            self._on_end(self._why)
            while self._waiting:
                self._waiting.popleft().set_exception(LinkLost(self._why))

    def close(self, grace: float = _GRACE) -> None:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.close()
        try:
            self._process.wait(grace)
        except subprocess.TimeoutExpired:
            self._process.terminate()
        self._reader.join(_GRACE)
        if not self._reader.is_alive():
            self._process.stdout.close()
            self._errors.close()

    def abandon(self, why: str) -> None:
        """Fails those who wait, though the process may never end."""
        self._process.terminate()
        with self._sending:
            self._why = why
            while self._waiting:
                self._waiting.popleft().set_exception(LinkLost(why))
