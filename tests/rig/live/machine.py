"""An invented GPU: interprets the nvdisasm text of a real cubin, one warp instruction at a time.

It knows only the sm_80 -G instructions of the demos and examples. Any other raises Warp Illegal Instruction.
"""

from __future__ import annotations

import operator
import re
import struct
from collections import defaultdict
from dataclasses import dataclass, field

from tests.rig.cubin import Cubin

SMS, WARPS, WORD = 4, 64, 0xFFFFFFFF
SHARED_WINDOW, LOCAL_WINDOW, SHARED_SIZE, PARAMS = 0x7F3B_0000_0000, 0x7F3C_0000_0000, 1024, 0x160
ILLEGAL_INSTRUCTION, ILLEGAL_ADDRESS = 4, 14


class Fault(Exception):
    """args[0] is a CUDBGException_t."""


def signed(word: int) -> int:
    return word - (word >> 31 << 32)


def as_float(word: int) -> float:
    return struct.unpack("<f", struct.pack("<I", word))[0]


def as_word(number: float) -> int:
    return struct.unpack("<I", struct.pack("<f", number))[0]


def lut(table: int, a: int, b: int, c: int) -> int:
    return sum((table >> ((a >> n & 1) << 2 | (b >> n & 1) << 1 | c >> n & 1) & 1) << n for n in range(32))


ALU = {  # first operand = f(the other operands)
    "MOV": lambda a: a,
    "S2R": lambda a: a,
    "R2UR": lambda a: a,
    "SEL": lambda a, b, p: a if p else b,
    "IABS": lambda a: abs(signed(a)),
    "IMAD": lambda a, b, c: a * b + c,
    "IMAD.U32": lambda a, b, c: a * b + c,
    "IMAD.HI.U32": lambda a, b, c: a * b + c >> 32,
    "IADD3.X": lambda *terms: sum(terms),
    "SHF.L.U32": lambda low, n, high: low << n,
    "SHF.L.U64.HI": lambda low, n, high: (high << 32 | low) << n >> 32,
    "SHF.R.S32.HI": lambda low, n, high: signed(high) >> n,
    "LOP3.LUT": lambda a, b, c, table, _: lut(table, a, b, c),
    "PLOP3.LUT": lambda _, a, b, c, table, __: table >> (a << 2 | b << 1 | c) & 1,
    "FADD": lambda a, b: as_word(as_float(a) + as_float(b)),
    "FMUL": lambda a, b: as_word(as_float(a) * as_float(b)),
    "MUFU.RCP": lambda a: as_word(1 / as_float(a)),
    "I2F.U32.RP": as_word,
    "F2I.FTZ.U32.TRUNC.NTZ": lambda a: int(as_float(a)),
}


def decode(text: str) -> tuple[str, str, list[str]]:
    """An instruction's guard predicate, operation and operands."""
    guard, op, operands = re.fullmatch(r"(?:@(\S+) +)?([\w.]+)\s*(.*)", text).groups()
    return guard or "PT", op, operands.split(", ")


@dataclass
class Lane:
    pc: int
    regs: defaultdict[str, int]  # by SASS name: R4, P0, SR_TID.X
    returns: list[int] = field(default_factory=list)  # innermost first
    wait: str = ""  # the operation that blocks it, with its operand
    local: defaultdict[int, int] = field(default_factory=lambda: defaultdict(int))  # words by address


@dataclass(eq=False)
class Warp:
    block: int
    position: int
    shared: bytearray
    lanes: dict[int, Lane]
    leader: int = 0
    uniform: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))  # UR4, B0
    broken: bool = False
    exception: int = 0
    error_pc: int = 0

    def active(self) -> dict[int, Lane]:
        ready = [n for n, lane in self.lanes.items() if not lane.wait] or list(self.lanes)
        first = self.lanes[self.leader if self.leader in ready else ready[0]]
        return {n: self.lanes[n] for n in ready if self.lanes[n].pc == first.pc}

    @property
    def pc(self) -> int:
        return next(iter(self.active().values())).pc

    @property
    def ready(self) -> bool:
        return not self.exception and any(not lane.wait for lane in self.lanes.values())


