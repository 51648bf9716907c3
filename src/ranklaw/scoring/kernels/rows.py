"""How far one model's next-token distribution is from a base's, without full logits.

`diverge(base, other)` equals this, a tile of each head at a time:

    p, q = base_logits.softmax(1), other_logits.softmax(1)
    kl, acceptance = (p * (p.log() - q.log())).sum(1), torch.minimum(p, q).sum(1)

Where one head has more rows than the other, those are padding, and are left out of its softmax.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ranklaw.scoring.kernels import ranks
from ranklaw.scoring.kernels.ranks import Columns, Head
from ranklaw.scoring.kernels.reduction import fold_pair


@dataclass(frozen=True)
class Side:
    """All that it takes to have a model's distribution again."""

    head: Head
    hidden: Tensor  # [tokens, width]
    log_norm: Tensor  # [tokens]: the log of the sum of exp(logit) over the whole head.

    def tile(self, tokens: slice, rows: ranks.HeadRows) -> Tensor:
        return self.head.logits(self.hidden[tokens], *rows)

    def log_norm_up_to(self, vocabulary: int) -> Tensor:
        padding = torch.zeros_like(self.log_norm)
        for start in range(vocabulary, len(self.head.weight), ranks.CPU_TILE[1]):
            logits = self.tile(slice(None), self.head.rows(slice(start, start + ranks.CPU_TILE[1])))
            padding += (logits - self.log_norm[:, None]).exp().sum(1)
        return self.log_norm + torch.log1p(-padding)


def diverge(base: Side, other: Side) -> Columns:
    device, tokens = other.log_norm.device, len(other.log_norm)
    tile_tokens, tile_ids = ranks.CPU_TILE if device.type == "cpu" else ranks.GPU_TILE
    vocabulary = min(len(base.head.weight), len(other.head.weight))
    blocks = [slice(start, start + tile_tokens) for start in range(0, tokens, tile_tokens)]
    with torch.autocast(device.type, enabled=False):
        base_norm, norm = base.log_norm_up_to(vocabulary), other.log_norm_up_to(vocabulary)
        sums = [torch.zeros(2, len(norm[block]), device=device) for block in blocks]
        for start in range(0, vocabulary, tile_ids):
            ids = slice(start, min(start + tile_ids, vocabulary))
            base_rows, rows = base.head.rows(ids), other.head.rows(ids)
            for block, totals in zip(blocks, sums, strict=True):
                tiles = base.tile(block, base_rows), other.tile(block, rows)
                fold(*tiles, base_norm[block], norm[block], totals)
    kl, overlap = torch.cat(sums, dim=1)
    return {"kl": kl.clamp(min=0), "acceptance": overlap.clamp(max=1)}


def fold(*tensors: Tensor) -> None:
    if tensors[0].is_cpu:
        fold_pair(*(tensor.numpy() for tensor in tensors))
    else:
        fold_portably(*tensors)


def fold_portably(
    base: Tensor, other: Tensor, base_norm: Tensor, norm: Tensor, sums: Tensor
) -> None:
    log_p, log_q = base.sub_(base_norm[:, None]), other.sub_(norm[:, None])
    p, q = log_p.exp(), log_q.exp()
    # q − p sums to 0. It makes each term positive, and cancels the rounding of both norms.
    sums[0] += (p * (log_p - log_q) + (q - p)).sum(1)
    sums[1] += torch.minimum(p, q).sum(1)
