"""Faster layers that compute the same, for models that we loaded and may therefore change."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from ranklaw.errors import first_line, note
from ranklaw.scoring.engines.hf import adapters, probing
from ranklaw.scoring.engines.hf.precision import full_float32
from ranklaw.scoring.kernels import choice, matmul

_LINEAR = (torch.nn.Linear, Conv1D)


@torch.no_grad()
def tune(model: Any, context: int, name: str) -> bool:
    """Tune a float32 model. False if it did not survive, and must be loaded again."""
    weights = list(model.parameters())
    if any(weight.dtype != torch.float32 for weight in weights) or not adapters.is_stateless(model):
        return True
    on_gpu = all(choice.is_nvidia(weight.device) for weight in weights)
    if not on_gpu and not all(weight.is_cpu for weight in weights):
        return True
    if on_gpu and choice.triton_obstacle(weights[0].device):
        return True  # The head's note says why.
    ids, unsplit = probing.probe_ids(model, context), 0
    try:
        with full_float32():
            expected, inputs = _watched(model, ids)
            for layer, sample in inputs.items():
                if type(layer) is NewGELUActivation:  # Eight separate operations in transformers.
                    layer.forward = partial(torch.nn.functional.gelu, approximate="tanh")
                elif on_gpu:
                    unsplit += not _split(layer, sample)
                elif matmul.USE_ONEDNN:
                    _use_onednn(layer)
            error = (probing.own_logits(model, ids) - expected).abs().max()
        if error <= 1e-3 * expected.abs().max():
            if unsplit:
                note(
                    f"{name} keeps {unsplit} layer(s) as they are, since their 16-bit parts do not "
                    "add up to float32. That is slower, and as exact."
                )
            return True
        reason = "they change its logits"
    except Exception as failure:  # Compilers and drivers fail in many ways.
        reason = first_line(failure)
    note(f"{name} runs without the faster layers ({reason}). That is slower, and as exact.")
    return False


def _watched(model: Any, ids: Tensor) -> tuple[Tensor, dict[Any, Tensor]]:
    """The logits, and an input of each layer that was called and has a faster form."""
    inputs: dict[Any, Tensor] = {}
    outer = model.get_input_embeddings(), model.get_output_embeddings()
    with ExitStack() as stack:
        for layer in model.modules():
            if layer not in outer and _has_faster(layer):
                hook = layer.register_forward_pre_hook(
                    lambda at, given: inputs.update({at: given[0]})
                )
                stack.enter_context(hook)
        return probing.own_logits(model, ids), inputs


def _has_faster(layer: Any) -> bool:
    if type(layer) in _LINEAR:  # Quantised weights are of other types.
        return type(layer.weight) is torch.nn.Parameter
    return type(layer) is NewGELUActivation


def _use_onednn(layer: Any) -> None:
    if type(layer) is Conv1D:
        layer.weight.data = layer.weight.data.T.contiguous().T
    layer.forward = partial(matmul.linear, weight=_weight_of(layer), bias=layer.bias)


def _split(layer: Any, sample: Tensor) -> bool:
    from ranklaw.scoring.kernels.split import SplitLinear

    weight, bias = _weight_of(layer), layer.bias
    linear = SplitLinear(weight, bias)
    exact = sample.double() @ weight.double().T + (0 if bias is None else bias)
    if not (linear(sample) - exact).norm() <= matmul.split_error(weight.shape[1]) * exact.norm():
        return False
    # accelerate wraps `forward` to move inputs between GPUs, and calls this one.
    method = "_old_forward" if hasattr(layer, "_old_forward") else "forward"
    setattr(layer, method, lambda inputs: linear(inputs).contiguous())
    # This frees the weights. Code that reads them directly gets NaN, which the last check sees.
    layer.weight = torch.nn.Parameter(
        weight.new_full((), torch.nan).expand_as(layer.weight), requires_grad=False
    )
    return True


def _weight_of(layer: Any) -> Tensor:
    return layer.weight.T if type(layer) is Conv1D else layer.weight
