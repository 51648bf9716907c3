"""Finds out how to call a module or a function, so that it gives logits for every position."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ranklaw.errors import RanklawError, first_line

_SHORT = 7  # Tokens. No other dimension of the logits is likely to be as long.
_TARGET_NAMES = ("targets", "target", "labels", "y")


class _LacksPositions(RanklawError):
    """It has given no logits, or those of the last position alone."""


@dataclass(frozen=True)
class Forward:
    model: Callable[..., Any]
    device: torch.device | None  # Where its ids go. None if it takes them from numpy.
    targets: str | None = None  # Its keyword for them, if it gives all logits only with those.
    only_width: int | None = None  # For a model that takes rows of one length.

    def __call__(self, ids: NDArray[np.int64]) -> Tensor:
        """[rows, tokens, vocabulary]."""
        given = ids.copy() if self.device is None else torch.tensor(ids, device=self.device)
        output = self.model(given, **({self.targets: given} if self.targets else {}))
        logits = _logits_in(output)
        if logits.shape[:-1] == (ids.size,):
            return logits.reshape(*ids.shape, -1)
        if logits.shape[:-1] == ids.shape:
            return logits
        if logits.shape[:-1] in ((len(ids),), (len(ids), 1)):
            raise _LacksPositions(
                "The model gives the logits of the last position only. Give a function that "
                "returns them for every position."
            )
        kind = RanklawError if logits.ndim else _LacksPositions
        raise kind(
            f"For ids of shape {ids.shape}, the model gives the shape {tuple(logits.shape)}. Give "
            "a function that returns logits as [rows, tokens, vocabulary]."
        )


def find_forward(model: Any, context: int) -> tuple[Forward, int]:
    """The first way of calling it that works, and the size of its vocabulary."""
    failures: dict[str, Exception] = {}
    for only_width in None, context:
        ids = np.zeros((1, only_width or min(_SHORT, context)), np.int64)
        for device in _devices(model):
            try:
                return _with_all_positions(Forward(model, device, None, only_width), ids)
            except RanklawError:
                raise
            except Exception as error:  # Whatever the model makes of the wrong kind of ids.
                failures.setdefault(f"{type(error).__name__}: {first_line(error)}", error)
    raise RanklawError(
        f"The model fails on a batch of ids ({'; '.join(list(failures)[:2])}). Give a module or a "
        "function that takes ids of shape [rows, tokens] and nothing else. If its rows must have "
        "one length, give that as `context`."
    ) from list(failures.values())[-1]


def _with_all_positions(forward: Forward, ids: NDArray[np.int64]) -> tuple[Forward, int]:
    """nanoGPT and its kin give all of them only along with a loss."""
    try:
        return forward, forward(ids).shape[-1]
    except _LacksPositions:
        keywords = inspect.signature(getattr(forward.model, "forward", forward.model)).parameters
        if (name := next((name for name in _TARGET_NAMES if name in keywords), None)) is None:
            raise
    forward = replace(forward, targets=name)
    return forward, forward(ids).shape[-1]


def _devices(model: Any) -> list[torch.device | None]:
    if isinstance(model, torch.nn.Module):
        tensors = [*model.parameters(), *model.buffers()]
        return [tensors[0].device if tensors else torch.device("cpu")]
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return [None, torch.device("cpu"), *filter(None, [accelerator])]


def _logits_in(output: Any) -> Tensor:
    if isinstance(output, Mapping):
        output = output.get("logits")
    output = getattr(output, "logits", output)
    if isinstance(output, tuple | list) and output:
        output = output[0]
    if isinstance(output, Tensor):
        return output
    if hasattr(output, "__array__"):
        array = np.array(output)
        # torch cannot take JAX's bfloat16, and the check on rounding sees through this.
        return torch.from_numpy(array.astype(np.float32) if array.dtype.kind == "V" else array)
    raise _LacksPositions(
        f"The model gives {type(output).__name__} in place of logits. Give a function that "
        "returns them, first in a tuple or as `.logits`."
    )
