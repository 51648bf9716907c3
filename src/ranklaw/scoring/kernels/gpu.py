"""The kernels for an NVIDIA GPU: tensor cores make rows of logits, and Triton reads them."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ranklaw.scoring.kernels import programs, rows, split
from ranklaw.scoring.kernels.head import Head
from ranklaw.scoring.kernels.portable import Columns, Kernel, Tally, joined

_LAUNCH = {"block": programs.BLOCK, "num_warps": programs.WARPS}


class _TritonKernel(Kernel):
    def score(self, hidden: Tensor, targets: Tensor) -> Columns:
        blocks = rows.blocks(len(targets), len(self.head.weight), on_cpu=False)
        return joined([self.reduce(self.logits(hidden[part]), targets[part]) for part in blocks])

    @staticmethod
    def reduce(logits: Tensor, targets: Tensor) -> Columns:
        tokens, width = logits.shape
        counts, sums = targets.new_empty(tokens, 3), logits.new_empty(tokens, 4)
        with split.on_device(logits):
            programs.reduce_row[(tokens,)](
                logits, logits.stride(0), width, targets.contiguous(), counts, sums, **_LAUNCH
            )
        tally = Tally(targets, logits.gather(1, targets[:, None])[:, 0])
        tally.rank, tally.higher, tally.top = counts.T
        tally.peak, tally.sums = sums[:, 0], sums[:, 1:].T
        return tally.scores()

    @staticmethod
    def compare(base: Tensor, other: Tensor, base_norm: Tensor, norm: Tensor) -> Tensor:
        tokens, width = base.shape
        sums = base.new_empty(tokens, 2)
        with split.on_device(base):
            programs.compare_rows[(tokens,)](
                base,
                base.stride(0),
                other,
                other.stride(0),
                width,
                base_norm,
                norm,
                sums,
                **_LAUNCH,
            )
        return sums.T


class SplitKernel(_TritonKernel):
    """For any head. It keeps a centred copy of the weights, in two 16-bit parts."""

    def __init__(self, head: Head) -> None:
        super().__init__(head)
        self._linear = split.SplitLinear(head.weight, head.bias, head.mean_row)

    def logits(self, hidden: Tensor) -> Tensor:
        return self.head.transformed(self._linear(hidden))


class DirectKernel(_TritonKernel):
    """For a 16-bit model whose logits need no centring. It takes a third of the products."""

    def __init__(self, head: Head) -> None:
        super().__init__(head)
        lacking = split.aligned(len(head.weight)) - len(head.weight)
        self._weight = pad(head.weight, (0, 0, 0, lacking)) if lacking else head.weight

    def logits(self, hidden: Tensor) -> Tensor:
        head = self.head
        products = split.wide_product(hidden.to(head.weight.dtype), self._weight)
        products = products[:, : len(head.weight)]
        return head.transformed(products if head.bias is None else products.add_(head.bias))


def candidates(head: Head) -> list[type[Kernel]]:
    """The fastest first."""
    return [SplitKernel] if head.weight.dtype == torch.float32 else [DirectKernel, SplitKernel]
