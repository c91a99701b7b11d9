"""Layers of a language model in Triton, each with one bug. A comment marks the line that faults."""

import triton
import triton.language as tl


@triton.jit
def gate_tiles(G, U, Y, M, N, stride_m, BM: tl.constexpr, BN: tl.constexpr, GROUP: tl.constexpr):
    pid = tl.program_id(axis=0)
    tiles_m, tiles_n = tl.cdiv(M, BM), tl.cdiv(N, BN)
    first_m = pid // (GROUP * tiles_n) * GROUP
    group_size = min(tiles_m - first_m, GROUP)
    rm = (first_m + pid % (GROUP * tiles_n) % group_size) * BM + tl.arange(0, BM)
    rn = pid % (GROUP * tiles_n) // group_size * BN + tl.arange(0, BN)
    inside = (rm[:, None] < M) & (rn[None, :] < N)
    gate = tl.load(G + rn[None, :], mask=rn[None, :] < N)
    up = tl.load(U + rm[:, None] % 64)
    tl.store(Y + rm[:, None] * stride_m + rn[None, :], gate * up, mask=inside)  # bug: grouped_overflow


@triton.jit
def mean_pool(Hidden, CuSeqlens, Pooled, D: tl.constexpr):
    batch = tl.program_id(0)
    begin = tl.load(CuSeqlens + batch)
    end = tl.load(CuSeqlens + batch + 1)
    d = tl.arange(0, D)
    acc = tl.zeros([D], dtype=tl.float32)
    token = begin
    while token < end:
        acc += tl.load(Hidden + token * D + d).to(tl.float32)  # bug: packed_start
        token += 1
    tl.store(Pooled + batch * D + d, acc)


@triton.jit
def rotate(Q, Positions, Angles, heads, HALF: tl.constexpr):
    token, head = tl.program_id(0), tl.program_id(1)
    k = tl.arange(0, HALF)
    q = Q + (token * heads + head) * 2 * HALF
    first, second = tl.load(q + k), tl.load(q + HALF + k)
    angle = tl.load(  # bug: long_context
        Angles + tl.load(Positions + token) * HALF + k,
        cache_modifier=".cg",
    )
    tl.store(q + k, first - second * angle)
    tl.store(q + HALF + k, second + first * angle)


@triton.jit
def persistent_copy(Src, Dst, tiles, TILE: tl.constexpr):
    for tile in range(tl.program_id(0), tiles + 1, tl.num_programs(0)):
        at = tile.to(tl.int64) * TILE + tl.arange(0, TILE)
        tl.store(Dst + at, tl.load(Src + at % (tiles * TILE)))  # bug: extra_tile


@triton.jit
def mix_experts(Out, Scales, Chosen, expert_stride, TOP: tl.constexpr, WIDTH: tl.constexpr):
    token = tl.program_id(0)
    columns = tl.arange(0, WIDTH)
    mixed = tl.zeros([WIDTH], dtype=tl.float32)
    for choice in tl.static_range(TOP):
        expert = tl.load(Chosen + token * TOP + choice).to(tl.int64)
        mixed += tl.load(Scales + expert * expert_stride + columns)  # bug: dropped_expert
    tl.store(Out + token * WIDTH + columns, mixed)
