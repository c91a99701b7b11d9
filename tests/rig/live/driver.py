"""The program's side of the mock driver: runs the Machine and answers the calls of the mock libcuda."""

from __future__ import annotations

import contextlib
import errno
import os
import select
import signal
import socket
import sys
import time
from collections import deque
from dataclasses import replace
from pathlib import Path
from struct import pack, unpack

from cudaview.emulator.state import ASSERT, ILLEGAL_ADDRESS, ILLEGAL_INSTRUCTION, MISALIGNED, OUT_OF_RANGE, TRAP
from tests.rig.cubin import CODE_BASE, Cubin
from tests.rig.dumpfile import Dump
from tests.rig.interpreter.capture import captured
from tests.rig.interpreter.habits import Habits
from tests.rig.interpreter.machine import BadAddress, Machine
from tests.rig.live.coredump import Dumper

CONTEXT, HEAP = 0x55D0_0000_1000, 0x7F39_0000_0000
# CUDBGEventKind
LOADED, KERNEL_READY, CTX_CREATE, CTX_DESTROY, ATTACHED, UNLOADED, ALL_SUSPENDED = 1, 2, 7, 8, 10, 12, 14
FUNCTIONS_LOADED = 13
SMS = int(os.environ.get("MOCK_CUDA_SMS", 4))  # at most 64, since their masks are one word
WAVE = 5  # rounds between two waves of warps
INVALID_VALUE = 1  # a CUresult, as are these
RESULTS = {ILLEGAL_ADDRESS: 700, OUT_OF_RANGE: 700, ASSERT: 710, ILLEGAL_INSTRUCTION: 715, MISALIGNED: 716, TRAP: 719}


class KernelFailed(Exception):
    """args[0] is the exception that the kernel raised."""


def read_exactly(fd: int, size: int) -> bytes:
    data = b""
    while len(data) < size:
        data += (more := os.read(fd, size - len(data)))
        if not more:
            raise EOFError
    return data


def opened(fifo: Path, reader: int) -> int:
    """Opens a FIFO for writing, unless the process that is to read it ends first."""
    while True:
        try:
            descriptor = os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            os.kill(reader, 0)
            time.sleep(0.002)
        else:
            os.set_blocking(descriptor, True)
            return descriptor


