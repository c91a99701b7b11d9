"""C++ names, as symbols have them and as people read them."""

from __future__ import annotations

import ctypes
import sys
from functools import cache, lru_cache

LONGEST_NAME = 1 << 14


@cache
def _cxx_runtime() -> ctypes.CDLL:
    library = ctypes.CDLL("libc++abi.dylib" if sys.platform == "darwin" else "libstdc++.so.6")
    library.__cxa_demangle.restype = ctypes.c_char_p  # noqa: SLF001
    return library


@lru_cache(4096)
def demangled(symbol: str) -> str:
    name = symbol.rpartition("$")[2]  # $kernel$function is a function's copy inside a kernel
    if not name.startswith("_Z") or len(name) > 4096:
        return name or symbol
    plain = _cxx_runtime().__cxa_demangle(name.encode(), None, None, ctypes.byref(ctypes.c_int()))  # noqa: SLF001
    return plain[:LONGEST_NAME].decode(errors="replace") if plain else name


def parameter_types(signature: str) -> list[str]:
    """The types between the last pair of parentheses of a demangled name."""
    if not signature.endswith(")"):
        return []
    types, depth, end = [], 0, len(signature) - 1
    for at in range(end, -1, -1):
        if signature[at] in ")>]}":
            depth += 1
        elif signature[at] in "(<[{":
            depth -= 1
        if depth == 0 or (depth == 1 and signature[at] == ","):
            types.append(signature[at + 1 : end].strip())
            end = at
        if depth == 0:
            break
    return [name for name in reversed(types) if name]
