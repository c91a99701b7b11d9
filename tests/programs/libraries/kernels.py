"""Triton kernels that the tests compile. Tests name lines of this file, so add new kernels at its end."""

import triton
import triton.language as tl


@triton.jit
def halve(samples, halved, count, SPAN: tl.constexpr):
    """It has no mask, and its offset has 32 bits."""
    at = tl.program_id(0) * SPAN + tl.arange(0, SPAN)
    value = tl.load(samples + at)
    tl.store(halved + at, value * 0.5)


@triton.jit
def gram(frames, result, count, SIDE: tl.constexpr):
    """Triton pipelines the masked load into cp.async."""
    side = tl.arange(0, SIDE)
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for first in range(0, count, SIDE):
        frame = first + side[:, None]
        chunk = tl.load(frames + frame * SIDE + side[None, :], mask=frame < count, other=0.0)
        total = tl.dot(tl.trans(chunk), chunk, total)
    tl.store(result + side[:, None] * SIDE + side[None, :], total)


@triton.jit
def translate(words, lexicon, meanings, known, SPAN: tl.constexpr):
    at = tl.program_id(0) * SPAN + tl.arange(0, SPAN)
    word = tl.load(words + at)
    tl.device_assert(word < known, "a word is not in the lexicon")
    tl.store(meanings + at, tl.load(lexicon + word))


@triton.jit
def triton_poi_fused_add_all_reduce_embedding_0(words, lexicon, meanings, SPAN: tl.constexpr):
    """A look-up, named as Inductor names kernels: after the graph's nodes. It talks to no other rank."""
    at = tl.program_id(0) * SPAN + tl.arange(0, SPAN)
    tl.store(meanings + at, tl.load(lexicon + tl.load(words + at // 4096) * 4096 + at % 4096))


@triton.jit
def softmax(rows, result, width, stride, SPAN: tl.constexpr):
    column = tl.arange(0, SPAN)
    start = tl.program_id(0) * stride
    row = tl.load(rows + start + column, mask=column < width, other=float("-inf"))
    raised = tl.exp(row - tl.max(row, axis=0))
    tl.store(result + start + column, raised / tl.sum(raised, axis=0), mask=column < width)


@triton.jit
def page_of(table, position, PAGE: tl.constexpr):
    return tl.load(table + position // PAGE)


@triton.jit
def paged_scores(queries, keys, table, scores, length, PAGE: tl.constexpr, WIDTH: tl.constexpr):
    """Attention's scores over a paged cache. One of its loads is in an inlined function."""
    across, down = tl.arange(0, WIDTH), tl.arange(0, PAGE)
    query = tl.load(queries + down[:, None] * WIDTH + across[None, :])
    for first in range(0, length, PAGE):
        page = page_of(table, first, PAGE)
        key = tl.load(
            keys + (page * PAGE + down[None, :]) * WIDTH + across[:, None],
            mask=first + down[None, :] < length,
            other=0.0,
        )
        tl.store(scores + down[:, None] * length + first + down[None, :], tl.dot(query, key))


@triton.jit
def tiled_product(left, right, result, depth, SIDE: tl.constexpr):
    """Its first three arguments are tensor descriptors, so from sm_90 on it copies with TMA."""
    row, column = tl.program_id(0) * SIDE, tl.program_id(1) * SIDE
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for first in range(0, depth, SIDE):
        total = tl.dot(left.load([row, first]), right.load([first, column]), total)
    result.store([row, column], total.to(tl.float16))


@triton.jit
def accumulate(values, totals, lock, count, SPAN: tl.constexpr):
    at = tl.program_id(0) * SPAN + tl.arange(0, SPAN)
    value = tl.load(values + at, mask=at < count)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.atomic_add(totals + at, value, mask=at < count, sem="relaxed")
    tl.atomic_xchg(lock, 0)


@triton.jit
def biased(
    values,
    bias,
    result,
    stride,
    count,
    SPAN: tl.constexpr,
):
    """Triton leaves out `bias` if it is None, and `stride` if it is 1."""
    at = tl.program_id(0) * SPAN + tl.arange(0, SPAN)
    places = values + at * stride
    total = tl.load(places, mask=at < count).to(tl.float32) + page_of(values, at, 2)
    if bias is not None:
        total += tl.load(bias + at)
    tl.store(result + at, total)
