"""Faster layers that compute the same, for models that we loaded and may therefore change."""

from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.activations import NewGELUActivation
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask
from transformers.pytorch_utils import Conv1D

from ranklaw.scoring.hf import adapters, head
from ranklaw.scoring.kernels import attention, matmul

_LONGEST_COMPILED_ATTENTION = 2048  # Beyond it, keys outgrow the cache and torch catches up.
_ATTENTION = "ranklaw_sdpa"
_LINEAR_LAYERS = torch.nn.Linear, Conv1D


def tune(model: Any, context: int) -> bool:
    """Tune a float32 model on the CPU. False if it did not survive, and must be loaded again."""
    if not all(p.is_cpu and p.dtype == torch.float32 for p in model.parameters()):
        return True
    if not adapters.is_stateless(model):
        return True
    ids = head.probe_ids(model, context)
    expected = head.own_logits(model, ids)
    shared = model.get_input_embeddings(), model.get_output_embeddings()
    for module in model.modules():
        if type(module) is NewGELUActivation:  # Eight separate operations in transformers.
            module.forward = partial(torch.nn.functional.gelu, approximate="tanh")
        elif matmul.USE_ONEDNN and type(module) in _LINEAR_LAYERS and module not in shared:
            _pack(module)
    if model.config._attn_implementation == "sdpa":
        model.set_attn_implementation(_ATTENTION)
    try:
        tuned = head.own_logits(model, ids)
    except (RuntimeError, TypeError):  # The architecture reads a packed weight directly.
        return False
    return bool((tuned - expected).abs().max() <= 1e-3 * expected.abs().max())


def _pack(layer: Any) -> None:
    if type(layer.weight) is torch.nn.Parameter:  # Quantised weights are of other types.
        weight = matmul.packed(layer.weight.T if type(layer) is Conv1D else layer.weight)
        del layer.weight
        layer.weight = weight
        layer.forward = partial(matmul.linear, weight=weight, bias=layer.bias)


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    *_, tokens, width = query.shape
    is_plain = attention_mask is None and options.get("position_bias") is None
    is_causal = getattr(module, "is_causal", False) and key.shape[2] == tokens
    fits = width % attention.UNROLL == 0 and value.shape[-1] == width
    if not (is_plain and is_causal and fits and tokens <= _LONGEST_COMPILED_ATTENTION):
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)[0], None
    scale = options.get("scaling") or width**-0.5
    mixed = attention.causal_attention(query.numpy(), key.numpy(), value.numpy(), float(scale))
    return torch.from_numpy(mixed), None


transformers.AttentionInterface.register(_ATTENTION, _attend)
transformers.AttentionMaskInterface.register(_ATTENTION, sdpa_mask)
