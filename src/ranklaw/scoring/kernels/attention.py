"""Causal attention in float32, compiled for the CPU.

torch's kernel computes the masked half of a window's scores as well, and that takes a fifth of a
small model's time. Here the queries of a block lie side by side in memory, so that every inner
loop runs along them and vectorises.
"""

import numpy as np
from numpy.typing import NDArray

from ranklaw.scoring.kernels.compiled import clamped, compiled, exp

Floats = NDArray[np.float32]

QUERY_BLOCK = 64
UNROLL = 4  # The head width must be a multiple of this.


@compiled
def causal_attention(query: Floats, key: Floats, value: Floats, scale: float) -> Floats:
    """From [batch, heads, tokens, width] to [batch, tokens, heads, width].

    `key` and `value` may have fewer heads, each shared by a group of query heads.
    """
    rows, heads, tokens, width = query.shape
    padded = -(-tokens // UNROLL) * UNROLL
    result = np.empty((rows, tokens, heads, width), np.float32)
    keys, values = np.zeros((padded, width), np.float32), np.zeros((padded, width), np.float32)
    queries = np.zeros((width, QUERY_BLOCK), np.float32)
    weights = np.empty((padded, QUERY_BLOCK), np.float32)
    mixed = np.empty((width, QUERY_BLOCK), np.float32)
    group = heads // key.shape[1]
    for row, head in np.ndindex(rows, heads):
        if head % group == 0:
            _copy(keys, key[row, head // group])
            _copy(values, value[row, head // group])
        for start in range(0, tokens, QUERY_BLOCK):
            stop, seen = min(start + QUERY_BLOCK, tokens), min(start + QUERY_BLOCK, padded)
            _copy(queries.T, query[row, head, start:stop])
            queries *= np.float32(scale)
            _multiply(weights, keys, queries, seen, width)
            totals = _exponentiate(weights, start, seen)
            _multiply(mixed, values.T, weights, width, seen)
            for i in range(width):
                for q in range(QUERY_BLOCK):
                    mixed[i, q] /= totals[q]
            _copy(result[row, start:stop, head], mixed.T[: stop - start])
    return result


@compiled
def _copy(target: Floats, source: Floats) -> None:
    """Several times faster than numba's own slice assignment."""
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            target[row, column] = source[row, column]


@compiled
def _multiply(out: Floats, left: Floats, right: Floats, rows: int, depth: int) -> None:
    """out[:rows] = left[:rows, :depth] @ right[:depth], four rows and four terms at a time."""
    out[:rows] = 0
    flat, terms = out.reshape(-1), right.reshape(-1)
    for r in range(0, rows, UNROLL):
        sums = flat[r * QUERY_BLOCK :]
        for d in range(0, depth, UNROLL):
            factors = (
                _four(left, r, d),
                _four(left, r + 1, d),
                _four(left, r + 2, d),
                _four(left, r + 3, d),
            )
            block = terms[d * QUERY_BLOCK :]
            for q in range(QUERY_BLOCK):
                w, x = block[q], block[q + QUERY_BLOCK]
                y, z = block[q + 2 * QUERY_BLOCK], block[q + 3 * QUERY_BLOCK]
                a, b, c, e = factors
                sums[q] += a[0] * w + a[1] * x + a[2] * y + a[3] * z
                sums[q + QUERY_BLOCK] += b[0] * w + b[1] * x + b[2] * y + b[3] * z
                sums[q + 2 * QUERY_BLOCK] += c[0] * w + c[1] * x + c[2] * y + c[3] * z
                sums[q + 3 * QUERY_BLOCK] += e[0] * w + e[1] * x + e[2] * y + e[3] * z


@compiled
def _four(matrix: Floats, row: int, column: int) -> tuple[float, float, float, float]:
    return (
        matrix[row, column],
        matrix[row, column + 1],
        matrix[row, column + 2],
        matrix[row, column + 3],
    )


@compiled
def _exponentiate(scores: Floats, start: int, seen: int) -> Floats:
    """Softmax's numerators down each column, in place, and its denominators."""
    for later in range(start + 1, seen):
        scores[later, : later - start] = -np.inf
    peaks, totals = scores[0].copy(), np.zeros(QUERY_BLOCK, np.float32)
    for token in range(seen):
        for q in range(scores.shape[1]):
            peaks[q] = max(peaks[q], scores[token, q])
    for token in range(seen):
        for q in range(scores.shape[1]):
            scores[token, q] = exp(clamped(scores[token, q] - peaks[q]))
            totals[q] += scores[token, q]
    return totals
