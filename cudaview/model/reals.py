"""The floating-point types that are narrower than a float. cuda-gdb and the struct module lack most of them."""

from __future__ import annotations

import math
from typing import NamedTuple


class SmallFloat(NamedTuple):
    exponent_bits: int
    fraction_bits: int
    has_infinity: bool = True  # without it, the highest exponent holds numbers, and only all ones is NaN

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def unit(self) -> float:
        """The least number above zero."""
        return 2.0 ** (2 - (1 << self.exponent_bits - 1) - self.fraction_bits)

    def value(self, raw: int) -> float:
        """Reads the low bits of a number."""
        top, full = (1 << self.exponent_bits) - 1, (1 << self.fraction_bits) - 1
        exponent, fraction = raw >> self.fraction_bits & top, raw & full
        if exponent == top and (self.has_infinity or fraction == full):
            size = math.nan if fraction else math.inf
        else:
            size = self.unit * ((fraction + full + 1) << exponent - 1 if exponent else fraction)
        return -size if raw >> self.bits - 1 & 1 else size


SMALL_FLOATS = {
    "half": SmallFloat(5, 10),
    "bfloat16": SmallFloat(8, 7),
    "fp8_e4m3": SmallFloat(4, 3, has_infinity=False),
    "fp8_e5m2": SmallFloat(5, 2),
}
