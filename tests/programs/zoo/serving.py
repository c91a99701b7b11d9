"""Triton kernels of the kind that serve a language model, each with one bug. A comment marks the line that faults."""

import triton
import triton.language as tl


@triton.jit
def decode_scores(Out, Keys, Pages, Lengths, pages_each, PAGE: tl.constexpr, D: tl.constexpr):
    sequence = tl.program_id(0)
    length = tl.load(Lengths + sequence)
    d = tl.arange(0, D)
    total = tl.zeros([D], dtype=tl.float32)
    for position in range(0, length):
        page = tl.load(Pages + sequence * pages_each + position // PAGE)
        total += tl.load(Keys + (page * PAGE + position % PAGE) * D + d)  # bug: freed_page
    tl.store(Out + sequence * D + d, total)


@triton.jit
def label_loss(Loss, Logits, Labels, stride):
    row = tl.program_id(0).to(tl.int64)
    label = tl.load(Labels + row)
    picked = tl.load(Logits + row * stride + label)  # bug: scalar_label
    tl.store(Loss + row, -picked)


@triton.jit
def row_maximum(Out, X, columns, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    X += row * columns
    best = tl.zeros([BLOCK], dtype=tl.float32)
    for start in range(0, columns, BLOCK):
        offsets = tl.arange(0, BLOCK)
        x = tl.load(X + start + offsets, mask=offsets < columns, other=0.0)  # bug: mask_without_start
        best = tl.maximum(best, x)
    tl.store(Out + row * BLOCK + tl.arange(0, BLOCK), best)


@triton.jit
def add_adapter(Out, Weights, Adapters, adapter_stride, RANK: tl.constexpr):
    token = tl.program_id(0)
    adapter = tl.load(Adapters + token)
    if adapter == -1:
        return
    r = tl.arange(0, RANK)
    weights = tl.load(Weights + adapter * adapter_stride + r)  # bug: adapter_overflow
    tl.store(Out + token * RANK + r, weights)


@triton.jit
def scatter_rows(Out, Rows, Order, count, ROWS: tl.constexpr, D: tl.constexpr):
    m = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    d = tl.arange(0, D)
    target = tl.load(Order + m)
    rows = tl.load(Rows + m[:, None] * D + d[None, :], mask=m[:, None] < count)
    tl.store(Out + target[:, None] * D + d[None, :], rows, mask=m[:, None] < count)  # bug: padded_order


@triton.jit
def read_small_floats(Out, Cache, Slots, D: tl.constexpr):
    slot = tl.load(Slots + tl.program_id(0))
    d = tl.arange(0, D)
    values = tl.load(Cache + slot * D + d)  # bug: byte_cache
    tl.store(Out + tl.program_id(0) * D + d, values)


@triton.jit
def embed(Out, Table, Ids, D: tl.constexpr):
    row = tl.load(Ids + tl.program_id(0))
    d = tl.arange(0, D)
    values = tl.load(Table + row * D + d)  # bug: constant_width_overflow
    tl.store(Out + tl.program_id(0) * D + d, values)
