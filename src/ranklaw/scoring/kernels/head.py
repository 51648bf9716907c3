"""A model's output layer, apart from the model."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ranklaw.scoring.kernels.matmul import linear, packed

_ROWS_AT_ONCE = 1024
_MOST_BYTES_KEPT = 1 << 27  # A head up to this size is centred once, and a larger one per batch.

HeadRows = tuple[Tensor, Tensor | None]  # Some weights of a head, and their biases.


class Head:
    """Its logits are `cap * tanh(scale * (hidden @ weight.T + bias) / cap)`, up to an offset."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, scale: float = 1, cap: float | None = None
    ) -> None:
        self.weight, self.bias, self.scale, self.cap = weight, bias, scale, cap
        # Logits often share a large offset that eats float32's digits. Taking the mean row out
        # of the weights removes it, and changes neither ranks nor softmax, unless a cap follows.
        parts = weight.split(_ROWS_AT_ONCE)
        self.mean_row = torch.stack([part.float().sum(0) for part in parts]).sum(0) / len(weight)
        if cap is not None:
            self.mean_row.zero_()
        self._kept: dict[tuple[int, int], HeadRows] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A copy goes without the centred tiles."""
        return vars(self) | {"_kept": {}}

    def to(self, device: torch.device) -> "Head":
        moved = copy.copy(self)
        moved.weight, moved.mean_row = self.weight.to(device), self.mean_row.to(device)
        moved.bias = None if self.bias is None else self.bias.to(device)
        return moved

    def tile(self, start: int, stop: int) -> HeadRows:
        if not (self.weight.is_cpu and 4 * self.weight.numel() <= _MOST_BYTES_KEPT):
            return self.rows(slice(start, stop))
        if (start, stop) not in self._kept:
            weight, bias = self.rows(slice(start, stop))
            self._kept[start, stop] = packed(weight, _ROWS_AT_ONCE), bias
        return self._kept[start, stop]

    def rows(self, ids: Tensor | slice) -> HeadRows:
        """Weights and biases of some vocabulary entries, centred and in float32."""
        bias = None if self.bias is None else self.bias[ids].float()
        return self.weight[ids] - self.mean_row, bias

    def logits(self, hidden: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return self.transformed(linear(hidden, weight, bias))

    def transformed(self, products: Tensor) -> Tensor:
        """Scales and caps them in place."""
        if self.cap is not None:
            return products.mul_(self.scale / self.cap).tanh_().mul_(self.cap)
        return products if self.scale == 1 else products.mul_(self.scale)


@dataclass(frozen=True)
class Reference:
    """A head, and a sample of its real input on which to check a kernel.

    It is all that is kept of a base model while others diverge from it.
    """

    head: Head
    sample: Tensor

    def to(self, device: torch.device) -> "Reference":
        return Reference(self.head.to(device), self.sample.to(device))
