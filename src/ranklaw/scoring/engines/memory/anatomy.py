"""Finds the torch modules behind a model or a function, and their parts, by watching a call."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ranklaw.scoring.engines.memory.state import evaluating

_LIMIT_NAMES = (
    "block_size", "max_seq_len", "max_seq_length", "max_sequence_length", "sequence_len", "n_ctx",
    "n_positions", "max_position_embeddings", "context_length",
)  # fmt: skip
_SETTINGS_NAMES = ("config", "cfg", "model_args", "args", "params")
_OF_POSITIONS = re.compile(r"(^|_)pos(ition(al|s)?)?(_|$)|wpe", re.IGNORECASE)


class Anatomy:
    def __init__(self, model: Any) -> None:
        self.modules = nn.ModuleList()  # The outermost ones that it runs.
        self.positions: int | None = None  # The rows of its table of positions.
        self._owner = getattr(model, "__self__", model)  # Of a method such as `model.forward`.
        self._embeddings: list[nn.Module] = []
        self._last: nn.Module | None = None  # Of the layers, which have a matrix of weights.
        self._last_is_a_layer = False  # Of all the modules that ran.

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Each module is put in evaluation mode before it runs."""
        with ExitStack() as stack:
            known: set[nn.Module] = set()

            def meet(module: nn.Module) -> None:
                if module not in known:
                    known.update(module.modules())
                    self.modules.append(module)
                    stack.enter_context(evaluating(module))

            def before(module: nn.Module, inputs: tuple[Any, ...]) -> None:
                meet(module)
                self._last_is_a_layer = _is_a_layer(module)
                if inputs and isinstance(inputs[0], Tensor) and _is_a_layer(module):
                    self._see(module, inputs[0])

            if isinstance(self._owner, nn.Module):
                meet(self._owner)
            stack.enter_context(nn.modules.module.register_module_forward_pre_hook(before))
            yield

    def _see(self, layer: nn.Module, given: Tensor) -> None:
        self._last = layer
        if given.is_floating_point() or not given.ndim:
            return
        self._embeddings.append(layer)
        if given.shape[-1] > 1 and (given.diff() == 1).all():
            self.positions = len(_weight(layer))

    @property
    def stated_limit(self) -> int | None:
        for owner in self._owner, *self.modules:
            for place in owner, *(getattr(owner, name, None) for name in _SETTINGS_NAMES):
                for name in _LIMIT_NAMES:
                    if isinstance(limit := getattr(place, name, None), int) and limit > 1:
                        return limit
        return None

    @property
    def dtype(self) -> torch.dtype:
        """That of most of its weights."""
        weights = [weight for weight in self.modules.parameters() if weight.is_floating_point()]
        return max(weights, key=Tensor.numel).dtype if weights else torch.float32

    def ends_in_hidden_states(self, width: int) -> bool:
        """Whether its output is as wide as its embeddings, and no head can have made it."""
        shapes = [_weight(layer).shape for layer in self._embeddings]
        is_as_wide = bool(shapes) and all(rows != width == own for rows, own in shapes)
        return is_as_wide and not self._last_is_a_layer

    def head(self, vocabulary: int) -> nn.Module | None:
        """It may have padding rows that the logits leave out."""
        last = self._last
        is_head = last and last not in self._embeddings and len(_weight(last)) >= vocabulary
        return last if is_head else None

    def sizes(self, vocabulary: int) -> tuple[int, int, int | None]:
        """Its parameters without embeddings and head, all of them, and those of the head."""
        head = self.head(vocabulary)
        tables = [*self._embeddings, *filter(None, [head])]
        outer = {weight for layer in tables for weight in layer.parameters()}
        for module in self.modules.modules():
            own = dict(module.named_parameters(recurse=False))
            # TorchScript keeps only the name of a class, and shows none of its calls.
            kind = getattr(module, "original_name", None)
            is_a_table = any(w.ndim == 2 and vocabulary in w.shape for w in own.values())
            if isinstance(module, nn.Embedding) or kind == "Embedding":
                outer.update(own.values())
            elif self._last is None or not _is_a_layer(module):  # A table may be a bare parameter.
                for name, weight in own.items():
                    is_of_tokens = is_a_table and vocabulary in weight.shape
                    if is_of_tokens or (weight.ndim > 1 and _OF_POSITIONS.search(name)):
                        outer.add(weight)
        total = sum(weight.numel() for weight in self.modules.parameters())
        heads = [w.numel() for w in outer if w.ndim == 2 and max(w.shape) >= vocabulary]
        own_head = _weight(head).numel() if head else max(heads, default=None)
        return total - sum(weight.numel() for weight in outer), total, own_head


def _is_a_layer(module: nn.Module) -> bool:
    weight = getattr(module, "weight", None)
    return isinstance(weight, Tensor) and weight.ndim == 2


def _weight(layer: Any) -> Tensor:
    return layer.weight
