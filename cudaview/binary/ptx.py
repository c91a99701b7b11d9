"""What can be learnt from the PTX that ptxas keeps in a cubin with line tables. Its comments and `.loc` are blank."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

_TYPES = {"u8": "char", "s8": "char", "u16": "short", "s16": "short", "u32": "int", "s32": "int"}
_TYPES |= {"f32": "float", "f64": "double"}
_ASM_MOVE = re.compile(r"mov\.u(8|16|32|64) %")  # the compiler's own instructions have a tab after the opcode
_ASM_ACCESS = re.compile(r"(@!?%p\d+ )?(ld|atom)\.\S+ [{%]")
_LONGEST_ASM = 32  # lines
_INSTRUCTION = re.compile(r"\s*(?:@\S+ )?([a-z][\w.:]*)\s+(.*);")
_REGISTER = re.compile(r"%[\w.]+")


class PtxInstruction(NamedTuple):
    line: int
    opcode: str  # without its modifiers
    results: list[str]
    sources: list[str]  # registers, or else the symbol of a parameter


class Ptx:
    def __init__(self, section: bytes) -> None:
        self._section = section

    def __bool__(self) -> bool:
        return bool(self._section)

    @cached_property
    def _lines(self) -> list[bytes]:
        return self._section.split(b"\0")

    def entry(self, kernel: str) -> bytes:
        """The text of one kernel."""
        start = self._section.find(f".entry {kernel}(".encode())
        end = self._section.find(b".entry ", start + 1)
        return b"" if start < 0 else self._section[start : end if end > 0 else None]

    def parameter_types(self, kernel: str) -> list[str]:
        """A C type for each parameter, as far as PTX tells. It is empty for a struct, or for what may be a pointer."""
        start = self._section.find(f".entry {kernel}(".encode())
        if start < 0:
            return []
        header = self._section[start : self._section.find(b")", start)].decode(errors="replace")
        declared = re.findall(r"\.param ([^\0]*)", header)
        marks_pointers = any(".ptr" in text for text in declared)
        return [_c_type(text, marks_pointers) for text in declared]

    def extern_shared(self) -> list[tuple[int, bytes]]:
        """Gives the alignment and the symbol of each array of dynamic shared memory."""
        found = re.findall(rb"\.extern \.shared \.align (\d{1,4}) \.\w+ ([\w$]+)\[", self._section)
        return [(int(alignment), name) for alignment, name in found]

    def instructions(self, kernel: str) -> list[PtxInstruction]:
        text, found = self.entry(kernel), []
        first = self._section.count(b"\0", 0, self._section.find(text[:4096])) + 1
        for line, row in enumerate(text.decode(errors="replace").split("\0"), first):
            if parts := _INSTRUCTION.match(row):
                opcode, operands = parts[1].partition(".")[0], parts[2]
                end = 0 if operands.startswith("[") else operands.find("}" if operands.startswith("{") else ",") + 1
                sources = re.findall(r"\w+_param_\d+", operands) or _REGISTER.findall(operands[end:])
                found.append(PtxInstruction(line, opcode, _REGISTER.findall(operands[:end]), sources))
        return found

    def parameter_loads(self, kernel: str) -> dict[int, set[tuple[int, int]]]:
        """Gives the offset and the size of each piece that a kernel loads of each parameter."""
        loads = defaultdict[int, set[tuple[int, int]]](set)
        pattern = rb"ld\.param(?:::\w+)?(?:\.v(\d))?\.[a-z](\d+)\s[^\0]*_param_(\d+)(?:\+(\d+))?\]"
        for count, bits, position, offset in re.findall(pattern, self.entry(kernel)):
            size = int(bits) // 8
            loads[int(position)] |= {(int(offset or 0) + size * piece, size) for piece in range(int(count or 1))}
        return loads

    def lines_late(self, number: int) -> int:
        """Counts the lines by which Triton has put the instruction on PTX line `number` past its place in the source.

        Triton writes a load or a wait as inline assembly of several lines. From 3.9 on, each line of that which starts
        with a letter gets a `.loc` of its own, as if the assembly stood line for line in the Python.
        """
        if not 0 < number <= len(self._lines):
            return 0
        before = self._lines[max(number - 2 * _LONGEST_ASM, 0) : number]
        lines = [line.decode(errors="replace").strip() for line in before]
        return _late_in_load(lines) or _late_in_wait(lines) or _late_after_load(lines)


def _c_type(declaration: str, marks_pointers: bool) -> str:
    if ".ptr" in declaration:
        return "void*"
    if "[" in declaration:
        return ""
    kind = declaration.split(" ")[0].removeprefix(".")
    return "long" if kind in ("u64", "s64") and marks_pointers else _TYPES.get(kind, "")


def _late_in_load(lines: list[str]) -> int:
    # A load comes after a move for each of its results. One blank between two of these lines was a `.loc`.
    *earlier, last = lines
    if not (_ASM_MOVE.match(last) or _ASM_ACCESS.match(last)):
        return 0
    if last.startswith("@") and not (earlier and _ASM_MOVE.match(earlier.pop())):  # it shares the `.loc` of a move
        return 0
    late = 0
    while len(earlier) >= 2 and not earlier.pop() and _ASM_MOVE.match(earlier.pop()):
        late += 1
    return late


def _late_after_load(lines: list[str]) -> int:
    # Two blanks end the assembly. With no third, which could be a `.loc`, its last line still holds.
    while lines and lines[-1]:
        lines = lines[:-1]
    return _late_in_load(lines[:-2]) if len(lines) > 2 and not lines[-2] else 0


def _late_in_wait(lines: list[str]) -> int:
    # The assembly of a wait on an mbarrier starts with an empty line and a brace.
    if lines[-1].startswith("@!complete bra"):
        lines = lines[:-1]
    if not lines or not lines[-1].startswith("mbarrier.try_wait") or lines[-4:-1] != ["", "waitLoop:", ""]:
        return 0
    if "{" not in lines:
        return 0
    brace = len(lines) - 1 - lines[::-1].index("{")
    return sum(1 for line in lines[brace:] if line)
