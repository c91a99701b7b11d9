"""Writes GPU core dumps that a real cuda-gdb opens with no GPU.

The cubins are real nvcc output; the machine state is invented. The layout follows the toolkit's cudacoredump.h.
"""

from __future__ import annotations

import random
from dataclasses import dataclass, field
from pathlib import Path
from struct import pack

from cudaview.emulator.state import LOCAL_WINDOW, SHARED_WINDOW
from tests.rig.cubin import Cubin
from tests.rig.elf import Elf

MANAGED, GLOBAL, LOCAL, SHARED, REGS, ELFIMG, RELFIMG, BT, DEVTBL, CTXTBL, SMTBL = range(0x80000001, 0x8000000C)
GRIDTBL, CTATBL, WPTBL, LNTBL, MODTBL, PRED, PARAM, UREGS, UPRED, CBTBL, META, CBUBAR = range(0x8000000C, 0x80000018)
ROW_SIZES = {
    driver: dict(zip((DEVTBL, GRIDTBL, SMTBL, CTATBL, WPTBL, LNTBL), sizes, strict=True))
    for driver, sizes in {
        525: (80, 120, 8, 40, 40, 48),
        550: (80, 120, 8, 40, 40, 48),
        555: (80, 120, 24, 40, 40, 48),
        570: (80, 136, 40, 56, 48, 48),
        580: (88, 136, 48, 56, 64, 56),
        590: (88, 136, 48, 56, 80, 56),
    }.items()
}
FLAGS = {"skip_nonrelocated_elf_images": 1, "skip_global_memory": 2, "skip_shared_memory": 4, "skip_local_memory": 8}
FLAGS |= {"skip_abort": 16, "skip_constbank_memory": 32, "gzip_compress": 64}
BANKS = 0x7F3D_0000_0000
WORD = 0xFFFFFFFF

Dim = int | tuple[int, int, int]


def extent(dim: Dim) -> tuple[int, int, int]:
    return (dim, 1, 1) if isinstance(dim, int) else dim


def coordinates(linear: int, dim: Dim) -> tuple[int, int, int]:
    x, y, _ = extent(dim)
    return linear % x, linear // x % y, linear // (x * y)


def words(values: dict[int, int], count: int) -> bytes:
    data = [0] * count
    for number, value in values.items():
        data[number] = value & WORD
    return pack(f"<{count}I", *data)


@dataclass
class Lane:
    pc: int
    regs: dict[int, int] = field(default_factory=dict)
    returns: tuple[int, ...] = ()
    exception: int = 0
    state: int = 1  # CUDBGCBUThreadState: 1 ready, 7 blocked on all
    predicates: dict[int, int] = field(default_factory=dict)
    syscall_depth: int = 0


@dataclass
class Warp:
    lanes: dict[int, Lane]  # empty: the warp has exited
    active: int | None = None
    error_pc: int | None = None
    exception: int = 0  # recorded on the SM (drivers from 555), beside or instead of on the lanes
    barrier: int = 0  # CUDBGBarrierScope: 3 block
    slot: int | None = None  # the next one, if left out
    uniform: dict[int, int] = field(default_factory=dict)
    uniform_predicates: dict[int, int] = field(default_factory=dict)
    broken: bool = False  # at a trap or a breakpoint
    in_syscall: int = 0  # a mask of lanes


@dataclass
class Block:
    sm: int
    index: int  # linear, x fastest
    warps: dict[int, Warp]  # by position in the block
    shared: bytes = b""
    device: int = 0
    grid: int = 0  # 0 is the dump's own, and the rest are its `more_grids`
    target: tuple[int, int, int] | None = None  # the block that a failed access of its cluster was meant for


@dataclass
class Grid:
    cubin: Cubin
    kernel: str
    grid: Dim
    block: Dim
    params: bytes = b""
    context: int = 0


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
    more_grids: list[Grid] = field(default_factory=list)
    idle_modules: list[Cubin] = field(default_factory=list)
    flags: tuple[str, ...] = ()
    banked: bool = False  # the parameters are in constant bank 0, and have no section of their own
    compact: bool = False  # idle SMs have no row
    shuffle: random.Random | None = None
    time: int = 1798000000
    host_thread: int = 4242  # that launched the kernels
    cluster: tuple[int, int, int] = (0, 0, 0)

    def write(self, path: Path) -> None:
        _Writer(self).elf.write(path, self.shuffle)


