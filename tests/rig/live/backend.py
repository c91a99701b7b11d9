"""The debugger's side of the mock driver: serves cuda-gdb's FIFO protocol, which docs/testing.md describes.

Started by libcuda.c. MOCK_CUDA_LOG=FILE logs every request.
"""

from __future__ import annotations

import os
import sys
from struct import calcsize, pack, unpack, unpack_from

from tests.rig.dumpfile import FLAGS
from tests.rig.live.coredump import captured
from tests.rig.live.driver import Driver, read_exactly
from tests.rig.live.machine import SHARED_SIZE, SHARED_WINDOW, SMS, WARPS, Fault, Warp

# CUDBGResult, from cudadebugger.h.
BAD_ACCESS, BAD_WARP, BAD_LANE, SUSPENDED, BAD_ADDRESS, NO_EVENT, NOT_SUPPORTED = 8, 13, 14, 15, 18, 22, 46
REGISTERS = 32
PATIENCE = 2000  # rounds that a synchronous step may take
REQUESTS = {}


class Refused(Exception):
    """args[0] is a CUDBGResult."""


def request(number: int, layout: str = ""):
    """Register the handler of a request. `layout` unpacks its arguments; a final * passes the rest as bytes."""
    return lambda handler: REQUESTS.setdefault(number, (layout, handler))[1]


def mask(bits) -> int:
    return sum(1 << n for n in set(bits))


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
for _number, _text in {26: b"GA100GL-A", 27: b"sm_80", 82: b"Mock A100"}.items():
    request(_number, "2I")(lambda self, dev, size, text=_text: text.ljust(size, b"\0"))


