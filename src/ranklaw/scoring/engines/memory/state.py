"""What scoring must leave as it was, and what tells one state of a model from another."""

import hashlib
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from accelerate.utils import align_module_device
from torch import Tensor

_LARGEST_BUFFER_KEPT = 1 << 20  # Larger ones are masks and caches.
_WRAPPERS = {
    "DistributedDataParallel": "module",
    "DataParallel": "module",
    "DeepSpeedEngine": "module",
    "OptimizedModule": "_orig_mod",
}


def unwrapped(model: Any) -> Any:
    """The model within what distributes or compiles it."""
    for kind in type(model).__mro__:
        if kind.__name__ in _WRAPPERS:
            return unwrapped(getattr(model, _WRAPPERS[kind.__name__]))
    return model


@contextmanager
def kept_random_state() -> Iterator[None]:
    """Of torch, numpy and Python."""
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(gpus), ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        yield


@contextmanager
def evaluating(model: torch.nn.Module) -> Iterator[None]:
    """Not by `eval()`, in which some models merge their weights and others raise."""
    with ExitStack() as stack:
        for module in model.modules():
            stack.callback(setattr, module, "training", module.training)
            module.training = False
            # Mixed-precision training leaves an autocast wrapper in place of this method.
            if original := vars(module).get("_original_forward"):
                stack.callback(setattr, module, "forward", module.forward)
                module.forward = original
        for buffer in model.buffers():  # Such as the count of tokens that each expert was sent.
            if buffer.numel() <= _LARGEST_BUFFER_KEPT and not buffer.is_inference():
                stack.callback(_restore, buffer, buffer.clone(), buffer._version)
        yield


def _restore(buffer: Tensor, copy: Tensor, version: int) -> None:
    if buffer._version != version:
        buffer.detach().copy_(copy)


@contextmanager
def uncompiled() -> Iterator[None]:
    """Each new shape would be compiled anew, and count towards the training's limit on that."""
    with ExitStack() as stack:
        if "torch._dynamo" in sys.modules:  # Otherwise nothing is compiled.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


def digest_of_weights(model: torch.nn.Module) -> str:
    weights = hashlib.sha256()
    for name, value in model.state_dict().items():
        weights.update(name.encode())
        if isinstance(value, Tensor):
            if value.is_meta:
                value = _offloaded(model, name)
            plain = value if type(value) is Tensor else value.dequantize()
            weights.update(
                plain.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data
            )
    return weights.hexdigest()


def _offloaded(model: Any, name: str) -> Tensor:
    owner, _, attribute = name.rpartition(".")
    with align_module_device(model.get_submodule(owner), "cpu"):
        return getattr(model.get_submodule(owner), attribute).detach()
