"""The names and places of a kernel's __shared__ variables."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cudaview.binary.cubin import Cubin, Function
from cudaview.binary.names import LONGEST_SYMBOL, demangled
from cudaview.model.c_types import size_of
from cudaview.model.state import SharedVariable

_OBJECT = 1  # a type of symbol
_RESERVED = 0x400  # bytes before the first variable, from sm_90 on
_DECLARATION = re.compile(rb"\0\s*\.shared \.align (\d{1,4}) \.[a-z](\d{1,3}) ([\w$]+)(?:\[(\d{1,9})\])?;")


def shared_variables(cubin: Cubin, kernel: Function, sources: Sequence[str] = ()) -> list[SharedVariable]:
    """Gives them in order of address. Only the `sources` can tell the type of an element."""
    variables = sorted(_static(cubin, kernel), key=lambda variable: variable.start)
    first = _RESERVED if cubin.architecture >= 90 else 0
    end = max(cubin.elf.section(cubin.elf.named(f".nv.shared.{kernel.name}") or 0).size, first)
    text = cubin.ptx.entry(kernel.name)
    used = [(alignment, name) for alignment, name in cubin.ptx.extern_shared() if name in text]
    variables += [SharedVariable(_short(name), end + -end % max(1, alignment), 0) for alignment, name in used[:1]]
    return [_as_declared(variable, sources) for variable in variables]


def _as_declared(variable: SharedVariable, sources: Sequence[str]) -> SharedVariable:
    before = r"__shared__\s+(?:__align__\(\w+\)\s+)?([\w :]+?)\s+(?:\w+\s*(?:\[[^;,]*\])?\s*,\s*)*"
    pattern = rf"{before}{re.escape(variable.name)}\b((?:\[[^;,\]]*\])*)"
    found = {each for source in sources for each in re.findall(pattern, source)}
    sizes, types = {size_of(c_type) for c_type, _ in found}, {c_type for c_type, _ in found}
    declared = " ".join(found.pop()) if len(found) == 1 else types.pop() if len(types) == 1 else ""
    return variable._replace(element_size=sizes.pop() if len(sizes) == 1 else None, declared=declared)


def _static(cubin: Cubin, kernel: Function) -> list[SharedVariable]:
    # A debug build lists them as symbols. An optimised one keeps them only in its PTX, if it has line tables.
    section = cubin.elf.named(f".nv.shared.{kernel.name}")
    if not section:
        return []
    symbols = [symbol for symbol in cubin.symbols if symbol.section == section and symbol.kind == _OBJECT]
    if not symbols:
        return _laid_out(cubin, kernel, cubin.elf.section(section).size)
    names = bytes(cubin.elf.data(cubin.symbol_sections[1]))
    return [
        SharedVariable(_short(names[at.name_at : at.name_at + LONGEST_SYMBOL].partition(b"\0")[0]), at.address, at.size)
        for at in symbols
    ]


def _laid_out(cubin: Cubin, kernel: Function, size: int) -> list[SharedVariable]:
    # ptxas puts them in the order of their declarations. That is trusted only if they then fill the section.
    end, variables = _RESERVED if cubin.architecture >= 90 else 0, []
    for alignment, bits, name, count in _DECLARATION.findall(cubin.ptx.entry(kernel.name)):
        start = end + -end % max(1, int(alignment))
        end = start + int(bits) // 8 * int(count or 1)
        variables.append(SharedVariable(_short(name), start, end - start))
    return variables if end <= size < end + 16 else []  # dynamic shared memory is aligned to 16 bytes


def _short(symbol: bytes) -> str:
    """Gives a variable's own name: `full`, for the mangled form of `pipeline(int*)::full`."""
    return demangled(symbol.decode(errors="replace")).rpartition("::")[2]