class Machine:
    def __init__(self) -> None:
        self.warps: dict[tuple[int, int], Warp] = {}  # by (SM, slot)
        self.memory: dict[int, bytearray] = {}
        self.breakpoints: set[int] = set()

    def launch(self, module: Cubin, entry: int, blocks: int, threads: int, params: bytes) -> None:
        self.module, self.constants = module, bytearray(PARAMS) + params
        self.entry, self.shape = entry, (blocks, threads)
        struct.pack_into(
            "<6I2QI", self.constants, 0, threads, 1, 1, blocks, 1, 1, SHARED_WINDOW, LOCAL_WINDOW, 0xFFFDC0
        )
        self.code = {pc: decode(at.text) for pc, at in module.code.items()}
        per_block = -(-threads // 32)
        for b in range(blocks):
            shared = bytearray(SHARED_SIZE)
            for w in range(per_block):
                self.warps[b % SMS, b // SMS * per_block + w] = Warp(
                    b,
                    w,
                    shared,
                    {
                        t % 32: Lane(entry, defaultdict(int, {"PT": 1, "SR_TID.X": t, "SR_CTAID.X": b}))
                        for t in range(32 * w, min(32 * w + 32, threads))
                    },
                )

    def view(self, address: int, size: int, warp: Warp | None = None) -> memoryview:
        for start, data in (self.memory | ({SHARED_WINDOW: warp.shared} if warp else {})).items():
            if start <= address and address + size <= start + len(data):
                return memoryview(data)[address - start : address - start + size]
        raise Fault(ILLEGAL_ADDRESS)

    def value(self, lane: Lane, text: str) -> int:
        if text[0] in "-!":
            return -self.value(lane, text[1:]) & WORD if text[0] == "-" else 1 - self.value(lane, text[1:])
        if text[0] == "0":
            return int(text, 16)
        if text[0] == "c":
            return struct.unpack_from("<I", self.constants, sum(self.value(lane, t) for t in text[7:-1].split("+")))[0]
        if text[0] in "`3":  # `(label), 32@lo(... label ...) or 32@hi(...)
            address = self.module.labels[re.findall(r"\.L\w+|_\w+", text)[-1]]
            return address >> 32 if "@hi" in text else address
        if text[0] == "[" and ".64" not in text:  # [R1+0x4]
            return sum(self.value(lane, term) for term in text[1:-1].split("+"))
        if text[0] == "[":  # [R4.64]
            return lane.regs[text[1:-4]] | lane.regs[f"R{int(text[2:-4]) + 1}"] << 32
        return lane.regs[text]

    def execute(self, warp: Warp, n: int, lane: Lane, op: str, args: list[str]) -> None:
        name, regs = op.split(".")[0], lane.regs

        def values(first: int) -> list[int]:
            return [self.value(lane, a) for a in args[first:]]

        if op in ALU:
            (warp.uniform if op == "R2UR" else regs)[args[0]] = ALU[op](*values(1)) & WORD
        elif op == "IADD3":
            total = sum(values(len(args) - 3))
            regs[args[0]] = total & WORD
            if len(args) == 5:
                regs[args[1]] = min(total >> 32, 1)
        elif name == "ISETP" and op.endswith(".AND"):
            a, b, p = (v if "U32" in op else signed(v) for v in values(2))
            regs[args[0]] = getattr(operator, op.split(".")[1].lower())(a, b) & p
        elif name == "LDC":
            texts = [args[1], args[1][:-1] + "+0x4]"][: 1 + (op == "LDC.64")]
            regs.update({f"R{int(args[0][1:]) + i}": self.value(lane, t) for i, t in enumerate(texts)})
        elif op == "LD.E" and 0 <= values(1)[0] - LOCAL_WINDOW <= WORD:
            regs[args[0]] = lane.local[values(1)[0] - LOCAL_WINDOW]
        elif op == "ST.E" and 0 <= values(0)[0] - LOCAL_WINDOW <= WORD:
            lane.local[values(0)[0] - LOCAL_WINDOW] = values(1)[0]
        elif op in ("LD.E", "LD.E.STRONG.SYS"):
            regs[args[0]] = int.from_bytes(self.view(values(1)[0], 4, warp), "little")
        elif op == "ST.E":
            self.view(values(0)[0], 4, warp)[:] = struct.pack("<I", values(1)[0])
        elif op == "LDL":
            regs[args[0]] = lane.local[values(1)[0]]
        elif op == "STL":
            lane.local[values(0)[0]] = values(1)[0]
        elif op == "VOTE.ANY":
            regs[args[0]] = sum(self.value(voter, args[2]) << i for i, voter in self.issued.items())
        elif name in ("BRA", "CALL"):
            lane.returns[:0] = [lane.pc] * (name == "CALL")
            lane.pc = values(0)[0]
        elif name == "RET":
            lane.pc = lane.returns.pop(0)
        elif name == "BSSY":
            warp.uniform[args[0]] |= 1 << n
        elif name in ("BSYNC", "WARPSYNC", "BAR"):
            lane.pc, lane.wait = lane.pc - 16, f"{name} {args[0]}"
        elif name == "EXIT":
            del warp.lanes[n]
        elif name not in ("NOP", "YIELD", "MEMBAR", "ERRBAR"):
            raise Fault(ILLEGAL_INSTRUCTION)

    def step(self, warp: Warp) -> None:
        """Issue one instruction for the active lanes of a ready warp."""
        pc, active = warp.pc, warp.active()
        guard, op, args = self.code[pc]
        warp.broken, warp.leader, self.issued = False, min(active), active
        for n, lane in active.items():
            lane.pc += 16
            try:
                if self.value(lane, guard):
                    self.execute(warp, n, lane, op, args)
            except Fault as fault:
                warp.exception, warp.error_pc = fault.args[0], pc
        if op.startswith(("BSYNC", "WARPSYNC", "BAR", "EXIT")):
            self.release(warp)
        self.warps = {at: w for at, w in self.warps.items() if w.lanes}

    def release(self, warp: Warp) -> None:
        """Open every barrier of this warp's block at which all the expected lanes have arrived."""
        block = [lane for w in self.warps.values() if w.block == warp.block for lane in w.lanes.values()]
        for wait in {lane.wait for lane in [*block[:1], *warp.lanes.values()]} - {""}:
            name, operand = wait.split()
            waiter = next(lane for lane in block if lane.wait == wait)
            mask = warp.uniform[operand] if name == "BSYNC" else self.value(waiter, operand)
            expected = block if name == "BAR" else [lane for n, lane in warp.lanes.items() if mask >> n & 1]
            if expected and all(lane.wait == wait for lane in expected):
                warp.uniform.pop(operand, None)
                for lane in expected:
                    lane.pc, lane.wait = lane.pc + 16, ""

    def advance(self, warps: list[Warp], until: int | None = None) -> bool:
        """One lockstep round. A warp that reaches a breakpoint breaks; one that was broken moves on."""
        moved = False
        for warp in warps:
            if warp.ready and warp.pc != until:
                if warp.pc in self.breakpoints and not warp.broken:
                    warp.broken = True
                else:
                    self.step(warp)
                    moved = True
        return moved

    @property
    def faulted(self) -> bool:
        return any(w.exception for w in self.warps.values())
