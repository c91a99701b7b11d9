"""Triton kernels with bugs. tests/rig/zoo says how each is launched, and a comment marks the line that faults."""

import triton
import triton.language as tl


@triton.jit
def add(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    x = tl.load(x_ptr + offsets, mask=mask)
    y = tl.load(y_ptr + offsets)  # bug: triton_load_mask
    tl.store(out_ptr + offsets, x + y, mask=mask)


@triton.jit
def normalise(in_ptr, out_ptr, stride, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    x = tl.load(in_ptr + row * stride + columns, mask=columns < width, other=0.0)
    scale = tl.rsqrt(tl.sum(x * x) / width + 1e-6)
    tl.store(out_ptr + row * stride + columns, x * scale)  # bug: triton_store_mask


@triton.jit
def negate(data_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(data_ptr + offsets, mask=offsets < n)  # bug: triton_id_overflow
    tl.store(data_ptr + offsets, -value, mask=offsets < n)


@triton.jit
def row_maxima(logits_ptr, out_ptr, row_stride, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    logits_ptr += row * row_stride
    logits = tl.load(logits_ptr + tl.arange(0, BLOCK))  # bug: triton_row_overflow
    tl.store(out_ptr + row, tl.max(logits.to(tl.float32)))


@triton.jit
def embedding(ids_ptr, weight_ptr, out_ptr, width, BLOCK: tl.constexpr):
    position = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    token = tl.load(ids_ptr + position)
    row = tl.load(weight_ptr + token * width + columns, mask=columns < width)  # bug: triton_bad_token
    tl.store(out_ptr + position * width + columns, row, mask=columns < width)


@triton.jit
def write_cache(keys, cache, slots, row_stride, BLOCK: tl.constexpr):
    token = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    slot = tl.load(slots + token)
    key = tl.load(keys + token * BLOCK + columns)
    tl.store(cache + slot * row_stride + columns, key)  # bug: triton_slot_overflow


@triton.jit
def copy_tile(src, dst, rows, columns, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    down = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    across = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    tile = tl.load(src + down * columns + across, mask=across < columns)  # bug: triton_tile_mask
    tl.store(dst + down * columns + across, tile, mask=(down < rows) & (across < columns))


@triton.jit
def sum_rows(x_ptr, out_ptr, rows, stride, BLOCK: tl.constexpr):
    pointers = x_ptr + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for _ in range(0, rows):
        total += tl.load(pointers)  # bug: triton_bumped_pointer
        pointers += stride
    tl.store(out_ptr + tl.arange(0, BLOCK), total)


@triton.jit
def pipelined_sum(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for start in tl.range(0, n, BLOCK, num_stages=3):
        total += tl.load(x_ptr + start + offsets, mask=start + offsets < n + 32, other=0.0)  # bug: triton_async_mask
    tl.store(out_ptr + offsets, total)


@triton.jit
def scatter_add(index_ptr, source_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    index = tl.load(index_ptr + offsets, mask=mask)
    source = tl.load(source_ptr + offsets, mask=mask)
    tl.atomic_add(out_ptr + index, source, mask=mask, sem="relaxed")  # bug: triton_atomic_index


@triton.jit
def page_start(table, sequence, pages, page, size):
    return tl.load(table + sequence * pages + page).to(tl.int64) * size


@triton.jit
def paged_sum(values, table, lengths, out, pages, page_stride, PAGE: tl.constexpr):
    sequence = tl.program_id(0)
    length = tl.load(lengths + sequence)
    within = tl.arange(0, PAGE)
    total = tl.zeros((PAGE,), tl.float32)
    for page in range(0, tl.cdiv(length, PAGE)):
        start = page_start(table, sequence, pages, page, page_stride)
        total += tl.load(values + start + within, mask=page * PAGE + within < length, other=0.0)  # bug: triton_bad_page
    tl.store(out + sequence * PAGE + within, total)


@triton.jit
def scale_shift(x_ptr, weight_ptr, bias_ptr, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    mask = columns < width
    x = tl.load(x_ptr + tl.program_id(0) * width + columns, mask=mask)
    weight = tl.load(weight_ptr + columns, mask=mask)
    bias = tl.load(bias_ptr + columns, mask=mask)  # bug: triton_null
    tl.store(x_ptr + tl.program_id(0) * width + columns, x * weight + bias, mask=mask)


@triton.jit
def pack_rows(src, dst, stride, BLOCK: tl.constexpr):
    start = tl.multiple_of(tl.program_id(0) * stride, 16)
    row = tl.load(src + start + tl.arange(0, BLOCK))  # bug: triton_false_hint
    tl.store(dst + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), row)


@triton.jit
def triton_poi_fused_index_select_0(in_ptr0, in_ptr1, out_ptr0, xnumel, XBLOCK: tl.constexpr):
    xindex = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)[:]
    xmask = xindex < xnumel
    x1 = xindex // 48
    x0 = xindex % 48
    tmp0 = tl.load(in_ptr0 + (x1), xmask, eviction_policy="evict_last")
    tmp1 = tl.where(tmp0 < 0, tmp0 + 100, tmp0)
    tmp2 = tl.load(in_ptr1 + (x0 + 48 * tmp1), xmask)  # bug: inductor_index
    tl.store(out_ptr0 + (xindex), tmp2, xmask)


@triton.jit
def triton_poi_fused_embedding_1(in_ptr0, in_ptr1, out_ptr0, xnumel, XBLOCK: tl.constexpr):
    xindex = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)[:]
    xmask = xindex < xnumel
    tmp0 = tl.load(in_ptr0 + (xindex), xmask)
    tl.device_assert((tmp0 < 100) | ~xmask, "index out of bounds: 0 <= tmp0 < 100")  # bug: inductor_assert
    tl.store(out_ptr0 + (xindex), tl.load(in_ptr1 + (tmp0), xmask), xmask)
