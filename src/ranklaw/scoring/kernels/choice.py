"""Picks a head's kernel, once. A fast one is used only after it has matched the portable one."""

import importlib.util
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from ranklaw.errors import first_line, note
from ranklaw.scoring.kernels.head import Reference
from ranklaw.scoring.kernels.matmul import split_error
from ranklaw.scoring.kernels.portable import Columns, Kernel, joined
from ranklaw.scoring.kernels.rows import blocks, score_rows

_FIRST_CAPABILITY = (8, 0)
_MASKED = -1e30  # In place of −∞, which the kernels cannot subtract from itself.
_LEAST_TOLERANCE = 2e-5  # Of the largest centred logit.


def kernel_for(reference: Reference, name: str) -> Kernel:
    head = reference.head
    if not is_nvidia(head.weight.device):
        if not head.weight.is_cpu:
            return Kernel(head)
        from ranklaw.scoring.kernels.cpu import CpuKernel

        return CpuKernel(head)
    reason = triton_obstacle(head.weight.device)
    try:
        if reason is None:
            from ranklaw.scoring.kernels.gpu import candidates

            for kind in candidates(head):
                if _matches_portable(kernel := kind(head), reference.sample):
                    return kernel
            reason = "it differs from the portable one on this model"
    except Exception as error:  # Compilers and drivers fail in many ways.
        reason = first_line(error)
    note(f"{name} is scored without the fast GPU head ({reason}). That is slower, and as exact.")
    return Kernel(head)


def reduced(logits: Tensor, places: NDArray[Any], target_ids: NDArray[Any]) -> Columns:
    """From some rows of a model's own `logits` [tokens, vocabulary], which stay as they are."""
    kernel = Kernel
    if logits.is_cpu:
        from ranklaw.scoring.kernels.cpu import CpuKernel

        kernel = CpuKernel
    rows, targets = (torch.tensor(x, device=logits.device).long() for x in (places, target_ids))
    parts = []
    for part in blocks(len(rows), logits.shape[1], logits.is_cpu):
        block = logits[rows[part]].to(torch.promote_types(logits.dtype, torch.float32))
        # Less the target's, float64 logits keep their order in float32, and an impossible
        # target gives NaN.
        block -= block.gather(1, targets[part, None])
        parts.append(kernel.reduce(block.clamp_(min=_MASKED).float(), targets[part]))
    return joined(parts)


def is_nvidia(device: torch.device) -> bool:
    return device.type == "cuda" and torch.version.hip is None


def triton_obstacle(device: torch.device) -> str | None:
    """Why this NVIDIA GPU cannot take the fast paths."""
    if not importlib.util.find_spec("triton"):
        return "Triton is not installed"
    if torch.cuda.get_device_capability(device) < _FIRST_CAPABILITY:
        return "this GPU is older than an A100"
    return None


def _matches_portable(kernel: Kernel, hidden: Tensor) -> bool:
    logits, expected = kernel.logits(hidden), Kernel(kernel.head).logits(hidden)
    error, spread = (x - x.mean(1, keepdim=True) for x in (logits - expected, expected))
    if (
        not error.abs().max()
        <= max(_LEAST_TOLERANCE, split_error(hidden.shape[1])) * spread.abs().max()
    ):
        return False
    # On the same logits, every count must be equal.
    targets = torch.linspace(0, logits.shape[1] - 1, len(hidden), device=hidden.device).long()
    ours, theirs = (
        score_rows(kind, expected, targets, expected.roll(1, 0), keep_top=0)
        for kind in (type(kernel), Kernel)
    )
    return all(
        torch.allclose(ours[name], column, rtol=1e-3, atol=1e-4)
        if column.is_floating_point()
        else torch.equal(ours[name], column)
        for name, column in theirs.items()
    )
