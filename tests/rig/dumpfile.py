"""Writes GPU core dumps that a real cuda-gdb opens with no GPU.

The cubins are real nvcc output; the machine state is invented. The layout follows the toolkit's cudacoredump.h.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from pathlib import Path

from tests.rig.cubin import Cubin

(
    MANAGED,
    GLOBAL,
    LOCAL,
    SHARED,
    REGS,
    ELFIMG,
    RELFIMG,
    BT,
    DEVTBL,
    CTXTBL,
    SMTBL,
    GRIDTBL,
    CTATBL,
    WPTBL,
    LNTBL,
    MODTBL,
    PRED,
    PARAM,
    UREGS,
    UPRED,
    CBTBL,
    META,
    CBUBAR,
) = range(0x80000001, 0x80000018)
# Entry sizes by driver branch: device, grid, SM, block, warp, lane.
ENTRY_SIZES = {
    525: (80, 120, 8, 40, 40, 48),
    550: (80, 120, 8, 40, 40, 48),
    570: (80, 136, 40, 56, 48, 48),
    580: (88, 136, 48, 56, 64, 56),
    590: (88, 136, 48, 56, 80, 56),
}


Dim = int | tuple[int, int, int]


def extent(dim: Dim) -> tuple[int, int, int]:
    return (dim, 1, 1) if isinstance(dim, int) else dim


def coordinates(linear: int, dim: Dim) -> tuple[int, int, int]:
    x, y, _ = extent(dim)
    return linear % x, linear // x % y, linear // (x * y)


@dataclass
class Lane:
    pc: int
    regs: dict[int, int] = field(default_factory=dict)
    returns: tuple[int, ...] = ()
    exception: int = 0
    state: int = 1  # CUDBGCBUThreadState: 1 ready, 7 blocked on all


@dataclass
class Warp:
    lanes: dict[int, Lane]  # empty: the warp has exited
    active: int | None = None
    error_pc: int | None = None
    exception: int = 0  # recorded on the SM (drivers from 555), beside or instead of on the lanes
    barrier: int = 0  # CUDBGBarrierScope: 3 block
    broken: bool = False


@dataclass
class Block:
    sm: int
    index: int  # linear, x fastest
    warps: dict[int, Warp]  # by position in the block
    shared: bytes = b""
    device: int = 0


@dataclass
class Dump:
    cubin: Cubin
    kernel: str
    grid: Dim
    block: Dim
    blocks: list[Block]
    params: bytes = b""
    memory: dict[int, bytes | int] = field(default_factory=dict)  # an int is a sparse run of zeros
    gpu: tuple[str, str, str, int] = ("NVIDIA A100-SXM4-80GB", "GA100GL-A", "sm_80", 108)
    devices: int = 1
    driver: int = 580
    registers: int = 32

    def write(self, path: Path) -> None:
        dev_n, grid_n, sm_n, cta_n, warp_n, lane_n = ENTRY_SIZES[self.driver]
        sections: list[tuple] = []
        strings = bytearray(b"\0")

        def string(text: str) -> int:
            strings.extend(text.encode() + b"\0")
            return len(strings) - len(text) - 1

        def add(
            name: str, kind: int, data: bytes | int, link: int = 0, info: int = 0, entsize: int = 0, addr: int = 0
        ) -> int:
            sections.append((".cudbg." + name, kind, data, link, info, entsize, addr))
            return len(sections) + 2

        def table(name: str, kind: int, size: int, rows: list[bytes], link: int = 0, info: int = 0) -> int:
            return add(name, kind, b"".join(r[:size].ljust(size, b"\0") for r in rows), link, info, size)

        def offset(pc: int) -> int:
            return pc - max(a for a in self.cubin.functions.values() if a <= pc)

        for i, (address, data) in enumerate(self.memory.items()):
            add(f"global.{i}", GLOBAL, data, addr=address)
        name, chip, isa, sms = self.gpu
        major, minor = int(isa[3:-1]), int(isa[-1])
        if self.driver >= 565:
            cuda = {570: (12, 8), 580: (13, 0), 590: (13, 1)}[self.driver]
            add("meta", META, struct.pack("<Q6I", string("libcuda"), self.driver, 65, *cuda, 0, 1798000000), entsize=32)
        devtbl = table(
            "devtbl",
            DEVTBL,
            dev_n,
            [
                struct.pack(
                    "<3Q16I",
                    string(name),
                    string(chip),
                    string(isa),
                    d,
                    7 + d,
                    0,
                    sms,
                    64,
                    32,
                    255,
                    8,
                    major,
                    minor,
                    16,
                    0,
                    63,
                    8,
                    16,
                    0,
                )
                for d in range(self.devices)
            ],
        )
        param_base = 0x210 if major >= 9 else 0x160
        for d in range(self.devices):
            mine = [b for b in self.blocks if b.device == d]
            context, module = 0x55D0_0000_1000 + d * 0x1000, 0x55D0_0010_0000 + d * 0x1000
            ctxtbl = table(
                f"ctxtbl.dev{d}",
                CTXTBL,
                40,
                [struct.pack("<4Q2I", context, 0x7F3B_0000_0000, 0x7F3C_0000_0000, 0, d, 4242)] if mine else [],
                devtbl,
                d,
            )
            gridtbl = table(
                f"gridtbl.dev{d}",
                GRIDTBL,
                grid_n,
                [
                    struct.pack(
                        "<7Q20I",
                        1,
                        context,
                        0x55D0_0020_0000,
                        self.cubin.entry(self.kernel),
                        module,
                        0,
                        param_base,
                        2,
                        0,
                        2,
                        self.registers,
                        *extent(self.grid),
                        *extent(self.block),
                        0,
                        4242,
                        *[0] * 8,
                    )
                ]
                if mine
                else [],
                devtbl,
                d,
            )
            if mine:
                modtbl = table(f"modtbl.dev{d}.ctx0", MODTBL, 8, [struct.pack("<Q", module)], ctxtbl)
                add(f"elfimg.dev{d}.ctx0", ELFIMG, self.cubin.plain, modtbl)
                add(f"relfimg.dev{d}.ctx0", RELFIMG, self.cubin.relocated, modtbl)
                if self.params:
                    add(f"param.dev{d}.grid0", PARAM, self.params, gridtbl)
            faults = {
                b.sm: (max([w.exception, *(lane.exception for lane in w.lanes.values())]), w.error_pc)
                for b in mine
                for w in b.warps.values()
                if w.error_pc
            }
            smtbl = table(
                f"smtbl.dev{d}",
                SMTBL,
                sm_n,
                [
                    struct.pack("<4IQ", s, 0, faults[s][0], 1, faults[s][1]) if s in faults else struct.pack("<I", s)
                    for s in range(sms)
                ],
                devtbl,
                d,
            )
            for s in range(sms):
                resident = [b for b in mine if b.sm == s]
                ctatbl = table(
                    f"ctatbl.dev{d}.sm{s}",
                    CTATBL,
                    cta_n,
                    [struct.pack("<Q3I", 1, *coordinates(b.index, self.grid)) for b in resident],
                    smtbl,
                    s,
                )
                slot = 0
                for c, block in enumerate(resident):
                    at, rows = f"dev{d}.sm{s}.cta{c}", []
                    if block.shared:
                        add(f"shared.{at}", SHARED, block.shared, ctatbl, c)
                    alive = {position: warp for position, warp in block.warps.items() if warp.lanes}
                    for warp in alive.values():
                        valid = sum(1 << n for n in warp.lanes)
                        active = valid if warp.active is None else warp.active
                        rows.append(
                            struct.pack(
                                "<Q16I",
                                warp.error_pc or 0,
                                slot,
                                valid,
                                active,
                                warp.broken,
                                bool(warp.error_pc),
                                0,
                                self.registers,
                                0,
                                len(block.shared),
                                0,
                                0,
                                active,
                                ~valid & 0xFFFFFFFF,
                                0,
                                warp.barrier,
                                0,
                            )
                        )
                        slot += 1
                    wptbl = table(f"wptbl.{at}", WPTBL, warp_n, rows, ctatbl, c)
                    for w, (position, warp) in enumerate(alive.items()):
                        add(f"uregs.{at}.wp{w}", UREGS, bytes(63 * 4), wptbl, w, 4)
                        add(f"upred.{at}.wp{w}", UPRED, bytes(8 * 4), wptbl, w, 4)
                        if self.driver >= 575:
                            add(f"cbu_bar.{at}.wp{w}", CBUBAR, bytes(16 * 4), wptbl, w, 4)
                        lntbl = table(
                            f"lntbl.{at}.wp{w}",
                            LNTBL,
                            lane_n,
                            [
                                struct.pack(
                                    "<2Q10I",
                                    lane.pc,
                                    offset(lane.pc),
                                    n,
                                    *coordinates(position * 32 + n, self.block),
                                    lane.exception,
                                    len(lane.returns),
                                    0,
                                    0,
                                    lane.state,
                                    0,
                                )
                                for n, lane in warp.lanes.items()
                            ],
                            wptbl,
                            w,
                        )
                        for k, lane in enumerate(warp.lanes.values()):
                            regs = [0] * self.registers
                            for r, value in lane.regs.items():
                                regs[r] = value & 0xFFFFFFFF
                            tail = f"{at}.wp{w}.ln{k}"
                            add(f"regs.{tail}", REGS, struct.pack(f"<{len(regs)}I", *regs), lntbl, k, 4)
                            add(f"pred.{tail}", PRED, bytes(32), lntbl, k, 4)
                            add(
                                f"bt.{tail}",
                                BT,
                                b"".join(
                                    struct.pack("<2Q2I", offset(r), r, level, 0) for level, r in enumerate(lane.returns)
                                ),
                                lntbl,
                                k,
                                24,
                            )
        _write_elf(path, sections, bytes(strings))


def _write_elf(path: Path, sections: list[tuple], strings: bytes) -> None:
    names = bytearray(b"\0.shstrtab\0.strtab\0")
    headers = []
    with open(path, "wb") as out:
        out.write(bytes(64))

        def place(name: int, kind: int, data: bytes | int, link: int, info: int, entsize: int, addr: int) -> bytes:
            out.write(bytes(-out.tell() % 8))
            start = out.tell()
            out.seek(data, 1) if isinstance(data, int) else out.write(data)
            return struct.pack("<2I4Q2I2Q", name, kind, 0, addr, start, out.tell() - start, link, info, 0, entsize)

        for name, *rest in sections:
            headers.append(place(len(names), *rest))
            names.extend(name.encode() + b"\0")
        count = len(headers) + 3
        many = count >= 0xFF00
        headers[:0] = [
            struct.pack("<2I4Q2I2Q", 0, 0, 0, 0, 0, count if many else 0, 0, 0, 0, 0),
            place(1, 3, bytes(names), 0, 0, 0, 0),
            place(11, 3, strings, 0, 0, 0, 0),
        ]
        out.write(bytes(-out.tell() % 8))
        shoff = out.tell()
        out.write(b"".join(headers))
        out.seek(0)
        out.write(b"\x7fELF\x02\x01\x01\x33\x07" + bytes(7))
        out.write(struct.pack("<2HI3QI6H", 4, 190, 1, 0, 0, shoff, 0, 64, 0, 0, 64, 0 if many else count, 1))
