"""Random integer formulas, each as CUDA C++ and as its NumPy value. nvcc chooses the instructions that they test."""

from __future__ import annotations

import random
from typing import NamedTuple

import numpy as np

THREADS = 32
C_TYPES = {"i1": "signed char", "u1": "unsigned char", "i2": "short", "u2": "unsigned short"}
WIDE_TYPES = {"i4": "int", "u4": "unsigned", "i8": "long", "u8": "unsigned long"}
C_TYPES |= WIDE_TYPES
EDGES = [0, 1, 2, 3, 7, 31, 32, 255, 1000, 65536, (1 << 31) - 1, 1 << 31, (1 << 32) - 1, 1 << 32, 1 << 63, -1, -2, -100]
OPERATORS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
}
RELATIONS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}


class Formula(NamedTuple):
    text: str
    values: np.ndarray  # for each thread

    def cast(self, kind: str) -> Formula:
        return Formula(f"({C_TYPES[kind]})({self.text})", self.values.astype(kind))


class Formulas:
    """The formulas' leaves are constants, loads from `inputs`, and the kernel's `arguments`, which are uniform."""

    def __init__(self, seed: int) -> None:
        self.chance = random.Random(seed)
        self.inputs = np.array([self._number() for _ in range(4 * THREADS)], np.uint64)
        self.arguments = [self._number() for _ in range(3)]

    def _number(self) -> int:
        return self.chance.choice([self.chance.choice(EDGES), self.chance.getrandbits(64)]) % (1 << 64)

    def _leaf(self) -> Formula:
        row, argument, constant = self.chance.randrange(4), self.chance.randrange(3), self._number()
        loaded = Formula(f"in[{row * THREADS} + threadIdx.x]", self.inputs[row * THREADS :][:THREADS])
        given = Formula(f"p{argument}", np.full(THREADS, self.arguments[argument], np.uint64))
        return self.chance.choice(
            [loaded, given, given, Formula(f"{constant}ul", np.full(THREADS, constant, np.uint64))]
        )

    def formula(self, kind: str, depth: int) -> Formula:
        """Nothing here is undefined in C++: what can overflow is unsigned, and divisors and shifts are in range."""
        if depth == 0:
            return self._leaf().cast(kind)
        left, right = self.formula(kind, depth - 1), self.formula(kind, self.chance.randrange(depth))
        unsigned, bits = "u" + kind[1], 8 * int(kind[1])
        form = self.chance.choice(
            ["operator"] * 4 + ["convert", "convert", "shift", "scale", "divide", "extreme", "choose"]
        )
        if form == "operator":
            symbol, left, right = self.chance.choice("++--**&|^"), left.cast(unsigned), right.cast(unsigned)
            return Formula(f"{left.text} {symbol} {right.text}", OPERATORS[symbol](left.values, right.values)).cast(
                kind
            )
        if form == "convert":
            inner = self.formula(self.chance.choice(list(WIDE_TYPES)), depth - 1)
            return inner.cast(self.chance.choice(list(C_TYPES))).cast(kind)
        if form == "shift":
            count = Formula(f"({right.text} & {bits - 1})", right.values & (bits - 1))
            if self.chance.random() < 0.5:
                return Formula(f"{left.text} >> {count.text}", left.values >> count.values).cast(kind)
            return Formula(f"{left.cast(unsigned).text} << {count.text}", left.values << count.values).cast(kind)
        if form == "scale":
            count, left, right = self.chance.randrange(1, 9), left.cast(unsigned), right.cast(unsigned)
            symbol = self.chance.choice("+-")
            values = OPERATORS[symbol](right.values, left.values << count)
            return Formula(f"{right.text} {symbol} ({left.text} << {count})", values).cast(kind)
        if form == "divide":
            divisor = (right.values & 0x7FFFFFF) + 1
            remainder = np.fmod(left.values, divisor)
            symbol, values = self.chance.choice([("%", remainder), ("/", (left.values - remainder) // divisor)])
            return Formula(f"{left.text} {symbol} (({right.text} & 0x7ffffff) + 1)", values).cast(kind)
        if form == "extreme":
            name, function = self.chance.choice([("min", np.minimum), ("max", np.maximum)])
            return Formula(f"{name}({left.text}, {right.text})", function(left.values, right.values))
        symbol, other = self.chance.choice(list(RELATIONS)), self.formula(kind, depth - 1)
        values = np.where(RELATIONS[symbol](left.values, right.values), other.values, ~right.values)
        return Formula(f"{left.text} {symbol} {right.text} ? {other.text} : ~{right.text}", values).cast(kind)

    def kernel(self, count: int) -> tuple[str, list[Formula]]:
        """The source of `formulas`, which stores a row of values for each formula, and those formulas."""
        chosen = [self.formula(self.chance.choice(list(WIDE_TYPES)), 3).cast("u8") for _ in range(count)]
        parameters = "const unsigned long *in, unsigned long *out, unsigned long p0, unsigned long p1, unsigned long p2"
        stores = [f"    out[{n * THREADS} + threadIdx.x] = {formula.text};\n" for n, formula in enumerate(chosen)]
        quiet = "#pragma nv_diag_suppress 186"  # some comparisons are always true
        return f'{quiet}\nextern "C" __global__ void formulas({parameters})\n{{\n{"".join(stores)}}}\n', chosen
