"""Float32 products on tensor cores, which multiply only 16-bit numbers at full speed.

Scaled by a power of two, a float32 row is the sum of a high and a low float16 row, to 22 bits.
Products of such parts are exact, and are summed in float32.
"""

import math

import torch
from torch import Tensor

from ranklaw.scoring.kernels import programs

_ALIGNMENT = 16  # Tensor cores are slow on rows that start at odd addresses.
_ROWS_AT_ONCE = 4096
_SMALLEST_FLOAT16 = 2.0**-24


class SplitLinear:
    """`linear(inputs, weight - centre, bias)`, in as much memory as float32 weights take."""

    def __init__(self, weight: Tensor, bias: Tensor | None, centre: Tensor | None = None) -> None:
        self._outputs, self._width = weight.shape
        self._bias = bias
        largest = float(torch.linalg.vector_norm(weight, math.inf))
        # Centring can double a weight, which must then still fit in float16.
        self._scale = 2.0 ** (math.frexp(largest)[1] - 14)
        self._parts = weight.new_zeros(aligned(self._outputs), 2 * self._width, dtype=torch.float16)
        high, low = self._parts[: self._outputs].chunk(2, dim=1)
        for start in range(0, self._outputs, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            scaled = (weight[rows].float() - (0 if centre is None else centre)) / self._scale
            high[rows] = scaled
            low[rows] = scaled - high[rows]
        # Weights that were saved in 16 bits have no low part, which saves a third of the work.
        self._has_low_part = float(torch.linalg.vector_norm(low, math.inf)) > _SMALLEST_FLOAT16
        if not self._has_low_part:
            low.copy_(high)

    def __call__(self, inputs: Tensor) -> Tensor:
        width = self._width
        rows = inputs.reshape(-1, width).float().contiguous()
        parts = rows.new_empty(len(rows), 2 * width, dtype=torch.float16)
        scales = rows.new_empty(len(rows), 1)
        with on_device(rows):
            programs.split_row[(len(rows),)](
                rows, width, parts, scales, self._scale, programs.BLOCK, num_warps=programs.WARPS
            )
        # [low, high] by [high, high] is the whole product. By [high, low] it lacks high by high.
        products = wide_product(parts, self._parts)
        if self._has_low_part:
            products += wide_product(parts[:, width:], self._parts[:, :width])
        products = products[:, : self._outputs]
        if self._bias is None:
            products *= scales
        else:
            torch.addcmul(self._bias, products, scales, out=products)
        return products.unflatten(0, inputs.shape[:-1])


def wide_product(inputs: Tensor, weight: Tensor) -> Tensor:
    """Of 16-bit matrices, summed and returned in float32."""
    return torch.mm(inputs, weight.T, out_dtype=torch.float32)


def aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


def on_device(tensor: Tensor) -> torch.cuda.device:
    """Triton launches on the current GPU, whichever one holds its tensors."""
    return torch.cuda.device(tensor.get_device())
