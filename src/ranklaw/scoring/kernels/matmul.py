"""The fastest float32 matrix product that torch offers on this machine."""

import torch
from torch import Tensor

# torch sends float32 products to MKL, which leaves AVX-512 unused on AMD processors. oneDNN,
# which it also ships, uses it everywhere, but is the slower one without it. The choice is by rule,
# not by timing, so that a resumed run rounds as the first part did.
USE_ONEDNN = (
    torch.backends.cpu.get_cpu_capability() == "AVX512"
    and torch.backends.mkldnn.is_available()
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """The same as `torch.nn.functional.linear`."""
    if USE_ONEDNN and inputs.is_cpu and inputs.dtype == weight.dtype == torch.float32:
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return torch.nn.functional.linear(inputs, weight, bias)


def packed(weight: Tensor, rows: int) -> Tensor:
    """For `linear` alone, which would otherwise rearrange it for each product of so many rows."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, rows) if USE_ONEDNN else weight


def split_error(width: int) -> float:
    """The most that a float32 product on tensor cores may err, relative to float64.

    They round each partial sum towards zero, so the error grows with the width. TF32 errs by 4e-4.
    """
    return 2.0**-16 + width * 2.0**-28
