"""Memory seen as an array."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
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
    "half": Element("<f2", ("__half", "c10::Half", "cutlass::half_t", "float16", "fp16")),
    # NumPy has none of the next three, so they are widened.
    "bfloat16": Element("<u2", ("__nv_bfloat16", "nv_bfloat16", "c10::BFloat16", "cutlass::bfloat16_t", "bf16")),
    "fp8_e4m3": Element("<u1", ("__nv_fp8_e4m3", "c10::Float8_e4m3fn", "float8_e4m3fn")),
    "fp8_e5m2": Element("<u1", ("__nv_fp8_e5m2", "c10::Float8_e5m2", "float8_e5m2")),
    "float": Element("<f4", ("float32",)),
    "double": Element("<f8", ("float64",)),
}
SPACES = ("global", "shared", "local", "constant", "generic", "host")
MOST_BYTES = 1 << 30
MOST_DIMENSIONS = 32  # NumPy's limit
EXAMPLE = "tile, out 1024, a half 64x128, or C MxN strides ld,1 against ref.npy"
LAST_STOP = "last stop"  # as a reference
_STRIDES = re.compile(r" strides?[ =]+(\[.*?\]|\S+)")
_LISTED_SHAPE = re.compile(r" (\[[^\[\]]*,[^\[\]]*\]|\([^()]*,[^()]*\))(?= |$)")


def element_named(name: str) -> str:
    """Gives the key of ELEMENTS that a type's name stands for. It is empty if there is none."""
    return next((key for key, element in ELEMENTS.items() if name == key or name in element.aliases), "")


def plain_type(declared: str) -> str:
    """Drops the qualifiers, the address space, any `&` and the sizes from the name of a type."""
    return " ".join(re.sub(r"@\w+|\b(const|volatile|struct)\b|[\[(&].*", "", declared).split())


def _ends_an_operand(word: str) -> bool:
    return bool(re.search(r"[\w\]]$|[^*]\)$", word))


@dataclass(frozen=True)
class ArrayRequest:
    """An array as a user names it. Whatever is left empty is taken from the expression's type."""

    expression: str
    element: str = ""
    shape: str = ""  # expressions, with an x or a comma between them
    space: str = ""
    strides: str = ""  # in elements
    against: str = ""  # a reference to compare it with

    @classmethod
    def parse(cls, text: str) -> ArrayRequest:
        """Reads an expression, then in any order a type, a shape, a space and `strides`, and last `against`."""
        text, _, against = " ".join(text.split()).partition(" against ")
        text = re.sub(r"(?<=\d) ?[xX×] ?(?=\d)", "x", re.sub(r" ?, ?", ",", text)).replace("×", "x")
        strides, listed = _STRIDES.search(text), _LISTED_SHAPE.search(text := _STRIDES.sub("", text))
        words, element, space = _LISTED_SHAPE.sub("", text).split(), "", ""
        shape = listed[0].strip()[1:-1] if listed else ""
        while len(words) > 1 and _ends_an_operand(words[-2]):  # after an operator, a word belongs to the expression
            last = words[-1]
            if not element and element_named(last):
                element = element_named(last)
            elif not space and last.lstrip("@") in SPACES:
                space = last.lstrip("@")
            elif not shape and re.match(r"[\w(]", last) and last.count("(") == last.count(")"):
                shape = last
            else:
                break
            words.pop()
        if not words:
            raise CommandError(f"Name an array or a pointer, as in: {EXAMPLE}.")
        return cls(" ".join(words), element, shape, space, strides[1].strip("[]()") if strides else "", against)

    def __str__(self) -> str:
        shape = f"[{self.shape}]" if "," in self.shape else self.shape
        parts = (self.expression, self.element, shape, self.space, self.strides and f"strides [{self.strides}]")
        return " ".join(filter(None, parts))


@dataclass(frozen=True)
class Array:
    """An array that has been found."""

    expression: str
    element: str
    shape: tuple[int, ...]
    space: str
    address: int
    strides: tuple[int, ...] = ()  # in elements. There are none if the elements lie end to end.
    is_open_ended: bool = False  # nothing tells its length, so the shape is only a first page

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def item_size(self) -> int:
        return ELEMENTS[self.element].size

    @property
    def extent(self) -> int:
        """The bytes from its first element to the end of its last."""
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=False))
        return self.item_size * (last + 1 if self.strides else self.count)

    @property
    def type(self) -> str:
        return self.element + subscripts(self.shape)

    def name_of(self, position: int) -> str:
        """Names an element by its place in row-major order, as in y[7][0]."""
        name = self.expression if re.fullmatch(r"[\w.]+", self.expression) else f"({self.expression})"
        return name + subscripts(indices_of(position, self.shape))

    def __str__(self) -> str:
        strides = f", strides {','.join(map(str, self.strides))}" if self.strides else ""
        return f"{self.expression}: {self.type}{strides}, {self.space} {self.address:#x}"


def subscripts(numbers: Iterable[int]) -> str:
    return "".join(f"[{number}]" for number in numbers)


def indices_of(position: int, shape: Sequence[int]) -> list[int]:
    return [position // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape)]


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
            ""
            if self.low is None or self.high is None
            else f"min {number_text(self.low)}, max {number_text(self.high)}, "
        )
        infinities = f", {self.infinities:,} Inf" if self.infinities else ""
        return f"{bounds}{self.nans:,} NaN{infinities}"


def number_text(number: float, digits: int = 6) -> str:
    return str(number) if isinstance(number, int) else f"{number:.{digits}g}"