class Backend(Driver):
    def answer(self) -> None:
        try:
            message = read_exactly(self.requests, unpack("<Q", read_exactly(self.requests, 8))[0] - 8)
        except EOFError:
            sys.exit()
        number, body = unpack_from("<I", message, 4)[0], message[8:]
        layout, handler = REQUESTS.get(number, ("", Backend.unsupported))
        fixed = "<" + layout.rstrip("*")
        args = unpack_from(fixed, body) + (body[calcsize(fixed) :],) * layout.endswith("*")
        try:
            result, reply = 0, handler(self, *args) or b""
        except (Refused, Fault) as error:  # cuda-gdb copies the outputs out even on failure
            result = error.args[0] if isinstance(error, Refused) else BAD_ACCESS
            reply = bytes(4096 + (args[-1] if layout.endswith("QI") else 0))
        print(number, handler.__name__, *(hex(a) for a in args if isinstance(a, int)), "->", result, file=self.log)
        os.write(self.replies, pack("<QI", 12 + len(reply), result) + reply)

    def unsupported(self):
        raise Refused(NOT_SUPPORTED)

    def warp(self, sm: int, slot: int) -> Warp:
        if (sm, slot) not in self.gpu.warps:
            raise Refused(BAD_WARP)
        return self.gpu.warps[sm, slot]

    def lane(self, sm: int, slot: int, n: int):
        if n not in self.warp(sm, slot).lanes:
            raise Refused(BAD_LANE)
        return self.warp(sm, slot).lanes[n]

    def on(self, sm: int) -> dict[int, Warp]:
        return {slot: w for (s, slot), w in sorted(self.gpu.warps.items()) if s == sm}

    @request(2, "3I")
    def initialize(self, *version):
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
        return self.modules[number - 1].relocated if relocated else self.modules[number - 1].plain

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

        return pack("<I", 1 << 17) + sizes(8, 8, 8, 8) + sizes(20, 8) + sizes(44, 4, 0, 4, 8, 12, 12) + sizes(8)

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
                    w.block,
                    0,
                    0,
                    32 * w.position,
                    0,
                    0,
                    mask(w.lanes),
                    mask(w.active()),
                    0b111100 if w.exception else 0b110000,
                )
                data += pack("<IQ", w.exception, w.error_pc) * bool(w.exception) + bytes(24)
                data += b"".join(pack("<Q", lane.pc) for lane in w.lanes.values())
        return pack("<I", len(data)) + data

    @request(84)
    def faulted_sms(self):
        return pack("<Q", mask(sm for (sm, _), w in self.gpu.warps.items() if w.exception))

    @request(106, "2I")
    def sm_exception(self, dev, sm):
        return next(
            (pack("<IQ?", w.exception, w.error_pc, True) for w in self.on(sm).values() if w.exception), bytes(13)
        )

    @request(113, "2IQ")
    def convergence(self, dev, sm, slots):
        """A CUDBGCbuWarpState each. A lane is exited (0), ready (1), blocked on all (7) or on Bn (10 + n)."""

        def state(wait):
            return 10 + int(wait[7:]) if "BSYNC" in wait else 7 if wait else 1

        warps = [w for slot, w in self.on(sm).items() if slots >> slot & 1]
        return pack("<I", len(warps)) + b"".join(
            pack(
                "<51I",
                mask(w.active()),
                ~mask(w.lanes) & 0xFFFFFFFF,
                0,
                *(w.uniform[f"B{n}"] for n in range(16)),
                *(state(w.lanes[n].wait) if n in w.lanes else 0 for n in range(32)),
            )
            for w in warps
        )

    @request(119, "4I")
    def barrier_scope(self, dev, *lane):
        wait = self.lane(*lane).wait
        return pack("<2I", 3 if "BAR" in wait else bool(wait), 0)  # block, warp or none; no text

    @request(93)
    def cluster_size(self):
        return bytes(12)

    @request(112)
    def warp_resources(self):
        return pack("<2I", SHARED_SIZE, REGISTERS)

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
            leader = min(warp.active())
            if warp.ready:
                self.gpu.step(warp)
            for _ in range(PATIENCE):
                if not (wait := leader in warp.lanes and warp.lanes[leader].wait):
                    break
                group = [w for w in self.on(sm).values() if w.block == warp.block] if "BAR" in wait else [warp]
                for w in group:
                    if w.ready and warp.lanes[leader].wait:
                        self.gpu.step(w)
                moved.update(group)
            warp.leader = leader
            if not warp.lanes or self.gpu.faulted:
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
    def call_depth(self, dev, *lane):
        return pack("<I", len(self.lane(*lane).returns))

    @request(47, "5I")
    def return_address(self, dev, sm, slot, n, level):
        return pack("<Q", self.lane(sm, slot, n).returns[level])

    @request(69, "6I")
    def registers(self, dev, sm, slot, n, first, count):
        return pack(f"<{count}I", *(self.lane(sm, slot, n).regs[f"R{first + i}"] for i in range(count)))

    @request(120, "6I")
    def counted_registers(self, *args):
        return pack("<I", args[-1]) + self.registers(*args)

    @request(23, "6I")
    def write_register(self, dev, sm, slot, n, number, value):
        self.lane(sm, slot, n).regs[f"R{number}"] = value

    @request(77, "5I")
    def predicates(self, dev, sm, slot, n, count):
        return pack(f"<{count}I", *(self.lane(sm, slot, n).regs["PT" if i == 7 else f"P{i}"] for i in range(count)))

    @request(86, "5I")
    def uniform_registers(self, dev, sm, slot, first, count):
        return pack(f"<{count}I", *(self.warp(sm, slot).uniform[f"UR{first + i}"] for i in range(count)))

    @request(89, "4I")
    def uniform_predicates(self, dev, sm, slot, count):
        return pack(f"<{count}I", *(i == 7 for i in range(count)))

    @request(12, "IQI")
    def read_constant(self, dev, address, size):
        return self.read_global(address, size)

    @request(13, "3IQI")
    def read_param(self, dev, sm, slot, address, size):
        return self.gpu.constants[address : address + size].ljust(size, b"\0")

    @request(14, "3IQI")
    def read_shared(self, dev, sm, slot, address, size):
        return self.read_generic(dev, sm, slot, 0, SHARED_WINDOW + address, size)

    @request(15, "4IQI")
    def read_local(self, dev, sm, slot, n, address, size):
        words = self.lane(sm, slot, n).local
        return b"".join(pack("<I", words[at]) for at in range(address, address + size, 4))[:size]

    @request(21, "3IQI*")
    def write_shared(self, dev, sm, slot, address, size, data):
        self.write_generic(dev, sm, slot, 0, SHARED_WINDOW + address, size, data)

    @request(70, "4IQI")
    def read_generic(self, dev, sm, slot, n, address, size):
        return bytes(self.gpu.view(address, size, self.warp(sm, slot)))

    @request(71, "4IQI*")
    def write_generic(self, dev, sm, slot, n, address, size, data):
        self.gpu.view(address, size, self.warp(sm, slot))[:] = data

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
        captured(self.gpu, tuple(name for name, bit in FLAGS.items() if flags & bit)).write(path[: size - 1])

    @request(74, "QI")
    def managed_regions(self, start, count):
        return bytes(4 + 16 * count)


if __name__ == "__main__":
    with open(os.environ.get("MOCK_CUDA_LOG", os.devnull), "a", buffering=1) as log_file:
        Backend(*map(int, sys.argv[1:3]), log_file).serve()
