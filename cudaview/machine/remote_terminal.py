"""The terminal of a program on another machine: ssh's own, or one made by `script`, or failing those two pipes."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Callable
from shlex import quote
from typing import TYPE_CHECKING

from cudaview.errors import CudaviewError

if TYPE_CHECKING:
    from cudaview.machine.remote import RemoteMachine

# The shell that holds the terminal already controls it, which does the program no harm.
_HARMLESS = b'&"warning: GDB: Failed to set controlling terminal: Operation not permitted\\n"\r\n'


class RemoteTerminal:
    def __init__(
        self,
        machine: RemoteMachine,
        process: asyncio.subprocess.Process,
        path: str,
        mark: bytes,
        on_output: Callable[[bytes], None],
    ) -> None:
        self._machine, self._process, self._mark = machine, process, b"\1" + mark
        self.path, self.redirection, self._sink = path, "", path
        if path == "pipes":
            source, self._sink = f"{machine.scratch()}/in", f"{machine.scratch()}/out"
            self.path, self.redirection = "", f"<{quote(source)} >{quote(self._sink)} 2>&1"
        self._caught_up = asyncio.Event()
        self._reader = asyncio.create_task(self._read(on_output))

    @classmethod
    async def open(cls, machine: RemoteMachine, on_output: Callable[[bytes], None]) -> RemoteTerminal:
        mark, link, script = os.urandom(8).hex(), machine.link, f"{machine.scratch()}/terminal.sh"
        holder = os.fsdecode(machine.call("hold_terminal", mark))
        await asyncio.to_thread(machine.write, script, holder)
        ways = [(link.on_a_terminal(script), b"")] if not link.via else []
        by_script = ["env", "SHELL=/bin/sh", "script", "-qfc", f"exec sh {quote(script)}", "/dev/null"]
        ways += [(link.shell(), machine.call("exec", *by_script)), (link.shell(), machine.call("hold_pipes", mark))]
        for argv, preamble in ways:
            pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
            process = await asyncio.create_subprocess_exec(
                *argv, stdin=pipe, stdout=pipe, stderr=nowhere, start_new_session=True
            )
            assert process.stdin and process.stdout
            process.stdin.write(preamble)
            try:
                with contextlib.suppress(asyncio.IncompleteReadError):
                    await process.stdout.readuntil(mark.encode())
                    if (path := (await process.stdout.readline()).decode().strip()).startswith(("/dev/", "pipes")):
                        return cls(machine, process, path, mark.encode(), on_output)
            except asyncio.CancelledError:
                await _end(process)
                raise
            await _end(process)
        raise CudaviewError(f"{machine.name} gives the program neither a terminal nor pipes.")

    async def _read(self, on_output: Callable[[bytes], None]) -> None:
        assert self._process.stdout
        ours, held = (_HARMLESS, self._mark), b""
        while data := await self._process.stdout.read(1 << 16):
            whole = held + data
            data = whole.replace(self._mark, b"").replace(_HARMLESS, b"")
            # Either may come in pieces.
            cut = next(
                (at for text in ours if (at := data.rfind(text[:1])) >= 0 and text.startswith(data[at:])), len(data)
            )
            on_output(data[:cut])
            held = data[cut:]
            if self._mark in whole:
                self._caught_up.set()
            await asyncio.sleep(0)  # a flood is always ready to be read
        self._caught_up.set()

    def write(self, data: bytes) -> None:
        if self._process.stdin and not self._process.stdin.is_closing():
            self._process.stdin.write(data)

    def drain(self) -> None:
        pass

    async def catch_up(self) -> None:
        """Waits for the output so far, by sending a mark after it the same way."""
        if not self._reader.done():
            self._caught_up.clear()
            send = ["sh", "-c", 'printf %s "$0" >>"$1"', self._mark.decode(), self._sink]
            if not (await asyncio.to_thread(self._machine.run, send)).status:
                await self._caught_up.wait()

    async def close(self) -> None:
        self._reader.cancel()
        await asyncio.wait([self._reader])
        await _end(self._process)


async def _end(process: asyncio.subprocess.Process) -> None:
    assert process.stdin
    process.stdin.close()
    with contextlib.suppress(ProcessLookupError):
        process.terminate()
    # A shared ssh connection holds these pipes until the remote end closes, so the process alone is not waited for.
    process._transport.close()  # type: ignore[attr-defined]  # noqa: SLF001
    await asyncio.sleep(0)  # in which they close
