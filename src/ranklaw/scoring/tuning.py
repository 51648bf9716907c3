"""Swaps slow layers for faster ones that compute the same. Only for models that we loaded."""

from functools import partial
from typing import Any

import torch
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from ranklaw.scoring.matmul import linear


def tune(model: Any) -> None:
    for module in model.modules():
        if "forward" in vars(module):  # accelerate or a quantiser has wrapped it.
            continue
        if type(module) is NewGELUActivation:  # Eight separate operations in transformers.
            module.forward = partial(torch.nn.functional.gelu, approximate="tanh")
        elif type(module) in (torch.nn.Linear, Conv1D) and type(module.weight) is torch.nn.Parameter:
            weight = module.weight.T if type(module) is Conv1D else module.weight
            module.forward = partial(linear, weight=weight, bias=module.bias)