class Driver:
    def __init__(self, host: int, side_door: int, major: int, log) -> None:
        self.major = major  # of the compute capability
        self.side_door, self.attaching, self.detaching = socket.socket(fileno=side_door), False, False
        self.gpu, self.modules, self.grid, self.grid_info = Machine(sms=SMS), [], 0, b""
        self.gpu.habits, self.rounds = Habits.from_environment(), 0
        self.is_lazy = os.environ.get("CUDA_MODULE_LOADING") != "EAGER"
        self.loaded: list[list[str]] = []  # the functions of each module, in the order of their loading
        self.host, self.call, self.tid = socket.socket(fileno=host), None, 0
        self.requests = self.replies = self.callbacks = None
        self.events, self.unacknowledged, self.owes_attached = deque(), False, False
        self.attached = self.catching_up = self.suspended = self.report_launches = self.report_suspends = False
        self.log, self.program, self.dumper, self.trigger = log, os.getppid(), None, None

    def serve(self) -> None:
        while self.host or self.attached:
            busy = self.host and self.run()
            if self.call:
                self.continue_call()
            sources = [source for source in (self.requests, self.host, self.trigger, self.side_door) if source]
            for source in select.select(sources, [], [], 0 if busy else None)[0]:
                if source is self.trigger:
                    os.read(self.trigger, 1 << 16)
                    self.dump() if self.dumper.is_on else None
                elif source is self.side_door:
                    self.answer_knock()
                else:
                    self.start_call() if source is self.host else self.answer()
        if self.trigger:
            self.dumper.pipe.unlink(missing_ok=True)

    def answer_knock(self) -> None:
        if not (message := self.side_door.recv(8)):
            self.side_door = None
            return
        debugger, session = unpack("<2I", message)
        self.attaching, self.detaching = bool(debugger), not debugger
        self.side_door.send(b"1")
        if self.dumper:
            self.dumper.is_on = not debugger and self.gpu.habits.dumps_after_detach
        if debugger and self.dumper and (self.dumper.on_exception or self.trigger):
            print("CUDA coredump is not supported with late attach. Disabling coredump.", file=sys.stderr)
        if debugger:
            time.sleep(0.5)  # a real back end takes longer to start than cuda-gdb's call takes to return
            try:
                self.open_pipes(debugger, session)
            except (
                FileNotFoundError,
                ProcessLookupError,
            ):  # cuda-gdb has another TMPDIR and will time out, or has died
                self.lose_debugger()

    def replay_history(self, version: tuple[int, ...]) -> None:
        """A debugger that attaches has missed these events."""
        self.attaching, self.catching_up, self.report_suspends = False, True, version >= (13, 0)
        self.post(CTX_CREATE, pack("<2IQ", 0, self.tid, CONTEXT))
        for number, module in enumerate(self.modules, 1):
            self.post(LOADED, pack("<I4QI", 0, CONTEXT, number, len(module.relocated), number, 0))
        if self.gpu.habits.lists_kernels_late:
            self.post(ATTACHED, b"")
        else:
            self.owes_attached = True

    def let_go(self) -> None:
        self.gpu.breakpoints.clear()
        self.events.clear()
        self.requests, self.unacknowledged, self.owes_attached = None, False, False

    def lose_debugger(self) -> None:
        """Whether a real driver lets its program go on is not known. The probe `end_of_an_attached_debugger` asks."""
        self.attached = self.attaching = self.suspended = self.catching_up = False
        self.let_go()

    def image(self, number: int) -> Cubin:
        module = self.modules[number - 1]
        return module.with_only(self.loaded[number - 1]) if self.is_lazy else module

    def open_pipes(self, debugger: int, session: int) -> None:
        folder = Path(os.environ.get("TMPDIR", "/tmp"), f"cuda-dbg/{debugger}/session{session}")
        os.mkfifo(folder / "pipe.1000.999", 0o600)
        self.requests = os.open(folder / "pipe.1000.999", os.O_RDONLY | os.O_NONBLOCK)
        os.set_blocking(self.requests, True)
        self.replies, self.callbacks = (opened(folder / name, debugger) for name in ("pipe.999.1000", "pipe.1001.1002"))

    def state(self, flags: tuple[str, ...]) -> Dump:
        cubin = self.image(self.modules.index(self.gpu.grid.cubin) + 1)
        host_thread = int.from_bytes(self.grid_info[12:16], "little")
        return replace(captured(self.gpu, flags), cubin=cubin, host_thread=host_thread)

    def dump(self) -> None:
        if self.gpu.warps:
            self.dumper.dump(self.state(self.dumper.flags), self.gpu)
        if "skip_abort" not in self.dumper.flags and os.getppid() == self.program:
            os.kill(self.program, signal.SIGABRT)

    def run(self) -> bool:
        """Give a resumed device one round; suspend it and tell the debugger if a warp breaks or faults."""
        if self.suspended or self.events or self.unacknowledged:
            return False
        if self.owes_attached:  # at a stop of its own, for which cuda-gdb reads the warps again
            self.owes_attached = False
            self.post(ATTACHED, b"")
        if self.events or self.gpu.faulted:
            return False
        self.rounds, waves = self.rounds + 1, self.gpu.habits.waves
        started = [warp for warp in self.gpu.warps.values() if (warp.sm + warp.slot) % waves * WAVE < self.rounds]
        moved = self.gpu.advance(started) or len(started) < len(self.gpu.warps)
        broken = any(w.broken for w in self.gpu.warps.values())
        if self.attached and (broken or self.gpu.faulted):
            self.suspended, excepted = True, any(warp.exception for warp in self.gpu.warps.values())
            self.post(ALL_SUSPENDED, pack("<2Q", broken, excepted)) if self.report_suspends else self.notify()
        elif self.gpu.faulted and self.dumper and self.dumper.is_on and self.dumper.on_exception:
            self.dump()
        return moved

    def notify(self, terminate: bool = False) -> None:
        with contextlib.suppress(BrokenPipeError):  # the end of its requests follows
            os.write(self.callbacks, pack("<3I", self.tid, terminate, 0))

    def post(self, kind: int, body: bytes) -> None:
        if self.attached:
            self.events.append(pack("<I", kind) + body.ljust(88, b"\0"))
            self.notify()

    # Driver calls. Each is a generator: it yields while the host thread must stay blocked.

    def start_call(self) -> None:
        try:
            name, self.tid, *args, size = unpack("<24s5Q", read_exactly(self.host.fileno(), 64))
            self.call = getattr(self, "cu_" + name.rstrip(b"\0").decode())(
                *args, read_exactly(self.host.fileno(), size)
            )
        except (EOFError, ConnectionError):
            self.host = self.call = None  # cuda-gdb still sends `finalize` after the program has gone

    def continue_call(self) -> None:
        try:
            return next(self.call)
        except StopIteration as done:
            reply = pack("<I", 0) + (done.value or b"")
        except KernelFailed as failure:
            reply = pack("<I", RESULTS[failure.args[0]])
        except BadAddress:
            reply = pack("<I", INVALID_VALUE)
        self.call = None
        try:
            self.host.sendall(reply)
        except ConnectionError:
            self.host = None

    def announce(self, kind: int, body: bytes):
        self.post(kind, body)
        while self.events or self.unacknowledged:
            yield

    def cu_init(self, debugger, session, capabilities, _):
        if debugger:
            self.open_pipes(debugger, session)
            self.report_suspends = bool(capabilities & 2)
            self.notify()  # cuda-gdb retries `initialize` at every stop
            while not self.attached:
                yield
        else:  # there are no dumps under a debugger
            self.dumper = Dumper(self.program)
            self.trigger = self.dumper.pipe and os.open(self.dumper.pipe, os.O_RDWR)
        return str((self.dumper and self.dumper.pipe) or "").encode().ljust(512, b"\0")

    def cu_create(self, *_):
        if self.trigger:
            time.sleep(0.25)  # a real context takes longer still, so a watcher of the pipe sees the program alive
        yield from self.announce(CTX_CREATE, pack("<2IQ", 0, self.tid, CONTEXT))
        return pack("<Q", CONTEXT)

    def cu_destroy(self, *_):
        for number, module in enumerate(self.modules, 1):
            yield from self.announce(UNLOADED, pack("<I4Q", 0, CONTEXT, number, len(module.relocated), number))
        yield from self.announce(CTX_DESTROY, pack("<2IQ", 0, self.tid, CONTEXT))

    def cu_load(self, _a, _b, _c, image):
        self.modules.append(module := Cubin(image[image.index(b"\x7fELF") :], CODE_BASE + (len(self.modules) << 24)))
        self.loaded.append([])
        number = len(self.modules)
        self.gpu.load(module)
        yield from self.announce(LOADED, pack("<I4QI", 0, CONTEXT, number, len(module.relocated), number, 0))
        return pack("<Q", number)

    def cu_function(self, module, _b, _c, name):
        yield from ()
        return pack("<Q", self.modules[module - 1].functions[name.decode()])

    def cu_parameter(self, entry, index, *_):
        yield from ()
        known = self.modules[entry - CODE_BASE >> 24].parameters(entry)
        return pack("<2Q", *(known[index] if index < len(known) else (0, 0)))

    def cu_allocate(self, size, *_):
        yield from ()
        ends = (start + len(data) for start, data in self.gpu.memory.items() if 0 <= start - HEAP < 1 << 32)
        address = max(HEAP + (len(self.gpu.memory) << 24), max(ends, default=0) + (1 << 24) - 1 >> 24 << 24)
        self.gpu.memory[address] = bytearray(size)
        return pack("<Q", address)

    def cu_map(self, address, size, *_):
        yield from ()
        self.gpu.allocate(address, size)

    def cu_upload(self, address, _b, _c, data):
        yield from self.cu_synchronize()
        self.gpu.view(address, len(data))[:] = data

    def cu_download(self, address, size, *_):
        yield from self.cu_synchronize()
        return bytes(self.gpu.view(address, size))

    def cu_launch(self, entry, shared, _c, data):
        grid, block, params = unpack("<3I", data[:12]), unpack("<3I", data[12:24]), data[24:]
        yield from self.cu_synchronize()
        number, self.grid = (entry - CODE_BASE >> 24) + 1, self.grid + 1
        module, loaded = self.modules[number - 1], self.loaded[number - 1]
        if self.is_lazy and (new := [name for name in module.needed_by(entry) if name not in loaded]):
            loaded += new
            yield from self.announce(FUNCTIONS_LOADED, pack("<2I2Q", 0, len(loaded), CONTEXT, number))
        shape = pack("<4Q7IQI", CONTEXT, number, entry, entry, *grid, *block, 2, 0, 0)
        self.grid_info = pack("<IQI", 0, self.grid, self.tid) + shape + bytes(24)
        if self.report_launches:
            yield from self.announce(KERNEL_READY, pack("<2IQ", 0, self.tid, self.grid) + shape)
        chosen = os.environ.get("MOCK_CUDA_BLOCKS")
        only = map(int, chosen.split(",")) if chosen else None
        self.rounds = 0
        self.gpu.launch(module, entry, grid, block, params, shared, module.cluster_size(entry), only)

    def cu_synchronize(self, *_):
        while self.gpu.warps:
            if self.gpu.faulted and not self.attached:
                raise KernelFailed(self.gpu.faults[0].exception)
            yield
