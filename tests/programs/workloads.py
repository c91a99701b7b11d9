"""Healthy Triton kernels, whose results tests/rig/test_interpreter.py compares with NumPy's."""

import triton
import triton.language as tl


@triton.jit
def look_up(source, out, n, SPAN: tl.constexpr):
    at = tl.program_id(0) * SPAN + tl.arange(0, SPAN)
    index = tl.load(source + at, mask=at < n, other=0).to(tl.int64)
    tl.store(out + at, tl.load(source + tl.abs(index)) // n + at % 24, mask=at < n)


@triton.jit
def column_sums(source, out, n, SPAN: tl.constexpr):
    """Triton pipelines the masked load into cp.async."""
    columns = tl.arange(0, SPAN)
    total = tl.zeros((SPAN,), tl.int32)
    for first in tl.range(0, n, SPAN, num_stages=3):
        total += tl.load(source + first + columns, mask=first + columns < n, other=0)
    tl.atomic_add(out + columns, total)


@triton.jit
def half_sums(source, out, n, SPAN: tl.constexpr):
    """On sm_100 this has instructions that mix precisions, and that take three halves."""
    columns = tl.arange(0, SPAN)
    total = tl.zeros((SPAN,), tl.float32)
    for first in range(0, n, SPAN):
        total += tl.load(source + first + columns).to(tl.float32)
    total += tl.max(tl.load(source + tl.arange(0, 2 * SPAN)).to(tl.float32))
    tl.store(out + columns, total.to(tl.int32))


@triton.jit
def softmax(source, out, n, SPAN: tl.constexpr):
    columns = tl.arange(0, SPAN)
    row = tl.load(source + tl.program_id(0) * n + columns, mask=columns < n, other=-100000) / 100
    weights = tl.exp(row - tl.max(row))
    shares = (weights / tl.sum(weights)).to(tl.int32, bitcast=True)
    tl.store(out + tl.program_id(0) * n + columns, shares, mask=columns < n)
