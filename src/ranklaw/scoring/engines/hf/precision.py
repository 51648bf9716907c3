"""Keeps a model's arithmetic at the precision that its measurement states."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from ranklaw.errors import RanklawError

_ROWS_AT_ONCE = 8192


@contextmanager
def full_float32() -> Iterator[None]:
    """Trainers and containers switch on TF32, whose products keep only three digits."""
    with ExitStack() as stack:
        try:
            before = torch.get_float32_matmul_precision()
        except RuntimeError:  # It was set by torch's newer switches, and the two must not be mixed.
            backends: Any = torch.backends
            for backend in backends.cuda.matmul, backends.mkldnn.matmul:
                stack.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
                backend.fp32_precision = "ieee"
        else:
            if before != "highest":
                stack.callback(torch.set_float32_matmul_precision, before)
                torch.set_float32_matmul_precision("highest")
        # Convolutions have a switch of their own, which is on by default.
        cudnn: Any = torch.backends.cudnn
        switch = (
            (cudnn.conv, "fp32_precision", "ieee")
            if hasattr(cudnn, "conv")
            else (cudnn, "allow_tf32", False)
        )
        stack.callback(setattr, *switch[:2], getattr(*switch[:2]))
        setattr(*switch)
        yield


@contextmanager
def float32_head(model: Any) -> Iterator[None]:
    """While this lasts, the model's own output layer accumulates in float32."""
    layer = model.get_output_embeddings()
    with nullcontext() if layer is None or model.dtype == torch.float32 else in_float32(layer):
        yield


@contextmanager
def in_float32(layer: torch.nn.Module) -> Iterator[None]:
    mode = _Float32Products()

    def enter(*_: Any) -> None:
        mode.__enter__()

    def leave(*_: Any) -> None:
        mode.__exit__(None, None, None)

    with (
        layer.register_forward_pre_hook(enter),
        layer.register_forward_hook(leave, always_call=True),
    ):
        yield


def check_unrounded(logits: Tensor, model: Any, name: str) -> None:
    """Logits of 16 bits tie by the thousand. Converting them to float32 afterwards hides that."""
    if fit_in_16_bits(logits) and logits.unique().numel() > 1:
        is_full = model.dtype == torch.float32
        fix = "Call it without autocast" if is_full else "Use --dtype float32"
        raise RanklawError(f"{name} rounds its logits to 16 bits, which spoils their ranks. {fix}.")


def fit_in_16_bits(logits: Tensor) -> bool:
    shorts = torch.bfloat16, torch.float16
    return any(logits.to(short).to(logits).equal(logits) for short in shorts)


class _Float32Products(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is linear:
            function = _linear_in_float32
        return function(*args, **kwargs or {})


def _linear_in_float32(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    parts = [linear(inputs.float(), rows.float()) for rows in weight.split(_ROWS_AT_ONCE)]
    product = torch.cat(parts, dim=-1)
    return product if bias is None else product + bias
