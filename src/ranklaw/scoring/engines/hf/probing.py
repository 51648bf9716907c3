"""Finds out, by experiment and not by architecture, how a model turns hidden states into logits."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from ranklaw.errors import RanklawError
from ranklaw.scoring.engines.hf.precision import check_unrounded, float32_head
from ranklaw.scoring.kernels.head import Head, Reference

_PROBE_TOKENS = 8


class _ReachedHead(Exception):
    """Ends a forward pass. It carries the head's input, so threads share no state."""


@contextmanager
def stopped_at_head(model: Any) -> Iterator[None]:
    """While this lasts, `head_input` works and no forward pass builds logits."""

    def stop(_: Any, inputs: tuple[Tensor, ...]) -> None:
        raise _ReachedHead(inputs[0])

    with model.get_output_embeddings().register_forward_pre_hook(stop):
        yield


def head_input(model: Any, ids: Tensor, **inputs: Any) -> Tensor:
    try:
        own_logits(model, ids, **inputs)
    except _ReachedHead as reached:
        hidden: Tensor = reached.args[0]
        return hidden[:, -ids.shape[1] :] if hidden.ndim == 3 else hidden
    raise RanklawError("The model did not call its output head. Report this as a bug.")


def own_logits(model: Any, ids: Tensor, **inputs: Any) -> Tensor:
    """Batches are padded on the right, where a causal model never looks, so they need no mask."""
    if model.device.type != "meta":  # An offloaded model moves its input itself.
        ids = ids.to(model.device)
    output = model(input_ids=ids, return_dict=True, **{"use_cache": False} | inputs)
    return output.logits[:, -ids.shape[1] :]  # Prompt tuning puts tokens in front.


def probe_ids(model: Any, context: int) -> Tensor:
    vocabulary = model.config.get_text_config().vocab_size
    shape = (1, min(context, _PROBE_TOKENS))
    return torch.randint(vocabulary, shape, generator=torch.Generator().manual_seed(0))


def check_model(model: Any, ids: Tensor, name: str) -> None:
    """Refuse a model whose own logits could not give ranks."""
    changed = torch.cat([ids[:, :1], (ids[:, 1:] - 1).abs()], dim=1)
    with float32_head(model):
        # In one batch, because 8-bit layers round by what the whole batch holds.
        logits = own_logits(model, torch.cat([ids, changed])).float()
    check_unrounded(logits, model, name)
    before, after = logits - logits.mean(-1, keepdim=True)
    # Means, because the logits of unused tokens can lie hundreds below the rest.
    moved = (before - after).abs().mean(1)
    rounding = 4 * torch.finfo(model.dtype).eps * before[0].abs().mean()
    rounding += 8 * torch.finfo(logits.dtype).eps * logits[0, 0].abs().max()
    if moved[0] > rounding + 1e-4 * moved.max():
        raise RanklawError(
            f"{name} looks ahead at later tokens, as a masked model does, so its ranks "
            "would mean nothing. Use a causal language model."
        )


def find_head(model: Any, ids: Tensor) -> Reference | None:
    """A head that gives the model's own logits on `ids`, or None if no plain one does."""
    layer = model.get_output_embeddings()
    if not isinstance(layer, torch.nn.Linear) or layer.weight.is_meta:
        return None
    if type(layer.weight) is not torch.nn.Parameter or not layer.weight.is_floating_point():
        return None  # Quantised.
    calls: list[tuple[Tensor, ...]] = []
    with layer.register_forward_pre_hook(lambda _, inputs: calls.append(inputs)):
        expected = own_logits(model, ids)[0]
    if len(calls) != 1 or not calls[0] or expected.shape != (ids.shape[1], len(layer.weight)):
        return None
    hidden = calls[0][0][:, -ids.shape[1] :]
    transform = _find_transform(model, layer, ids)
    if transform is None or hidden.shape[:-1] != ids.shape:
        return None
    head = Head(layer.weight, layer.bias, *transform)
    hidden = hidden[0].to(layer.weight.device, torch.float32)
    starts = range(0, len(layer.weight), 1024)
    logits = torch.cat([head.logits(hidden, *head.rows(slice(s, s + 1024))) for s in starts], dim=1)
    offset = head.scale * (hidden @ head.mean_row)[:, None]
    return Reference(head, hidden) if _agree(logits + offset, expected, model.dtype) else None


def _find_transform(model: Any, layer: Any, ids: Tensor) -> tuple[float, float | None] | None:
    """The scale and soft cap that follow the layer, read off by making it output known values.

    Real logits would not do: those of a young model are too small to show a cap.
    """

    def transformed(values: Tensor) -> Tensor:
        def replace(_: Any, __: Any, output: Tensor) -> Tensor:
            return values.to(output).expand_as(output).clone()

        with layer.register_forward_hook(replace):
            return own_logits(model, ids)[0, 0].float().cpu()

    one = torch.tensor(1.0)
    huge = torch.tensor(2.0**14)
    ramp = torch.linspace(-64, 64, len(layer.weight))
    at_one, at_huge = float(transformed(one)[0]), float(transformed(huge)[0])
    if not 0 < at_one < at_huge:
        return None
    if at_huge > 0.99 * float(huge) * at_one:
        scale, cap, predicted = at_one, None, at_one * ramp
    else:
        scale, cap = at_huge * math.atanh(at_one / at_huge), at_huge
        predicted = cap * torch.tanh(ramp * scale / cap)
    return (scale, cap) if _agree(predicted, transformed(ramp), model.dtype) else None


def _agree(ours: Tensor, theirs: Tensor, dtype: torch.dtype) -> bool:
    """Equal but for rounding. False where either holds a NaN or an infinity."""
    tolerance = max(1e-5, 4 * torch.finfo(dtype).eps) * float(theirs.abs().max())
    return float((ours - theirs.to(ours)).abs().max()) <= tolerance < math.inf
