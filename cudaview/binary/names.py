"""C++ names, as symbols have them and as people read them."""

from __future__ import annotations

from functools import lru_cache

LONGEST_SYMBOL = 1 << 14  # a CUTLASS kernel's has one or two thousand characters
LONGEST_NAME = 1 << 16


@lru_cache(4096)
def demangled(symbol: str) -> str:
    """The C++ name, with its parameters. A symbol that is not mangled, or is damaged, is given as it is."""
    name = symbol.rpartition("$")[2]  # $kernel$function is a function's copy inside a kernel
    if not name.startswith("_Z") or not name.isascii() or len(name) > LONGEST_SYMBOL:
        return name or symbol
    # This is LLVM's demangler. The one in libstdc++ refuses a symbol of over a thousand characters.
    from pydemumble import demangle  # type: ignore[import-untyped]

    return str(demangle(name))[:LONGEST_NAME] or name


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
