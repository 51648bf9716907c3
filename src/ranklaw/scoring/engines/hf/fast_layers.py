"""Faster layers that compute the same, for models that we loaded and may therefore change."""

from functools import partial
from typing import Any

import torch
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from ranklaw.scoring.engines.hf import adapters, head
from ranklaw.scoring.kernels import matmul


def tune(model: Any, context: int) -> bool:
    """Tune a float32 model on the CPU. False if it did not survive, and must be loaded again."""
    is_tunable = all(p.is_cpu and p.dtype == torch.float32 for p in model.parameters())
    if not is_tunable or not adapters.is_stateless(model):
        return True
    shared = model.get_input_embeddings(), model.get_output_embeddings()
    layers = [module for module in model.modules() if module not in shared and _has_faster(module)]
    if not layers:
        return True
    ids = head.probe_ids(model, context)
    expected = head.own_logits(model, ids)
    for layer in layers:
        layer.forward = _faster(layer)
    tuned = head.own_logits(model, ids)
    return bool((tuned - expected).abs().max() <= 1e-3 * expected.abs().max())


def _has_faster(layer: Any) -> bool:
    if type(layer) in (torch.nn.Linear, Conv1D):  # Quantised weights are of other types.
        return matmul.USE_ONEDNN and type(layer.weight) is torch.nn.Parameter
    return type(layer) is NewGELUActivation  # Eight separate operations in transformers.


def _faster(layer: Any) -> Any:
    if type(layer) is NewGELUActivation:
        return partial(torch.nn.functional.gelu, approximate="tanh")
    if type(layer) is Conv1D:  # It keeps its weight transposed.
        layer.weight.data = layer.weight.data.T.contiguous().T
    weight = layer.weight.T if type(layer) is Conv1D else layer.weight
    return partial(matmul.linear, weight=weight, bias=layer.bias)
