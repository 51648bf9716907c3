"""Ranks and log-probabilities without full logits. Knows tensors, and no models.

`score_hidden(head, hidden, targets)` equals this, a tile of logits at a time:

    logits = head.scale * (hidden @ head.weight.T + head.bias)
    logits = head.cap * tanh(logits / head.cap)
    own = logits.gather(1, targets[:, None])
    rank, ties = (logits >= own).sum(1), (logits == own).sum(1) - 1
    logprob, top = own[:, 0] - logits.logsumexp(1), logits.argmax(1)
    p = logits.softmax(1)
    top_logprob, mass_above = p.amax(1).log(), (p * (logits > own)).sum(1)
    entropy = -(p * p.log()).sum(1)
"""

import copy
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ranklaw.scoring.kernels.compiled import LEAST_EXPONENT
from ranklaw.scoring.kernels.matmul import linear
from ranklaw.scoring.kernels.reduction import fold_tile

# Tokens by vocabulary entries. A CPU tile stays in cache; a GPU tile fills the device.
CPU_TILE = (512, 1024)
GPU_TILE = (2048, 8192)
_MOST_BYTES_KEPT = 1 << 27  # A head up to this size is centred once, and a larger one per batch.
_TOKEN_MULTIPLE = 16  # Each new shape of product is compiled first, so few shapes are faster.


HeadRows = tuple[Tensor, Tensor | None]  # Some weights of a head, and their biases.
Columns = dict[str, Tensor]  # An entry per target token, under the names of the store's columns.


class Head:
    """An output layer, with the scale and soft cap that the model applies after it."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, scale: float = 1, cap: float | None = None
    ) -> None:
        self.weight, self.bias, self.scale, self.cap = weight, bias, scale, cap
        # Logits often share a large offset that eats float32's digits. Taking the mean row out
        # of the weights removes it, and changes neither ranks nor softmax, unless a cap follows.
        parts = weight.split(CPU_TILE[1])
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
            self._kept[start, stop] = self.rows(slice(start, stop))
        return self._kept[start, stop]

    def rows(self, ids: Tensor | slice) -> HeadRows:
        """Weights and biases of some vocabulary entries, centred and in float32."""
        bias = None if self.bias is None else self.bias[ids].float()
        return self.weight[ids] - self.mean_row, bias

    def logits(self, hidden: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        logits = linear(hidden, weight, bias)
        if self.cap is not None:
            return logits.mul_(self.scale / self.cap).tanh_().mul_(self.cap)
        return logits if self.scale == 1 else logits.mul_(self.scale)


class Tally:
    """Running totals over the vocabulary for some tokens."""

    def __init__(self, targets: Tensor, target_logit: Tensor) -> None:
        self.targets, self.target_logit = targets, target_logit
        self.rank, self.higher, self.top = (torch.zeros_like(targets) for _ in range(3))
        self.peak = torch.full_like(target_logit, -torch.inf)
        # With x = logit − peak: Σ exp(x), the same above the target's logit, and Σ x · exp(x).
        self.sums = target_logit.new_zeros(3, len(targets))

    @cached_property
    def _arrays(self) -> list[Any]:
        state = self.targets, self.target_logit, self.rank, self.higher, self.peak, self.top
        return [part.numpy() for part in (*state, self.sums)]

    def fold(self, tile: Tensor, first_id: int) -> None:
        if tile.is_cpu:
            fold_tile(tile.numpy(), first_id, *self._arrays)
        else:
            self.fold_portably(tile, first_id)

    def fold_portably(self, tile: Tensor, first_id: int) -> None:
        """For any device. Nothing here reads a value back, so a GPU never waits for the host."""
        own = self.target_logit[:, None]
        ids = torch.arange(first_id, first_id + tile.shape[1], device=tile.device)
        # Computed twice, a token's own logit could round differently and outrank itself.
        tile = torch.where(ids == self.targets[:, None], own, tile)
        self.rank += (tile >= own).sum(1)
        is_above = tile > own
        self.higher += is_above.sum(1)
        highest, column = tile.max(1)
        self.top = torch.where(highest > self.peak, column + first_id, self.top)
        peak = torch.maximum(self.peak, highest)
        rise = (self.peak - peak).clamp_(min=float(LEAST_EXPONENT))
        self.sums[2] += rise * self.sums[0]
        exponents = tile.sub_(peak[:, None]).clamp_(min=float(LEAST_EXPONENT))
        weights = exponents.exp()
        parts = weights, weights * is_above, exponents.mul_(weights)
        self.sums = self.sums * rise.exp() + torch.stack([part.sum(1) for part in parts])
        self.peak = peak

    def scores(self) -> Columns:
        mass, mass_above, moment = self.sums
        return {
            "rank": self.rank,
            "ties": self.rank - self.higher - 1,
            "logprob": self.target_logit - self.peak - mass.log(),
            "top_token_id": self.top,
            "top_logprob": -mass.log(),
            "mass_above": mass_above / mass,
            "entropy": mass.log() - moment / mass,
            "log_norm": self.peak + mass.log(),
        }


def score_hidden(head: Head, hidden: Tensor, targets: Tensor) -> Columns:
    """Score `targets` [tokens] from the head's input `hidden` [tokens, width]."""
    device = head.weight.device
    tile_tokens, tile_ids = CPU_TILE if device.type == "cpu" else GPU_TILE
    tokens, padding = len(targets), -len(targets) % _TOKEN_MULTIPLE
    blocks = pad(hidden.to(device, torch.float32), (0, 0, 0, padding)).split(tile_tokens)
    targets = pad(targets.to(device), (0, padding))
    with torch.autocast(device.type, enabled=False):
        # The targets' logits come from the same kind of product as the tiles, not from a plain
        # dot product, so that identical rows of the head round alike and count as ties.
        tallies = [
            Tally(ids, head.logits(block, *head.rows(ids)).diagonal().clone())
            for block, ids in zip(blocks, targets.split(tile_tokens), strict=True)
        ]
        for first_id in range(0, len(head.weight), tile_ids):
            rows = head.tile(first_id, first_id + tile_ids)
            for block, tally in zip(blocks, tallies, strict=True):
                tally.fold(head.logits(block, *rows), first_id)
    parts = [tally.scores() for tally in tallies]
    return {name: torch.cat([part[name] for part in parts])[:tokens] for name in parts[0]}


def score_logits(logits: Tensor, targets: Tensor) -> Columns:
    """Score `targets` [tokens] from `logits` [tokens, vocabulary] that already exist."""
    targets = targets.to(logits.device)
    tally = Tally(targets, logits.gather(1, targets[:, None])[:, 0].float())
    for first_id in range(0, logits.shape[1], GPU_TILE[1]):
        tally.fold_portably(logits[:, first_id : first_id + GPU_TILE[1]].float(), first_id)
    return tally.scores()
