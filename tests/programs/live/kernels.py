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


@triton.jit
def padded(samples, gains, roots, width, SPAN: tl.constexpr):
    """Its padding is meant to give sqrt(0). Compiled to an FMA, it gives the root of a number just below 0."""
    columns = tl.arange(0, SPAN)
    gain = tl.load(gains)
    row = tl.load(samples + columns, mask=columns < width, other=-0.25 / gain)
    tl.store(roots, tl.sum(tl.sqrt(row * gain + 0.25), axis=0))
