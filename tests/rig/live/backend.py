"""The debugger's side of the mock driver: serves cuda-gdb's FIFO protocol, which docs/testing.md describes.

Started by libcuda.c. MOCK_CUDA_LOG=FILE logs every request.
"""

from __future__ import annotations

import contextlib
import os
import sys
from struct import calcsize, pack, unpack, unpack_from

from cudaview.binary.sass.semantics.evaluation import in_every_lane
from cudaview.emulator.memory import region
from cudaview.emulator.state import WORD, Path, Wait, Warp, lanes_in
from cudaview.emulator.synchronisation import BETWEEN_WARPS
from cudaview.model.gpu import lowest_bit
from tests.rig.dumpfile import FLAGS, LOCAL_WINDOW, SHARED_WINDOW, coordinates
from tests.rig.interpreter.capture import GPUS, barrier_scope, error_pc, thread_state
from tests.rig.interpreter.machine import WARPS, BadAddress
from tests.rig.live.driver import SMS, Driver, read_exactly

# CUDBGResult, from cudadebugger.h.
BAD_ACCESS, BAD_WARP, BAD_LANE, SUSPENDED, BAD_ADDRESS, NO_EVENT, NOT_SUPPORTED = 8, 13, 14, 15, 18, 22, 46
HAS_EXCEPTION, HAS_ERROR_PC, CLUSTER_FIELDS = 0b100, 0b1000, 0b110000  # which attributes follow a warp
BANKS = 0x7F3B_0000_0000
PATIENCE = 2000  # rounds that a synchronous step may take
REQUESTS = {}


class Refused(Exception):
    """args[0] is a CUDBGResult."""


def request(number: int, layout: str = ""):
    """Register the handler of a request. `layout` unpacks its arguments; a final * passes the rest as bytes."""
    return lambda handler: REQUESTS.setdefault(number, (layout, handler))[1]


def mask(bits) -> int:
    return sum(1 << n for n in set(bits))


def wait_of(warp: Warp, lane: int) -> Wait | None:
    path = warp.path_of(lane)
    return path and path.wait


for _number, _value in {
    28: 1,
    29: SMS,
    30: WARPS,
    31: 32,
    32: 255,
    79: 8,
    85: 63,
    88: 8,  # counts of everything
    105: 2,  # capabilities
    51: 0,
    96: 0,
    115: 0,
    116: 0,
    117: 0,
}.items():  # no syscall frames, texts, logs or CPU stack
    request(_number)(lambda self, value=_value: pack("<I", value))
for _field, _number in enumerate((82, 26, 27)):  # the device's name, chip and architecture
    request(_number, "2I")(lambda self, dev, size, field=_field: GPUS[self.major][field].encode().ljust(size, b"\0"))


