"""One cuda-gdb process under asyncio. Commands are pipelined, and replies are matched to them by token."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import os
import re
import signal
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from cudaview.errors import CommandError, CudaviewError, DebuggerGone
from cudaview.mi import events, syntax
from cudaview.mi.syntax import Payload, Record
from cudaview.mi.transcript import Transcript

LONGEST_LINE = 1 << 28
EXIT_GRACE = 3.0  # seconds for cuda-gdb to let go of its program, before it is killed
SKIPPED = "Skipped, because this crashed cuda-gdb."
UNREADABLE = "That memory cannot be read. A dump has global memory only with: cudaview catch --memory"


@dataclass
class Reply:
    kind: str = ""  # done, running, connected, exit or error; gone if cuda-gdb ended first
    payload: Payload = field(default_factory=dict)
    console: str = ""
    log: str = ""

    @property
    def error(self) -> str:
        if self.kind not in ("error", "gone"):
            return ""
        message = str(self.payload.get("msg", "")).strip()
        return UNREADABLE if re.search(r"read_(generic|global)_memory", message) else message

    def checked(self) -> Reply:
        if self.kind in ("error", "gone"):
            raise (DebuggerGone if self.kind == "gone" else CommandError)(self.error)
        return self


@dataclass
class _Pending:
    token: int
    command: str
    aloud: bool
    future: asyncio.Future[Reply]
    reply: Reply = field(default_factory=Reply)


class Controller:
    def __init__(
        self,
        process: asyncio.subprocess.Process,
        on_event: Callable[[events.Event], None],
        transcript: Transcript | None,
        preamble: bytes,
    ) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process, self._stdin = process, process.stdin
        self._on_event = on_event
        self._transcript = transcript.write if transcript else lambda line: None
        self._tokens = itertools.count(1)
        self._pending: deque[_Pending] = deque()
        self._unfinished = ""
        self._gone = self._answered = False
        self._complaint = ""
        self.forbidden: Collection[str] = ()  # only a command that the user typed gets past.
        self.process = 0  # the number that its program has among those of a job
        self.frame_level = 0  # the selected frame, for queries that must put it back
        self.resumes = 0
        self.on_said: Callable[[str], object] = lambda text: None  # for one who must react in the middle of a command
        # The shell that reads a preamble would read on into our commands, so they wait for cuda-gdb's first prompt.
        self._held: list[bytes] | None = [] if preamble else None
        self._stdin.write(preamble)
        self._reader = asyncio.create_task(self._read(process.stdout, process.stderr))

    @classmethod
    async def start(
        cls,
        argv: Sequence[str],
        env: Mapping[str, str] | None,
        on_event: Callable[[events.Event], None],
        transcript: Transcript | None = None,
        preamble: bytes = b"",
    ) -> Controller:
        pipe = asyncio.subprocess.PIPE
        try:
            # Its own session keeps the terminal's Ctrl-C and hang-up away from it.
            process = await asyncio.create_subprocess_exec(
                *argv, env=env, stdin=pipe, stdout=pipe, stderr=pipe, limit=LONGEST_LINE, start_new_session=True
            )
        except OSError as error:
            raise CudaviewError(f"cannot start {argv[0]}: {error.strerror}. Name another with --gdb PATH") from error
        return cls(process, on_event, transcript, preamble)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def busy(self) -> bool:
        return bool(self._pending)

    @property
    def _in_hand(self) -> str:
        return self._pending[0].command if self._pending else ""

    def send(self, command: str, aloud: bool = False, body: Sequence[str] = ()) -> asyncio.Future[Reply]:
        """Writes a command at once. The future never fails: an error is a kind of reply.

        What an `aloud` command prints is meant for the user. `body` is the lines of a `commands` or `define` block.
        """
        assert "\n" not in command, "text must be quoted"
        pending = _Pending(next(self._tokens), command, aloud, asyncio.get_running_loop().create_future())
        if self.forbidden and not aloud and command in self.forbidden:
            self._resolve(pending, "error", {"msg": SKIPPED})
            return pending.future
        self._pending.append(pending)
        if self._gone:
            self._fail_pending()
        else:
            text = "\n".join([f"{pending.token}{command}", *body])
            self._transcript(text)
            self._write(f"{text}\n".encode(errors="surrogateescape"))
        return pending.future

    def _write(self, data: bytes) -> None:
        if self._held is not None:
            self._held.append(data)
        elif not self._stdin.is_closing():
            self._stdin.write(data)

    async def call(self, command: str, aloud: bool = False) -> Payload:
        return (await self.send(command, aloud)).checked().payload

    async def text(self, command: str) -> str:
        """What a console command prints."""
        return (await self.send(syntax.console(command))).checked().console

    async def hang_up(self, grace: float) -> bool:
        """Ends its input, and says whether it has ended in time.

        At the end of its input cuda-gdb kills a program that it launched, and detaches from any other.
        """
        self._stdin.close()
        await asyncio.wait([self._reader], timeout=grace)
        return self._reader.done()

    async def close(self, grace: float = EXIT_GRACE) -> None:
        await self.hang_up(grace)
        self.kill()
        await self._reader

    def kill(self) -> None:
        if not self._reader.done():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)

    async def _read(self, stdout: asyncio.StreamReader, stderr: asyncio.StreamReader) -> None:
        errors = asyncio.create_task(self._read_errors(stderr))
        try:
            while (line := await stdout.readline()).endswith(b"\n"):
                self._take(line.decode(errors="replace").rstrip("\r\n"))
        except BaseException:
            self.kill()
            raise
        finally:
            await errors
            self._stdin.close()
            status = await self._process.wait()
            self._gone = True
            self._on_event(events.Gone(status, self._in_hand))
            self._fail_pending()

    async def _read_errors(self, stderr: asyncio.StreamReader) -> None:
        while line := (await stderr.readline()).decode(errors="replace"):
            self._transcript(line.rstrip("\n"))
            self._on_event(events.Said(line, is_log=True, command=self._in_hand))

    def _take(self, line: str) -> None:
        self._transcript(line)
        prompt = line.rstrip() == "(gdb)"
        if prompt and not self._unfinished:
            if self._complaint.strip() not in ("", "Quit") and not self._answered:
                self._on_event(events.Stalled(self._complaint.strip()))
            self._complaint, self._answered = "", False
            if (held := self._held) is not None:
                self._held = None
                self._write(b"".join(held))
            return
        # Before 12.8, some results hold a raw newline inside a string.
        line, self._unfinished = self._unfinished + line, ""
        try:
            record = syntax.parse(line)
        except syntax.Malformed as malformed:
            if malformed.unfinished and not prompt:
                self._unfinished = line + "\n"
                return
            message = f"cuda-gdb sent a reply that cannot be read: {line[:200]}"
            record = (
                Record("^", "error", {"msg": message}, malformed.token) if malformed.token else Record("&", message)
            )
        self._complaint = (self._complaint + record.text)[-2000:] if record.kind == "&" else ""
        if record.kind == "^":
            self._answered = True
            self._answer(record)
        elif record.kind in ("*", "="):
            if event := events.from_record(record, self.process):
                self._on_event(event)
        elif record.kind == "~" and (event := events.kernel_event(record.text)):
            self._on_event(event)
        else:
            self._hear(record)

    def _hear(self, record: Record) -> None:
        # Stream records have no token. They belong to the oldest command that is still unanswered.
        is_log = record.kind == "&"
        oldest = self._pending[0] if self._pending else None
        if oldest and is_log:
            oldest.reply.log += record.text
        elif oldest:
            oldest.reply.console += record.text
        quiet = bool(oldest and not oldest.aloud)
        self.on_said(record.text)
        self._on_event(events.Said(record.text, is_log, quiet, self._in_hand))

    def _answer(self, record: Record) -> None:
        if record.token is None or not any(pending.token == record.token for pending in self._pending):
            if record.text == "error":  # after ^running: the run has failed, and no *stopped will come
                self._on_event(events.RunFailed(str(record.payload.get("msg", ""))))
            return
        # Replies come in order, so one that was passed over never will: 13.2 sends none for an attach.
        while (pending := self._pending.popleft()).token != record.token:
            self._resolve(pending, "done", {})
        self._resolve(pending, record.text, record.payload)
        if record.text == "error":
            self._on_event(events.Refused(pending.reply.error))
        elif record.text == "running":
            self.frame_level, self.resumes = 0, self.resumes + 1
            self._on_event(events.Running())

    def _fail_pending(self) -> None:
        while self._pending:
            self._resolve(self._pending.popleft(), "gone", {"msg": "cuda-gdb has ended."})

    @staticmethod
    def _resolve(pending: _Pending, kind: str, payload: Payload) -> None:
        pending.reply.kind, pending.reply.payload = kind, payload
        if not pending.future.cancelled():
            pending.future.set_result(pending.reply)
