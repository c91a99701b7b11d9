import triton
import triton.language as tl


@triton.jit
def copy_blocks(pool, blocks, out, head_stride, row_stride, block_stride, SIDE: tl.constexpr):
    side = tl.arange(0, SIDE)
    block = tl.load(blocks + tl.program_id(0))
    where = tl.program_id(1) * head_stride + side[:, None] * row_stride + block * block_stride + side[None, :]
    tile = tl.load(pool + where)  # bug: third_product
    tl.store(out + side[:, None] * SIDE + side[None, :], tile)


@triton.jit
def read_window(out, signal, starts, window, length, SPAN: tl.constexpr):
    offset = tl.arange(0, SPAN)
    start = tl.load(starts + tl.program_id(0))
    part = tl.load(signal + start + offset, mask=offset < window)  # bug: innocent_start
    tl.store(out + offset, part, mask=offset < window)


@triton.jit
def scale_rows(gain, shift, out, out_column, out_row, source, column, row, SPAN: tl.constexpr):
    at = tl.arange(0, SPAN)
    values = tl.load(source + tl.program_id(0) * row + at * column)  # bug: dropped_arguments
    if shift is not None:
        values += tl.load(shift + at)
    tl.store(out + tl.program_id(0).to(tl.int64) * out_row + at * out_column, values * tl.load(gain))


@triton.jit
def double_all(values, out, SPAN: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * SPAN + tl.arange(0, SPAN)
    doubled = 2 * tl.load(values + at)  # bug: no_mask_at_all
    tl.store(out + at, doubled)
