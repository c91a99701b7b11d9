"""Memory seen as an array."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from cudaview.errors import CommandError


class Element(NamedTuple):
    dtype: str  # NumPy's code, which ends in its size
    aliases: tuple[str, ...]  # the C types that stand for it, and other names

    @property
    def size(self) -> int:
        return int(self.dtype[-1])


ELEMENTS = {
    "int8": Element("<i1", ("char", "signed char", "int8_t")),
    "uint8": Element("<u1", ("unsigned char", "uint8_t", "bool")),
    "int16": Element("<i2", ("short", "int16_t")),
    "uint16": Element("<u2", ("unsigned short", "uint16_t")),
    "int32": Element("<i4", ("int", "int32_t")),
    "uint32": Element("<u4", ("unsigned", "unsigned int", "uint32_t")),
    "int64": Element("<i8", ("long", "long long", "int64_t")),
    "uint64": Element("<u8", ("unsigned long", "unsigned long long", "uint64_t", "size_t")),
    "half": Element("<f2", ("__half", "c10::Half", "float16")),
    "bfloat16": Element("<u2", ("__nv_bfloat16", "nv_bfloat16", "c10::BFloat16")),  # NumPy has none, so it is widened
    "fp8_e4m3": Element("<u1", ("__nv_fp8_e4m3", "c10::Float8_e4m3fn", "float8_e4m3fn")),  # these are widened too
    "fp8_e5m2": Element("<u1", ("__nv_fp8_e5m2", "c10::Float8_e5m2", "float8_e5m2")),
    "float": Element("<f4", ("float32",)),
    "double": Element("<f8", ("float64",)),
}
SPACES = ("global", "shared", "local", "constant", "generic", "host")
MOST_BYTES = 1 << 30
EXAMPLE = "tile, out 1024, or a half 64x128"


def element_named(name: str) -> str:
    """Gives the key of ELEMENTS that a type's name stands for. It is empty if there is none."""
    return next((key for key, element in ELEMENTS.items() if name == key or name in element.aliases), "")


def plain_type(declared: str) -> str:
    """Drops the qualifiers, the address space, any `&` and the sizes from the name of a type."""
    return " ".join(re.sub(r"@\w+|\b(const|volatile|struct)\b|[\[(&].*", "", declared).split())


def _ends_an_operand(word: str) -> bool:
    return bool(re.search(r"[\w)\]]$", word))


@dataclass(frozen=True)
class Array:
    """Some memory to show. Whatever a request leaves empty is taken from the expression's type."""

    expression: str
    element: str = ""
    shape: tuple[int, ...] = ()
    space: str = ""
    address: int = 0

    @classmethod
    def parse(cls, text: str) -> Array:
        """Reads an expression, and then in any order a type, a count or ROWSxCOLUMNS, and a space."""
        words, element, space = text.split(), "", ""
        shape: tuple[int, ...] = ()
        while len(words) > 1 and _ends_an_operand(words[-2]):  # after an operator, a word belongs to the expression
            last = words[-1]
            if not shape and re.fullmatch(r"[1-9]\d*(x[1-9]\d*)?", last):
                shape = tuple(map(int, last.split("x")))
            elif not element and element_named(last):
                element = element_named(last)
            elif not space and last.lstrip("@") in SPACES:
                space = last.lstrip("@")
            else:
                break
            words.pop()
        if not words:
            raise CommandError(f"Name an array or a pointer, as in: {EXAMPLE}.")
        return cls(" ".join(words), element, shape, space)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def item_size(self) -> int:
        return ELEMENTS[self.element].size

    def __str__(self) -> str:
        sizes = "][".join(map(str, self.shape))
        return f"{self.expression}: {self.element}[{sizes}], {self.space} {self.address:#x}"


@dataclass
class Extremes:
    """The lowest and highest finite values of an array so far, and how many were not finite."""

    seen: int = 0
    low: float | None = None
    high: float | None = None
    nans: int = 0
    infinities: int = 0

    def __str__(self) -> str:
        bounds = (
            "" if self.low is None or self.high is None else f"min {_written(self.low)}, max {_written(self.high)}, "
        )
        infinities = f", {self.infinities:,} Inf" if self.infinities else ""
        return f"{bounds}{self.nans:,} NaN{infinities}"


def _written(number: float) -> str:
    return str(number) if isinstance(number, int) else f"{number:.6g}"
