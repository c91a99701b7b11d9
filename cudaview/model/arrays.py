"""Memory seen as an array."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from cudaview.errors import CommandError

# Each element type with its NumPy code and the C types that stand for it. NumPy has no bfloat16: it is widened.
ELEMENTS = {
    "int8": ("<i1", "char|signed char|int8_t"),
    "uint8": ("<u1", "unsigned char|uint8_t|bool"),
    "int16": ("<i2", "short|int16_t"),
    "uint16": ("<u2", "unsigned short|uint16_t"),
    "int32": ("<i4", "int|int32_t"),
    "uint32": ("<u4", "unsigned|unsigned int|uint32_t"),
    "int64": ("<i8", "long|long long|int64_t"),
    "uint64": ("<u8", "unsigned long|unsigned long long|uint64_t|size_t"),
    "half": ("<f2", "__half|c10::Half|float16"),
    "bfloat16": ("<u2", "__nv_bfloat16|nv_bfloat16|c10::BFloat16"),
    "float": ("<f4", "float32"),
    "double": ("<f8", "float64"),
}
SPACES = ("global", "shared", "local", "constant", "generic", "host")
MOST_BYTES = 1 << 30
EXAMPLE = "tile, out 1024, or a half 64x128"


def element_named(name: str) -> str:
    return next((known for known, (_, others) in ELEMENTS.items() if name in (known, *others.split("|"))), "")


@dataclass(frozen=True)
class Array:
    """Whatever a request leaves empty is taken from the expression's type."""

    expression: str
    element: str = ""
    shape: tuple[int, ...] = ()
    space: str = ""
    address: int = 0

    @classmethod
    def parse(cls, text: str) -> Array:
        """An expression, then in any order a type, a count or ROWSxCOLUMNS, and a space."""
        words, element, space = text.split(), "", ""
        shape: tuple[int, ...] = ()
        while len(words) > 1 and re.search(r"[\w)\]]$", words[-2]):  # after an operator, a word is an operand
            if not shape and re.fullmatch(r"[1-9]\d*(x[1-9]\d*)?", words[-1]):
                shape = tuple(map(int, words[-1].split("x")))
            elif not element and element_named(words[-1]):
                element = element_named(words[-1])
            elif not space and words[-1].lstrip("@") in SPACES:
                space = words[-1].lstrip("@")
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
        return int(ELEMENTS[self.element][0][-1])

    def __str__(self) -> str:
        return f"{self.expression}: {self.element}[{']['.join(map(str, self.shape))}], {self.space} {self.address:#x}"


@dataclass
class Extremes:
    """Of the finite values that have been seen so far."""

    seen: int = 0
    low: float | None = None
    high: float | None = None
    nans: int = 0
    infinities: int = 0

    def __str__(self) -> str:
        bounds = "" if self.low is None else f"min {self.low:.6g}, max {self.high:.6g}, "
        return f"{bounds}{self.nans:,} NaN" + f", {self.infinities:,} Inf" * bool(self.infinities)
