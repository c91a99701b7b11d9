"""The kernels that people run."""

import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    across = tl.cdiv(N, BN)
    rows = tl.program_id(0) // across * BM + tl.arange(0, BM)
    columns = tl.program_id(0) % across * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), c.dtype.element_ty)
    for start in range(0, K, BK):
        ks = start + tl.arange(0, BK)
        left = tl.load(a + rows[:, None] * K + ks[None, :], mask=(rows[:, None] < M) & (ks[None, :] < K), other=0.0)
        right = tl.load(
            b + ks[:, None] * N + columns[None, :], mask=(ks[:, None] < K) & (columns[None, :] < N), other=0.0
        )
        total = tl.dot(left, right, total, out_dtype=total.dtype)
    tl.store(c + rows[:, None] * N + columns[None, :], total, mask=(rows[:, None] < M) & (columns[None, :] < N))


@triton.jit
def tma_matmul(a, b, c, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        total = tl.dot(a.load([tl.program_id(0) * BM, start]), b.load([start, 0]), total)
    c.store([tl.program_id(0) * BM, 0], total.to(tl.float16))


@triton.jit
def softmax(x, y, width, SPAN: tl.constexpr):
    columns = tl.arange(0, SPAN)
    row = tl.load(x + tl.program_id(0) * width + columns, mask=columns < width, other=-float("inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row, axis=0))  # shifts
    tl.store(y + tl.program_id(0) * width + columns, weights / tl.sum(weights, axis=0), mask=columns < width)


@triton.jit
def layer_norm(x, y, gain, width, eps, SPAN: tl.constexpr):
    columns = tl.arange(0, SPAN)
    inside = columns < width
    row = tl.load(x + tl.program_id(0) * width + columns, mask=inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row, axis=0) / width, 0.0)
    scale = 1 / tl.sqrt(tl.sum(centred * centred, axis=0) / width + eps)
    scaled = centred * scale * tl.load(gain + columns, mask=inside).to(tl.float32)  # scales
    tl.store(y + tl.program_id(0) * width + columns, scaled, mask=inside)


@triton.jit
def attention(q, k, v, out, length, scale, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr):
    tiles = tl.cdiv(length, BM)
    head = tl.program_id(0) // tiles * length * D
    rows, depth = tl.program_id(0) % tiles * BM + tl.arange(0, BM), tl.arange(0, D)
    queries = tl.load(q + head + rows[:, None] * D + depth[None, :])
    top, sums = tl.full((BM,), -float("inf"), tl.float32), tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, D), tl.float32)
    for start in range(0, length, BN):
        columns = start + tl.arange(0, BN)
        scores = tl.dot(queries, tl.load(k + head + columns[None, :] * D + depth[:, None])) * scale
        scores = tl.where(rows[:, None] >= columns[None, :], scores, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, axis=1))
        weights = tl.exp(scores - new_top[:, None])  # weighs
        kept = tl.exp(top - new_top)
        sums = sums * kept + tl.sum(weights, axis=1)
        values = tl.load(v + head + columns[:, None] * D + depth[None, :])
        total = tl.dot(weights.to(values.dtype), values, total * kept[:, None])
        top = new_top
    tl.store(out + head + rows[:, None] * D + depth[None, :], total / sums[:, None])