class Backend(Driver):
    def answer(self) -> None:
        try:
            message = read_exactly(self.requests, unpack("<Q", read_exactly(self.requests, 8))[0] - 8)
        except EOFError:
            return self.lose_debugger()
        number, body = unpack_from("<I", message, 4)[0], message[8:]
        layout, handler = REQUESTS.get(number, ("", Backend.unsupported))
        fixed = "<" + layout.rstrip("*")
        args = unpack_from(fixed, body) + (body[calcsize(fixed) :],) * layout.endswith("*")
        try:
            result, reply = 0, handler(self, *args) or b""
        except (Refused, BadAddress) as error:  # cuda-gdb copies the outputs out even on failure
            result = error.args[0] if isinstance(error, Refused) else BAD_ACCESS
            reply = bytes(4096 + (args[-1] if layout.endswith("QI") else 0))
        print(number, handler.__name__, *(hex(a) for a in args if isinstance(a, int)), "->", result, file=self.log)
        with contextlib.suppress(BrokenPipeError):  # the end of its requests follows
            os.write(self.replies, pack("<QI", 12 + len(reply), result) + reply)
        return None

    def unsupported(self):
        raise Refused(NOT_SUPPORTED)

    def refuse_if_old(self):
        if self.gpu.habits.driver < 580:
            raise Refused(NOT_SUPPORTED)

    def warp(self, sm: int, slot: int) -> Warp:
        if (sm, slot) not in self.gpu.warps:
            raise Refused(BAD_WARP)
        return self.gpu.warps[sm, slot]

    def path(self, sm: int, slot: int, n: int) -> Path:
        path = self.warp(sm, slot).path_of(n)
        if path is None:
            raise Refused(BAD_LANE)
        return path

    def warp_with(self, sm: int, slot: int, n: int) -> Warp:
        """The warp of a lane that has not exited."""
        self.path(sm, slot, n)
        return self.warp(sm, slot)

    def generic(self, sm: int, slot: int, n: int, address: int, size: int) -> memoryview:
        """The bytes at a generic address, as one lane sees them."""
        found = region(warp := self.warp(sm, slot), "generic", address)
        if not found or not 0 <= address - found.start <= found.size - size:
            raise BadAddress
        return memoryview(found.data)[address - found.start + (32 * warp.position + n) * found.stride :][:size]

    def on(self, sm: int) -> dict[int, Warp]:
        return {slot: w for (s, slot), w in sorted(self.gpu.warps.items()) if s == sm}

    @request(2, "3I")
    def initialize(self, *version):
        if self.gpu.habits.refuses:
            raise Refused(self.gpu.habits.refuses)
        self.attached = True
        if self.attaching:
            self.replay_history(version)
        return pack("<3I", *version)

    @request(3)
    def finalize(self):
        self.notify(terminate=True)
        self.attached = self.suspended = False
        self.host = self.host if self.detaching else None
        if self.detaching:
            self.let_go()

    @request(4)
    def suspend_device(self):
        if self.suspended:
            raise Refused(SUSPENDED)
        self.suspended = True

    @request(5)
    def resume_device(self):
        self.suspended = False

    @request(65, "I")
    def next_event(self, asynchronous):
        if asynchronous or not self.events:
            raise Refused(NO_EVENT)
        self.unacknowledged, self.catching_up = True, self.catching_up and len(self.events) > 1
        return self.events.popleft()

    @request(53)
    def clear_attach_state(self):
        pass

    @request(55)
    def acknowledge(self):
        self.unacknowledged = False

    @request(60, "I")
    def launch_notification_mode(self, deferred):
        self.report_launches = not deferred

    @request(61)
    def pci_bus(self):
        return pack("<2I", 7, 0)

    @request(66, "IQIQ")
    def elf_image(self, dev, number, relocated, size):
        return self.image(number).relocated if relocated else self.modules[number - 1].plain

    @request(97, "IQ2I")
    def loaded_functions(self, dev, number, first, count):
        module, names = self.modules[number - 1], self.loaded[number - 1][first : first + count]
        return b"".join(pack("<2Q", module.section_of(name), module.functions[name]) for name in names)

    @request(91, "IQI")
    def loaded_functions_before_12_5(self, dev, number, count):
        return self.loaded_functions(dev, number, 0, count)

    @request(59, "IQ")
    def grid_status(self, dev, grid):
        return pack("<I", 2 if grid == self.grid and self.gpu.warps else 4)  # active or terminated

    @request(92)
    @request(108)
    def get_grid_info(self):
        return self.grid_info

    @request(100)
    def device_info_sizes(self):
        def sizes(*known):
            return pack("<33I", *known, *[0] * (33 - len(known)))

        return pack("<I", SMS << 15) + sizes(8, 8, 8, 8) + sizes(20, 8) + sizes(44, 4, 0, 4, 8, 12, 12) + sizes(8)

    @request(101)
    def device_info(self):
        """The whole device, never a delta."""
        warps = {} if self.catching_up else self.gpu.warps
        busy = {sm for sm, _ in warps}
        data = pack("<2I2Q", 0, 0b110, mask(busy), mask(sm for (sm, _), w in warps.items() if w.exception))
        for warps in map(self.on, sorted(busy)):
            data += pack("<2QI", mask(warps), mask(slot for slot, w in warps.items() if w.broken), 0)
            for w in warps.values():
                data += pack(
                    "<Q9I",
                    self.grid,
                    *coordinates(w.block.index, self.gpu.grid.grid),
                    *coordinates(32 * w.position, self.gpu.grid.block),
                    w.alive,
                    0 if self.gpu.habits.no_active_lane and w.position == 1 else w.active,
                    CLUSTER_FIELDS | (HAS_EXCEPTION if w.exception else 0) | (HAS_ERROR_PC if error_pc(w) else 0),
                )
                if w.exception:
                    data += pack("<I", w.exception)
                if error_pc(w):
                    data += pack("<Q", error_pc(w))
                data += bytes(24) + b"".join(pack("<Q", w.path_of(n).pc) for n in lanes_in(w.alive))
        return pack("<I", len(data)) + data

    @request(84)
    def faulted_sms(self):
        return pack("<Q", mask(sm for (sm, _), w in self.gpu.warps.items() if w.exception))

    @request(106, "2I")
    def sm_exception(self, dev, sm):
        for warp in self.on(sm).values():
            if warp.exception:
                return pack("<IQ?", warp.exception, error_pc(warp) or 0, bool(error_pc(warp)))
        return bytes(13)

    @request(113, "2IQ")
    def convergence(self, dev, sm, slots):
        """A CUDBGCbuWarpState each. The state of a lane that has exited is 0."""
        self.refuse_if_old()
        warps = [w for slot, w in self.on(sm).items() if slots >> slot & 1]
        return pack("<I", len(warps)) + b"".join(
            pack(
                "<51I",
                w.active,
                ~w.alive & WORD,
                0,
                *(w.read(f"B{n}", lowest_bit(w.active)) for n in range(16)),
                *(thread_state(w, w.path_of(n)) if w.path_of(n) else 0 for n in range(32)),
            )
            for w in warps
        )

    @request(119, "4I")
    def barrier_scope(self, dev, *lane):
        self.refuse_if_old()
        return pack("<2I", barrier_scope(self.path(*lane)), 0)  # no text

    @request(93)
    def cluster_size(self):
        return bytes(12)

    @request(112)
    def warp_resources(self):
        return pack("<2I", self.gpu.grid.shared_size, self.gpu.grid.cubin.registers(self.gpu.grid.kernel))

    @request(63, "IQI")
    def adjusted_address(self, dev, address, action):
        return pack("<Q", address + 16 * (action - 1))

    @request(75, "Q")
    def is_code(self, address):
        return pack("?", any(address in module.code for module in self.modules))

    @request(40, "IQ")
    def set_breakpoint(self, dev, address):
        if not any(self.is_code(address)):
            raise Refused(BAD_ADDRESS)
        self.gpu.breakpoints.add(address)

    @request(41, "IQ")
    def unset_breakpoint(self, dev, address):
        self.gpu.breakpoints.discard(address)

    @request(103, "5I")
    def single_step(self, dev, sm, slot, hint, count):
        """At a barrier, the lanes and warps that it waits for run until it opens."""
        warp, before = self.warp(sm, slot), self.on(sm)
        moved = {warp}
        for _ in range(count):
            leader = lowest_bit(warp.active)
            if warp.ready:
                self.gpu.step(warp)
            for _ in range(PATIENCE):
                if not (wait := wait_of(warp, leader)):
                    break
                group = warp.block.warps if wait.opcode in BETWEEN_WARPS else [warp]
                for w in group:
                    if w.ready and wait_of(warp, leader):
                        self.gpu.step(w)
                moved.update(group)
            warp.follow(leader)
            if not warp.paths or self.gpu.faulted:
                break
        return pack("<Q", mask(slot for slot, w in before.items() if w in moved))

    @request(67, "2I2Q")
    @request(127, "2I2Q")
    def resume_until(self, dev, sm, slots, pc):
        warps = [w for slot, w in self.on(sm).items() if slots >> slot & 1]
        for _ in range(PATIENCE):
            if not self.gpu.advance(warps, pc) or any(w.broken or w.exception for w in warps):
                break

    @request(45, "4I")
    def call_depth(self, dev, sm, slot, n):
        return pack("<I", len(self.warp_with(sm, slot, n).returns[n]))

    @request(47, "5I")
    def return_address(self, dev, sm, slot, n, level):
        return pack("<Q", self.warp_with(sm, slot, n).returns[n][level])

    @request(69, "6I")
    def registers(self, dev, sm, slot, n, first, count):
        warp = self.warp_with(sm, slot, n)
        return pack(f"<{count}I", *(warp.read(f"R{first + i}", n) for i in range(count)))

    @request(120, "6I")
    def counted_registers(self, *args):
        return pack("<I", args[-1]) + self.registers(*args)

    @request(23, "6I")
    def write_register(self, dev, sm, slot, n, number, value):
        self.warp_with(sm, slot, n).write(f"R{number}", in_every_lane(value), 1 << n)

    @request(77, "5I")
    def predicates(self, dev, sm, slot, n, count):
        warp = self.warp_with(sm, slot, n)
        return pack(f"<{count}I", *(i == 7 or warp.read(f"P{i}", n) for i in range(count)))

    @request(86, "5I")
    def uniform_registers(self, dev, sm, slot, first, count):
        return pack(f"<{count}I", *(self.warp(sm, slot).read(f"UR{first + i}", 0) for i in range(count)))

    @request(89, "4I")
    def uniform_predicates(self, dev, sm, slot, count):
        return pack(f"<{count}I", *(i == 7 or self.warp(sm, slot).read(f"UP{i}", 0) for i in range(count)))

    @request(12, "IQI")
    def read_constant(self, dev, address, size):
        return self.read_global(address, size)

    @request(102, "IQI")
    def constant_bank(self, dev, grid, bank):
        """A GPU keeps each bank in global memory."""
        address = BANKS + (bank << 20)
        self.gpu.memory[address] = bytearray(self.gpu.grid.banks.get(bank, b""))
        return pack("<QI", address, len(self.gpu.memory[address]))

    @request(13, "3IQI")
    def read_param(self, dev, sm, slot, address, size):
        return bytes(self.gpu.grid.banks[0][address : address + size]).ljust(size, b"\0")

    @request(14, "3IQI")
    def read_shared(self, dev, sm, slot, address, size):
        return self.read_generic(dev, sm, slot, 0, SHARED_WINDOW + address, size)

    @request(15, "4IQI")
    def read_local(self, dev, sm, slot, n, address, size):
        return self.read_generic(dev, sm, slot, n, LOCAL_WINDOW + address, size)

    @request(21, "3IQI*")
    def write_shared(self, dev, sm, slot, address, size, data):
        self.write_generic(dev, sm, slot, 0, SHARED_WINDOW + address, size, data)

    @request(70, "4IQI")
    def read_generic(self, dev, sm, slot, n, address, size):
        return bytes(self.generic(sm, slot, n, address, size))

    @request(71, "4IQI*")
    def write_generic(self, dev, sm, slot, n, address, size, data):
        self.generic(sm, slot, n, address, size)[:] = data

    @request(72, "QI")
    def read_global(self, address, size):
        return bytes(self.gpu.view(address, size))

    @request(73, "QI*")
    def write_global(self, address, size, data):
        self.gpu.view(address, size)[:] = data

    @request(98, "2I*")
    def generate_coredump(self, flags, size, path):
        if not self.gpu.warps:
            raise Refused(NOT_SUPPORTED)
        self.state(tuple(name for name, bit in FLAGS.items() if flags & bit)).write(path[: size - 1])

    @request(74, "QI")
    def managed_regions(self, start, count):
        return bytes(4 + 16 * count)


if __name__ == "__main__":
    with open(os.environ.get("MOCK_CUDA_LOG", os.devnull), "a", buffering=1) as log_file:
        Backend(*map(int, sys.argv[1:4]), log_file).serve()
