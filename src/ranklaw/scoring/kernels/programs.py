"""The Triton programs. Each instance of one works through a single row."""

import triton
import triton.language as tl

BLOCK, WARPS = 2048, 8
_LOWEST = tl.constexpr(-3e38)  # Stands for the logits past a row's end.


@triton.jit
def reduce_row(
    logits: tl.tensor,
    stride: int,
    width: int,
    targets: tl.tensor,
    counts: tl.tensor,
    sums: tl.tensor,
    block: tl.constexpr,
) -> None:
    """Writes a `Tally`'s rank, higher and top to `counts`, and its peak and sums to `sums`."""
    token = tl.program_id(0).to(tl.int64)  # A batch can hold more than 2**31 logits.
    row, lanes = logits + token * stride, tl.arange(0, block)
    own = tl.load(row + tl.load(targets + token))

    peaks, tops = tl.full((block,), _LOWEST, tl.float32), tl.zeros((block,), tl.int32)
    for first in range(0, width, block):
        x = tl.load(row + first + lanes, first + lanes < width, _LOWEST)
        tops = tl.where(x > peaks, first + lanes, tops)
        peaks = tl.maximum(x, peaks)
    peak = tl.max(peaks)
    top = tl.min(tl.where(peaks == peak, tops, width))

    at_least, higher = tl.zeros((block,), tl.int32), tl.zeros((block,), tl.int32)
    mass, mass_above = tl.zeros((block,), tl.float32), tl.zeros((block,), tl.float32)
    moment = tl.zeros((block,), tl.float32)
    for first in range(0, width, block):
        x = tl.load(row + first + lanes, first + lanes < width, _LOWEST)
        weight = tl.exp(x - peak)
        at_least += (x >= own).to(tl.int32)
        higher += (x > own).to(tl.int32)
        mass += weight
        mass_above += tl.where(x > own, weight, 0.0)
        moment += weight * tl.maximum(x - peak, _LOWEST)

    tl.store(counts + 3 * token, tl.sum(at_least))
    tl.store(counts + 3 * token + 1, tl.sum(higher))
    tl.store(counts + 3 * token + 2, top)
    tl.store(sums + 4 * token, peak)
    tl.store(sums + 4 * token + 1, tl.sum(mass))
    tl.store(sums + 4 * token + 2, tl.sum(mass_above))
    tl.store(sums + 4 * token + 3, tl.sum(moment))


@triton.jit
def compare_rows(
    base: tl.tensor,
    base_stride: int,
    other: tl.tensor,
    stride: int,
    width: int,
    base_norm: tl.tensor,
    norm: tl.tensor,
    sums: tl.tensor,
    block: tl.constexpr,
) -> None:
    """Does what `Kernel.compare` does."""
    token = tl.program_id(0).to(tl.int64)
    kl, overlap = tl.zeros((block,), tl.float32), tl.zeros((block,), tl.float32)
    for first in range(0, width, block):
        ids = first + tl.arange(0, block)
        log_p = tl.load(base + token * base_stride + ids, ids < width, _LOWEST)
        log_q = tl.load(other + token * stride + ids, ids < width, _LOWEST)
        log_p, log_q = log_p - tl.load(base_norm + token), log_q - tl.load(norm + token)
        p, q = tl.exp(log_p), tl.exp(log_q)
        kl += p * (log_p - log_q) + (q - p)
        overlap += tl.minimum(p, q)
    tl.store(sums + 2 * token, tl.sum(kl))
    tl.store(sums + 2 * token + 1, tl.sum(overlap))


@triton.jit
def split_row(
    rows: tl.tensor,
    width: int,
    parts: tl.tensor,
    scales: tl.tensor,
    weight_scale: float,
    block: tl.constexpr,
) -> None:
    """Writes a float32 row as its low and high float16 parts, side by side, and their scale."""
    token = tl.program_id(0).to(tl.int64)
    row, out, lanes = rows + token * width, parts + token * 2 * width, tl.arange(0, block)
    sizes = tl.zeros((block,), tl.float32)
    for first in range(0, width, block):
        sizes = tl.maximum(sizes, tl.abs(tl.load(row + first + lanes, first + lanes < width, 0.0)))
    # The power of two that puts the largest value between 2**14 and 2**15, made from its bits.
    exponent = tl.maximum(tl.max(sizes).to(tl.int32, bitcast=True) >> 23, 64) - 14
    scale = (exponent << 23).to(tl.float32, bitcast=True)
    inverse = ((254 - exponent) << 23).to(tl.float32, bitcast=True)
    tl.store(scales + token, scale * weight_scale)
    for first in range(0, width, block):
        ids = first + lanes
        x = tl.load(row + ids, ids < width, 0.0) * inverse
        high = x.to(tl.float16)
        tl.store(out + ids, (x - high.to(tl.float32)).to(tl.float16), ids < width)
        tl.store(out + width + ids, high, ids < width)
