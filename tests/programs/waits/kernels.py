"""Triton kernels that wait. Those with a label in a comment hang there, and the others finish."""

import triton
import triton.language as tl


@triton.jit
def triton_lock_kept(source, total, lock, n):
    offsets = tl.arange(0, 128)
    while tl.atomic_cas(lock, 0, 1) == 1:  # triton_lock_kept: lock
        pass
    tl.store(total + offsets, tl.load(total + offsets) + tl.load(source + offsets))
    if tl.program_id(0) >= n:
        tl.atomic_xchg(lock, 0)


@triton.jit
def triton_signal_never_sent(source, out, signals, n):
    offsets = tl.arange(0, 128)
    while tl.load(signals + tl.program_id(0), volatile=True) != n:  # triton_signal_never_sent: poll
        pass
    tl.store(out + offsets, tl.load(source + offsets))


@triton.jit
def triton_lock_in_turn(source, total, lock, n):
    offsets = tl.arange(0, 128)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + offsets, tl.load(total + offsets) + tl.load(source + offsets))
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def triton_row_sums(source, out, unused, n):
    for row in range(n):
        tl.store(out + row, tl.sum(tl.load(source + row * 128 + tl.arange(0, 128))))
