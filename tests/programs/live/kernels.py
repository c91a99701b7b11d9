import triton
import triton.language as tl


@triton.jit
def rescaled(scores, weights, width, gain, SPAN: tl.constexpr):
    columns = tl.arange(0, SPAN)
    inside = columns < width
    start = tl.program_id(0) * width
    row = tl.load(scores + start + columns, mask=inside, other=1.0).to(tl.float32)  # loads
    total = tl.sum(row, axis=0)
    tl.store(weights + start + columns, gain * row / total, mask=inside)  # stores
