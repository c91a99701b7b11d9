"""A machine that is reached through a Link. It needs a POSIX shell and the usual tools, and nothing of ours."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import posixpath
import re
import select
import shutil
import subprocess
import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from shlex import join, quote
from typing import BinaryIO, Literal

from cudaview.binary.source import Span
from cudaview.errors import CudaviewError, LinkLost
from cudaview.machine.base import FileInfo, Finished, Machine, Start, Terminal
from cudaview.machine.link import Link
from cudaview.machine.remote_file import STREAMED, ReadAhead, RemoteFile, RemoteStream
from cudaview.machine.shell import Shell

# In seconds: between heartbeats, until we give up on the remote side, and until it gives up on us.
BEAT, NEAR_PATIENCE, REMOTE_PATIENCE = 1.0, 8, 30
# In bytes: what comes with the opening of a file, and the least that is compressed.
_HEAD, _WORTH_PACKING = 4096, 1 << 16
_READY = "cudaview-is-ready"


class RemoteMachine(Machine):
    tool_folders = ("/usr/local/cuda/bin",)

    def __init__(self, link: Link) -> None:
        self.link, self.name, self._scratch = link, link.name, ""
        self._ahead = ReadAhead({}, self._ask_for)
        self._connect()

    def _connect(self) -> None:
        self._closed = closed = threading.Event()
        shell = Shell(self.link.first_shell(), lambda why: self._lose(why, closed))
        try:
            self._settle_in(shell)
        except BaseException as error:
            closed.set()
            shell.close(0)
            self.link.close()
            if isinstance(error, LinkLost):
                hint = " The prefix must pass its input on, as `docker exec -i` does." if self.link.via else ""
                raise CudaviewError(f"cannot reach {self.name}: {error}{hint}") from error
            raise
        self._shell, self.lost = shell, ""  # until now, other threads met the old one, which refuses
        self._keeper = threading.Thread(target=self._keep_alive, args=[closed], daemon=True)
        self._keeper.start()

    def _settle_in(self, shell: Shell) -> None:
        functions = Path(__file__).with_name("remote.sh").read_text()
        shell.send(":")  # takes whatever a login script prints
        if self.link.via:
            self._refuse_several_shells(shell)
        _, said = shell.ask(f"eval {quote(functions)}; printf '%s\\0' \"$PWD\"; cat /proc/self/environ")
        self._home, *variables = os.fsdecode(said).split("\0")
        self.environ = environ = dict(entry.split("=", 1) for entry in variables if "=" in entry)
        old = f"end_all {quote(self._scratch)}; " if self._scratch else ""  # may still hold an attached process
        parents = join(self.scratch_parents())
        make = f'for p in {parents}; do d=$(mktemp -d "$p/cudaview-XXXXXX" 2>/dev/null) && break; done'
        made = shell.send(f'{old}{make} && printf %s {quote(functions)} >"$d/remote.sh" && printf %s "$d"')
        ask_login = """limited 10 "${SHELL:-sh}" -lc 'echo; env | grep ^PATH='"""
        _, said = shell.ask(f"command -v cuda-gdb >/dev/null || {ask_login}")
        status, scratch = made.result()
        if status or not scratch:
            raise CudaviewError(f"no temporary folder can be written on {self.name}. Set TMPDIR there")
        self._scratch = os.fsdecode(scratch)
        if login := re.search(r"(?m)^PATH=(.*)$", os.fsdecode(said)):
            environ["PATH"] = f"{environ.get('PATH', '')}:{login[1]}".strip(":")

    def _refuse_several_shells(self, shell: Shell) -> None:
        # srun starts one for each task, and each of them answers.
        who = "echo $$@$(uname -n 2>/dev/null)"
        first = shell.send(who)
        second = shell.send(f"sleep 0.05; {who}")
        if len(first.result()[1].split()) != 1 or first.result() != second.result():
            raise CudaviewError(f"{self.name} starts more than one shell. For srun, add: -N1 -n1")

    def call(self, function: str, *args: str) -> bytes:
        """The input that makes a new shell run a function of remote.sh."""
        return os.fsencode(f'd={quote(self._scratch)}; . "$d/remote.sh"; {join([function, *args])}\n')

    def _keep_alive(self, closed: threading.Event) -> None:
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        keeper = subprocess.Popen(self.link.shell(), 0, stdin=pipe, stdout=pipe, stderr=nowhere, start_new_session=True)
        assert keeper.stdin and keeper.stdout
        with contextlib.suppress(OSError):
            keeper.stdin.write(self.call("keeper", str(REMOTE_PATIENCE)))
            silent, started = 0, False  # counted in beats, since this process may itself be held up
            while not closed.wait(BEAT):
                if select.select([keeper.stdout], [], [], 0)[0]:
                    if not keeper.stdout.read(1 << 16):
                        self._lose("The remote side has closed it.", closed)
                    silent, started = 0, True
                elif started and not self.link.watches_itself and (silent := silent + 1) * BEAT > NEAR_PATIENCE:
                    self._lose(f"Nothing has come back for {NEAR_PATIENCE} seconds.", closed)
                if started:
                    keeper.stdin.write(b"\n")
        keeper.stdin.close()
        try:
            keeper.wait(0 if self.lost else 20)  # while it clears up
        except subprocess.TimeoutExpired:
            keeper.kill()
            keeper.wait()
        keeper.stdout.close()

    def _lose(self, why: str, closed: threading.Event) -> None:
        if not closed.is_set():
            self.lost = why
            closed.set()
            if threading.current_thread() is getattr(self, "_keeper", None):
                self._shell.abandon(why)
            for listener in self.on_lost:
                listener()

    def reconnect(self) -> None:
        self.close()
        self._connect()

    def close(self) -> None:
        self._closed.set()
        self._keeper.join()
        self._shell.close(0 if self.lost else 3)
        self.link.close()

    def new_shell(self) -> list[str]:
        return self.link.shell()

    def with_users_terminal(self, argv: list[str]) -> list[str]:
        return self.link.with_users_terminal(argv)

    def describe(self) -> dict[str, str]:
        return {key: value for key, value in (("ssh", self.link.host), ("via", join(self.link.via))) if value}

    def command(self, argv: Sequence[str], env: Mapping[str, str], process: int = 0) -> Start:
        return Start(self.link.shell(), None, self.call("debugger", self.folder_for(process), *_with(env, argv)))

    def signal_debugger(self, pid: int, name: str, process: int = 0) -> None:
        self._shell.ask(f'kill -s {quote(name)} "$(cat {quote(self.folder_for(process))}/debugger)"')

    async def open_terminal(self, on_output: Callable[[bytes], None]) -> Terminal:
        from cudaview.machine.remote_terminal import RemoteTerminal  # asyncio is slow to import

        return await RemoteTerminal.open(self, on_output)

    def run(self, argv: Sequence[str], env: Mapping[str, str] = {}, timeout: float | None = None) -> Finished:
        status, said = self._shell.ask(join([*(("limited", str(timeout)) if timeout else ()), *_with(env, argv)]))
        return Finished(status, said.decode(errors="replace"))

    def shell(self, line: str) -> Finished:
        with contextlib.closing(Shell(self.link.shell())) as own:  # so that it holds nothing else up
            own.ask(":")
            status, printed = own.ask(join(["sh", "-c", line]))
            return Finished(status, printed.decode(errors="replace"))

    def receive(self, data: BinaryIO, name: str = "input") -> str:
        path, pipe = f"{self._scratch}/{name}", subprocess.PIPE
        with subprocess.Popen(self.link.shell(), stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as shell:
            assert shell.stdin and shell.stdout
            shell.stdin.write(os.fsencode(f"echo {_READY}; exec cat >{quote(path)}\n"))
            shell.stdin.flush()
            # Until then the shell would take the data for commands.
            if any(line.rstrip().endswith(_READY.encode()) for line in shell.stdout):
                shutil.copyfileobj(data, shell.stdin)
        if shell.returncode:
            raise OSError(errno.EIO, f"it could not be copied to {self.name}")
        return path

    def stat(self, path: str) -> FileInfo | None:
        return self.stat_all([path])[0]

    def stat_all(self, paths: Sequence[str]) -> list[FileInfo | None]:
        def info(kind: str, size: str = "", time: str = "", rights: str = "") -> FileInfo | None:
            if kind == "-":
                return None
            return FileInfo(_KINDS[kind], int(size), float(time), "r" in rights, "x" in rights, "w" in rights)

        _, listing = self._shell.ask(join(["describe", *map(self._expand_tilde, paths)]))
        return [info(*line.split()) for line in listing.decode().splitlines()]

    def read(self, path: str, size: int, offset: int = 0) -> bytes:
        asked = None if offset else self._ahead.take(path, size)
        status, data = (asked or self._ask_for(path, size, offset)).result()
        if status:
            raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)
        return data

    def _ask_for(self, path: str, size: int, offset: int = 0) -> Future[tuple[int, bytes]]:
        file = quote(self.absolute(path))
        start = f"tail -c +{offset + 1} {file} 2>/dev/null | head -c {size}"
        return self._shell.send(f"[ -r {file} ] && {start if offset else f'head -c {size} {file} 2>/dev/null'}")

    def read_ahead(self, sizes: Mapping[str, int]) -> None:
        self._ahead = ReadAhead(sizes, self._ask_for)

    def open(self, path: str) -> RemoteFile:
        file = self.absolute(path)
        status, said = self._shell.ask(f"{join(['measure', file])} && head -c {_HEAD} {quote(file)}")
        if status:
            raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)
        size, _, head = said.partition(b"\n")
        return RemoteFile(file, int(size), head[: int(size)], self._fetch)

    def _fetch(self, path: str, spans: Sequence[Span]) -> bytes:
        ranges = join(["ranges", path, *(f"{span.offset + 1}:{span.size}" for span in spans)])
        if sum(span.size for span in spans) < _WORTH_PACKING:
            return self._shell.ask(ranges)[1]
        # A dump's tables shrink to a tenth. With no gzip there, the shell says so and nothing has been read.
        status, packed = self._shell.ask(f"command -v gzip >/dev/null && {ranges} | gzip -1")
        return self._shell.ask(ranges)[1] if status else zlib.decompress(packed, wbits=31)

    def stream(self, path: str) -> io.BufferedReader:
        if size := self._ahead.size_of(path):
            return io.BufferedReader(io.BytesIO(self.read(path, size)))
        return io.BufferedReader(RemoteStream(path, self.read, lambda: self.open(path).size), STREAMED)

    def paths_under(self, folder: str, most: int) -> list[str]:
        start = self.absolute(folder)
        status, said = self._shell.ask(join(["paths_under", start, str(most)]))
        if status:
            raise CudaviewError(f"{folder} cannot be listed, since {self.name} has no `find`. Name the dumps or logs")
        found = (path.replace("\1", "\n") for path in os.fsdecode(said).split("\n")[:-1])
        return [posixpath.join(folder, name) for path in found if (name := path.removeprefix(start).lstrip("/"))]

    def glob(self, pattern: str) -> list[str]:
        said = self._shell.ask(f"""for p in {_pattern(pattern)}; do [ -e "$p" ] && printf '%s\\0' "$p"; done""")[1]
        return sorted(os.fsdecode(said).split("\0")[:-1])

    def links(self, pattern: str) -> dict[str, str]:
        listing = f"printf '%s\\0' {_pattern(pattern)} | LC_ALL=C QUOTING_STYLE=literal xargs -0 ls -ld -- 2>/dev/null"
        return dict(re.findall(r"(?m)^l[^/]* (/.*?) -> (.*)$", os.fsdecode(self._shell.ask(listing)[1])))

    def free_space(self, folder: str) -> int | None:
        free = re.search(r"(\d+)\s+\d+%", self.run(["df", "-Pk", "--", folder]).output)
        return int(free[1]) << 10 if free else None

    def absolute(self, path: str) -> str:
        return posixpath.join(self._home, re.sub(r"^(\./)+", "", self._expand_tilde(path)))

    def _expand_tilde(self, path: str) -> str:
        """Does what a remote shell would do with `~` and `~/`. It never gets to, since every path reaches it quoted."""
        if path != "~" and not path.startswith("~/"):
            return path
        home = self.environ.get("HOME") or self._home
        return posixpath.join(home, path.removeprefix("~").lstrip("/"))

    def scratch(self) -> str:
        return self._scratch


_KINDS: dict[str, Literal["file", "folder", "other"]] = {"file": "file", "folder": "folder", "other": "other"}


def _with(env: Mapping[str, str], argv: Sequence[str]) -> list[str]:
    # env would take a program with = in its path for a variable.
    return ["env", *(f"{name}={value}" for name, value in env.items()), "sh", "-c", 'exec "$0" "$@"', *argv]


def _pattern(pattern: str) -> str:
    """All is quoted but its wildcards."""
    return "".join(
        part if n % 2 else part and quote(part) for n, part in enumerate(re.split(r"(\*|\[[\w-]+\])", pattern))
    )
