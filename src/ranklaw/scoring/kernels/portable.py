"""The kernel in plain torch, for any device. The faster ones must give what it gives.

`Kernel(head).score(hidden, targets)` equals this, a tile of logits at a time:

    logits = head.scale * (hidden @ head.weight.T + head.bias)
    logits = head.cap * tanh(logits / head.cap)
    own = logits.gather(1, targets[:, None])
    rank, ties = (logits >= own).sum(1), (logits == own).sum(1) - 1
    logprob, top = own[:, 0] - logits.logsumexp(1), logits.argmax(1)
    p = logits.softmax(1)
    top_logprob, mass_above = p.amax(1).log(), (p * (logits > own)).sum(1)
    entropy = -(p * p.log()).sum(1)
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ranklaw.scoring.kernels.head import Head

# Tokens by vocabulary entries. A CPU tile stays in cache; a GPU tile fills the device.
CPU_TILE = (512, 512)
GPU_TILE = (2048, 8192)
LEAST_EXPONENT = -69.0  # Lower ones add nothing, and their subnormal results are slow.
_TOKEN_MULTIPLE = 16  # Each new shape of product is compiled first, so few shapes are faster.


Columns = dict[str, Tensor]  # An entry per target token, under the names of the store's columns.


class Tally:
    """Running totals over the vocabulary for some tokens."""

    def __init__(self, targets: Tensor, target_logit: Tensor) -> None:
        self.targets, self.target_logit = targets, target_logit
        self.rank, self.higher, self.top = (torch.zeros_like(targets) for _ in range(3))
        self.peak = torch.full_like(target_logit, -torch.inf)
        # With x = logit − peak: Σ exp(x), the same above the target's logit, and Σ x · exp(x).
        self.sums = target_logit.new_zeros(3, len(targets))

    def fold(self, tile: Tensor, first_id: int) -> None:
        """Nothing here reads a value back, so a GPU never waits for the host."""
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
        rise = (self.peak - peak).clamp_(min=LEAST_EXPONENT)
        self.sums[2] += rise * self.sums[0]
        exponents = tile.sub_(peak[:, None]).clamp_(min=LEAST_EXPONENT)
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


class Kernel:
    """Turns a head's input into columns. Its static methods serve logits from anywhere."""

    tally = Tally

    def __init__(self, head: Head) -> None:
        self.head = head
        self._tile_tokens, self._tile_ids = CPU_TILE if head.weight.is_cpu else GPU_TILE

    def score(self, hidden: Tensor, targets: Tensor) -> Columns:
        """Score `targets` [tokens] from `hidden` [tokens, width]."""
        head, tokens = self.head, len(targets)
        blocks = _padded(hidden).split(self._tile_tokens)
        targets = pad(targets, (0, -tokens % _TOKEN_MULTIPLE))
        # The targets' logits come from the same kind of product as the tiles, not from a plain
        # dot product, so that identical rows of the head round alike and count as ties.
        tallies = [
            self.tally(ids, head.logits(block, *head.rows(ids)).diagonal().clone())
            for block, ids in zip(blocks, targets.split(self._tile_tokens), strict=True)
        ]
        for first_id in range(0, len(head.weight), self._tile_ids):
            rows = head.tile(first_id, first_id + self._tile_ids)
            for block, tally in zip(blocks, tallies, strict=True):
                tally.fold(head.logits(block, *rows), first_id)
        scores = joined([tally.scores() for tally in tallies])
        return {name: column[:tokens] for name, column in scores.items()}

    def logits(self, hidden: Tensor) -> Tensor:
        """[tokens, vocabulary], in float32. Each row may be off by a constant."""
        head, block = self.head, _padded(hidden)
        logits = block.new_empty(len(block), len(head.weight))
        for first_id in range(0, len(head.weight), self._tile_ids):
            stop = first_id + self._tile_ids
            logits[:, first_id:stop] = head.logits(block, *head.tile(first_id, stop))
        return logits[: len(hidden)]

    @staticmethod
    def reduce(logits: Tensor, targets: Tensor) -> Columns:
        """Score `targets` [tokens] from `logits` [tokens, vocabulary]."""
        tally = Tally(targets, logits.gather(1, targets[:, None])[:, 0].float())
        for first_id in range(0, logits.shape[1], GPU_TILE[1]):
            tally.fold(logits[:, first_id : first_id + GPU_TILE[1]].float(), first_id)
        return tally.scores()

    @staticmethod
    def compare(base: Tensor, other: Tensor, base_norm: Tensor, norm: Tensor) -> Tensor:
        """KL and Σ min(p, q) as [2, tokens], from two models' logits and their `log_norm`s."""
        sums = norm.new_zeros(2, len(norm))
        for ours, theirs in zip(*(x.split(GPU_TILE[1], 1) for x in (base, other)), strict=True):
            log_p, log_q = ours - base_norm[:, None], theirs - norm[:, None]
            p, q = log_p.exp(), log_q.exp()
            # q − p sums to 0. It makes each term positive, and cancels the rounding of both norms.
            sums[0] += (p * (log_p - log_q) + (q - p)).sum(1)
            sums[1] += torch.minimum(p, q).sum(1)
        return sums


def joined(parts: list[Columns]) -> Columns:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def _padded(hidden: Tensor) -> Tensor:
    return pad(hidden.float(), (0, 0, 0, -len(hidden) % _TOKEN_MULTIPLE))
