"""Writes random kernels, each with one bad loaded index. The compiler then gives code that nobody has tuned to."""

from __future__ import annotations

import random

import numpy as np

from tests.rig import toolchain
from tests.rig.formulas import C_TYPES
from tests.rig.zoo.planting import Buffer, Bug, Element, indices, integer

THREADS, BLOCK, ELEMENTS = 128, 64, 1 << 16
ELEMENT_TYPES = {"f4": "float", "f8": "double", "i1": "signed char", "i2": "short", "i4": "int", "i8": "long"}


def _index(chance: random.Random, thread: str, in_loop: bool) -> str:
    """With a good `row`, which is below 100, every one of these stays inside the data."""
    scaled = chance.choice(["row", "row * width", f"row * {chance.choice([2, 3, 8, 24])}", "(row + 1) * width"])
    terms = [scaled, *chance.sample([thread, f"{thread} % 8", f"({thread} >> 2)", "width", "5"], chance.randint(0, 2))]
    terms += [chance.choice(["k", "k * width", "k * 64"])] if in_loop else []
    chance.shuffle(terms)
    return " + ".join(terms)


def _cuda(chance: random.Random, element: str, index_type: str) -> str:
    in_loop, kind = chance.random() < 0.4, ELEMENT_TYPES[element]
    access = f"data[{_index(chance, 'i', in_loop)}]"
    statement = chance.choice([f"total += {access};", f"total = total * 3 + {access};", f"{access} = total + i;"])
    loop = chance.choice(["for (int k = 0; k < count; k++)", "for (int k = count - 1; k >= 0; k--)"]) if in_loop else ""
    parameters = f"{kind} *out, {kind} *data, const {C_TYPES[index_type]} *ids, int width, int count, int n"
    return f"""extern "C" __global__ void generated({parameters})
{{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    {chance.choice(["", "if (i >= n) return;", "if (i % 16 == 15) return;"])}
    auto row = ids[i];
    {kind} total = {chance.choice(["0", "out[i]"])};
    {chance.choice(["", "#pragma unroll 1", "#pragma unroll 2"]) if in_loop else ""}
    {loop}
        {statement}  // bug: generated
    {chance.choice(["", "if (i & 1) total *= 3;", "__syncthreads();", "total += row;"])}
    out[i] = total;
}}
"""


def _triton(chance: random.Random) -> str:
    in_loop = chance.random() < 0.4
    mask = chance.choice(["", ", mask=i < n, other=0"])
    return f"""import triton
import triton.language as tl


@triton.jit
def generated(out, data, ids, width, count, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    row = tl.load(ids + i)
    total = tl.load(out + i)
    {"for k in range(count):" if in_loop else "if width > 0:"}
        total += tl.load(data + ({_index(chance, "i", in_loop)}){mask})  # bug: generated
    tl.store(out + i, total)
"""


def generated(seed: int, in_triton: bool = False) -> Bug:
    """Its bad index reaches from 3 to 8 million rows away, so that nothing overflows."""
    chance = random.Random(seed)
    element, index_type = chance.choice(list(ELEMENT_TYPES)), chance.choice(["i4", "i4", "i8", "u4"])
    text = _triton(chance) if in_triton else _cuda(chance, element, index_type)
    source = toolchain.cached("generated.py" if in_triton else "generated.cu", [text], lambda out: out.write_text(text))
    at = chance.choice([position for position in range(THREADS) if position % 16 != 15])
    value = chance.randint(3_000_000, 8_000_000) * (1 if np.dtype(index_type).kind == "u" else chance.choice([1, -1]))
    arrays = Buffer("out", element, THREADS), Buffer("data", element, ELEMENTS)
    numbers = integer("width", chance.choice([1, 7, 16, 40])), integer("count", chance.randint(1, 9))
    arguments = (*arrays, indices("ids", THREADS, at, value, index_type), *numbers, integer("n", THREADS))
    launch = (chance.choice(["sm_80", "sm_90", "sm_100"]), THREADS // BLOCK, BLOCK)
    truth = {"pointer": "data", "cause": "index-loaded", "index_from": Element("ids", at)}
    return Bug(
        "generated",
        str(source),
        "generated",
        *launch,
        arguments,
        **truth,
        constants={"BLOCK": BLOCK} if in_triton else {},
    )