class _Writer:
    def __init__(self, dump: Dump) -> None:
        self.dump, self.elf = dump, Elf()
        self.grids = [Grid(dump.cubin, dump.kernel, dump.grid, dump.block, dump.params), *dump.more_grids]
        self.entries = sorted(address for grid in self.grids for address in grid.cubin.functions.values())
        self.offsets: dict[int, int] = {}
        name, chip, isa, sms = dump.gpu
        major, minor = int(isa[3:-1]), int(isa[-1])
        self.param_base = 0x380 if major >= 10 else 0x210 if major == 9 else 0x160
        for n, (address, data) in enumerate(() if "skip_global_memory" in dump.flags else dump.memory.items()):
            self.elf.add(f"global.{n}", GLOBAL, data, addr=address)
        if dump.driver >= 565:
            cuda, flags = {570: (12, 8), 580: (13, 0), 590: (13, 1)}[dump.driver], sum(map(FLAGS.get, dump.flags))
            row = pack("<Q6I", self.elf.string("libcuda"), dump.driver, 65, *cuda, flags, dump.time)
            self.table("meta", META, [row])
        names = [self.elf.string(text) for text in (name, chip, isa)]
        sizes = (sms, 64, 32, 255, 8, major, minor, 16, 0, 63, 8, 16, 0)
        devices = self.table(
            "devtbl", DEVTBL, [pack("<3Q16I", *names, d, 7 + d, 0, *sizes) for d in range(dump.devices)]
        )
        for d in range(dump.devices):
            blocks = [block for block in dump.blocks if block.device == d]
            self.software(devices, d, sorted({block.grid for block in blocks}))
            self.hardware(devices, d, blocks)

    def table(self, name: str, kind: int, rows: list[bytes], link: int = 0, info: int = 0) -> int:
        size = ROW_SIZES[self.dump.driver].get(kind) or {CTXTBL: 40, MODTBL: 8, BT: 24, META: 32, CBTBL: 16}[kind]
        return self.elf.add(name, kind, b"".join(row[:size].ljust(size, b"\0") for row in rows), link, info, size)

    def offset(self, pc: int) -> int:
        if pc not in self.offsets:
            self.offsets[pc] = pc - max((entry for entry in self.entries if entry <= pc), default=0)
        return self.offsets[pc]

    def software(self, devices: int, d: int, numbers: list[int]) -> None:
        dump, grids = self.dump, [self.grids[number] for number in numbers]
        contexts = {c: 0x55D0_0000_1000 + 0x1000 * d + 0x100 * c for c in sorted({grid.context for grid in grids})}
        rows = [pack("<4Q2I", handle, SHARED_WINDOW, LOCAL_WINDOW, 0, d, 4242) for handle in contexts.values()]
        context_table, modules = self.table(f"ctxtbl.dev{d}", CTXTBL, rows, devices, d), {}
        for row, c in enumerate(contexts):
            cubins = [*dump.idle_modules * (row == 0), *dict.fromkeys(g.cubin for g in grids if g.context == c)]
            handles = [contexts[c] + ((n + 1) << 20) for n in range(len(cubins))]
            table = self.table(f"modtbl.dev{d}.ctx{row}", MODTBL, [pack("<Q", h) for h in handles], context_table, row)
            for n, cubin in enumerate(cubins):
                modules[c, cubin] = handles[n]
                if "skip_nonrelocated_elf_images" not in dump.flags:
                    self.elf.add(f"elfimg.dev{d}.ctx{row}", ELFIMG, cubin.plain, table, n)
                self.elf.add(f"relfimg.dev{d}.ctx{row}", RELFIMG, cubin.relocated, table, n)
        rows = [
            pack("<4Q", number + 1, contexts[g.context], 0x55D0_0020_0000 + number, g.cubin.entry(g.kernel))
            + pack("<3Q4I", modules[g.context, g.cubin], 0, self.param_base, 2, 0, 2, dump.registers)
            + pack("<11I", *extent(g.grid), *extent(g.block), 0, dump.host_thread, *dump.cluster)
            for number, g in zip(numbers, grids, strict=True)
        ]
        table = self.table(f"gridtbl.dev{d}", GRIDTBL, rows, devices, d)
        for row, grid in enumerate(grids):
            if grid.params and "skip_constbank_memory" not in dump.flags:
                if not dump.banked:
                    self.elf.add(f"param.dev{d}.grid{row}", PARAM, grid.params, table, row)
                    continue
                bank, address = bytes(self.param_base) + grid.params, BANKS + ((16 * d + row) << 16)
                self.table(f"cbankstbl.dev{d}.grid{row}", CBTBL, [pack("<Q2I", address, len(bank), 0)], table, row)
                self.elf.add("global.bank", GLOBAL, bank, addr=address)

    def hardware(self, devices: int, d: int, blocks: list[Block]) -> None:
        faults = {
            block.sm: (max([warp.exception, *(lane.exception for lane in warp.lanes.values())]), 1, warp.error_pc)
            for block in blocks
            for warp in block.warps.values()
            if warp.error_pc
        }
        sms = sorted({block.sm for block in blocks}) if self.dump.compact else range(self.dump.gpu[3])
        targets = {block.sm: (1, *block.target) for block in blocks if block.target}
        rows = [pack("<4IQ4I", sm, 0, *faults.get(sm, (0, 0, 0)), *targets.get(sm, (0, 0, 0, 0))) for sm in sms]
        sm_table = self.table(f"smtbl.dev{d}", SMTBL, rows, devices, d)
        for row, sm in enumerate(sms):
            resident = [block for block in blocks if block.sm == sm]
            rows = [pack("<Q3I", b.grid + 1, *coordinates(b.index, self.grids[b.grid].grid)) for b in resident]
            table, slots = self.table(f"ctatbl.dev{d}.sm{row}", CTATBL, rows, sm_table, row), iter(range(64))
            for c, block in enumerate(resident):
                self.block(f"dev{d}.sm{row}.cta{c}", block, table, c, slots)

    def block(self, at: str, block: Block, parent: int, row: int, slots) -> None:
        if block.shared and "skip_shared_memory" not in self.dump.flags:
            self.elf.add(f"shared.{at}", SHARED, block.shared, parent, row)
        alive, rows = {position: warp for position, warp in block.warps.items() if warp.lanes}, []
        for warp in alive.values():
            valid = sum(1 << n for n in warp.lanes)
            active, slot = (
                valid if warp.active is None else warp.active,
                next(slots) if warp.slot is None else warp.slot,
            )
            rows.append(
                pack("<Q6I", warp.error_pc or 0, slot, valid, active, warp.broken, bool(warp.error_pc), 0)
                + pack(
                    "<9I",
                    self.dump.registers,
                    0,
                    len(block.shared),
                    0,
                    warp.in_syscall,
                    active,
                    ~valid & WORD,
                    0,
                    warp.barrier,
                )
            )
        table = self.table(f"wptbl.{at}", WPTBL, rows, parent, row)
        for w, (position, warp) in enumerate(alive.items()):
            self.elf.add(f"uregs.{at}.wp{w}", UREGS, words(warp.uniform, 63), table, w, 4)
            self.elf.add(f"upred.{at}.wp{w}", UPRED, words(warp.uniform_predicates, 8), table, w, 4)
            if self.dump.driver >= 575:
                self.elf.add(f"cbu_bar.{at}.wp{w}", CBUBAR, bytes(16 * 4), table, w, 4)
            self.lanes(f"{at}.wp{w}", warp, 32 * position, self.grids[block.grid].block, table, w)

    def lanes(self, at: str, warp: Warp, base: int, size: Dim, parent: int, row: int) -> None:
        rows = [
            pack("<2Q4I", lane.pc, self.offset(lane.pc), n, *coordinates(base + n, size))
            + pack("<5I", lane.exception, len(lane.returns), lane.syscall_depth, 0, lane.state)
            for n, lane in warp.lanes.items()
        ]
        table = self.table(f"lntbl.{at}", LNTBL, rows, parent, row)
        for k, lane in enumerate(warp.lanes.values()):
            self.elf.add(f"regs.{at}.ln{k}", REGS, words(lane.regs, self.dump.registers), table, k, 4)
            self.elf.add(f"pred.{at}.ln{k}", PRED, words(lane.predicates, 8), table, k, 4)
            calls = b"".join(pack("<2Q2I", self.offset(pc), pc, level, 0) for level, pc in enumerate(lane.returns))
            self.elf.add(f"bt.{at}.ln{k}", BT, calls, table, k, 24)
