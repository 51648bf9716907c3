"""Experiments on a model of which nothing is known: can its logits be trusted, and in batches?"""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ranklaw.errors import RanklawError
from ranklaw.scoring.engines.hf.precision import fit_in_16_bits

Ids = NDArray[np.int64]

_MOST_IDS, _MOST_COLUMNS = 128, 256  # Of the vocabulary: those that are given, and compared.
_ROWS_CHECKED = 8
_LEAST_LOGPROB = -100  # A masked token's would swamp the others.
_ROUNDING = 1e-4  # Of the logits' spread, between calls of one shape in float32.
_ACROSS_SHAPES = 10  # Times that.
_FEWEST_ROUNDED = 64  # Distinct values. Fewer may be whole numbers by design.


class Trials:
    def __init__(
        self, logits_of: Callable[[Ids], Tensor], width: int, vocabulary: int, dtype: torch.dtype
    ) -> None:
        self._logits_of, self._half = logits_of, width // 2
        self._tolerance = max(_ROUNDING, torch.finfo(dtype).eps)
        # A head is often padded beyond the ids that the embeddings have.
        usable = max(2, min(vocabulary // 2, _MOST_IDS))
        self._ids = np.random.default_rng(0).integers(usable, size=(1, width))
        self._others = (self._ids + 1) % usable
        self._columns = slice(None, None, math.ceil(vocabulary / _MOST_COLUMNS))
        logits = logits_of(self._ids)[0]
        self._first_rows = logits[:_ROWS_CHECKED].to("cpu", copy=True)
        self.sample = logits[:, self._columns].to("cpu", copy=True)

    def check(self) -> None:
        """Refuses a model whose logits would give wrong ranks or a wrong loss."""
        self._check_numbers()
        self._check_order()

    def _check_numbers(self) -> None:
        sample = self._first_rows.double()
        if sample.isnan().any() or sample.isposinf().any():
            raise RanklawError("The model gives NaN or infinite logits. Check its weights.")
        if (sample >= 0).all() and torch.allclose(sample.sum(1), sample.new_ones(()), atol=1e-3):
            raise RanklawError("The model gives probabilities. Return their logarithms.")
        is_varied = sample.unique().numel() > _FEWEST_ROUNDED and not sample.round().equal(sample)
        if self.sample.element_size() < 4 or (is_varied and fit_in_16_bits(sample)):
            raise RanklawError(
                "The model rounds its logits to 16 bits, which spoils their ranks. Call it "
                "without autocast, and compute its last layer in float32."
            )

    def _check_order(self) -> None:
        width = self._ids.shape[1]
        # Routing by the best few tokens shows only where the later ones differ enough.
        endings = [(1, self._others), (self._half, self._others)]
        endings += [(self._half, np.full_like(self._ids, token)) for token in self._others[0, :3]]
        looks_ahead = False
        for seen, others in endings:
            changed = np.concatenate([self._ids[:, :seen], others[:, seen:]], axis=1)
            looks_ahead |= self._differ(self._kept(changed)[:seen], self.sample[:seen])
        if self._differ(self._kept(self._ids), self.sample):
            raise RanklawError(
                "The model gives other logits each time for the same ids. Turn its dropout off, "
                "and let it keep no state between calls."
            )
        if looks_ahead:
            raise RanklawError(
                "The model looks ahead at later tokens, so its ranks would mean nothing. "
                "Give it a causal mask, and route each token on its own."
            )
        other_start = np.concatenate([self._others[:, : width - 1], self._ids[:, -1:]], axis=1)
        looks_back = self._differ(self._kept(other_start)[-1:], self.sample[-1:])
        if not looks_back and self.is_unmoved_by_other_rows() is False:
            raise RanklawError(
                "The model heeds earlier rows and not earlier tokens, as one does that takes "
                "[tokens, rows]. Give `lambda ids: model(ids.T).transpose(0, 1)`."
            )

    def is_unmoved_by_padding(self) -> bool | None:
        """None if it takes no such batch."""
        return self._agrees_on(self._ids[:, : self._half])

    def is_unmoved_by_other_rows(self) -> bool | None:
        return self._agrees_on(np.concatenate([self._others, self._ids]))

    def _agrees_on(self, ids: Ids) -> bool | None:
        length = ids.shape[1]
        try:
            return not self._differ(self._kept(ids)[:length], self.sample[:length], _ACROSS_SHAPES)
        except RanklawError:
            return None

    def _kept(self, ids: Ids) -> Tensor:
        """Some columns of the last row."""
        return self._logits_of(ids)[-1, :, self._columns].to("cpu", copy=True)

    def _differ(self, first: Tensor, second: Tensor, leeway: float = 1) -> bool:
        ours, theirs = (
            x.double().log_softmax(1).clamp(min=_LEAST_LOGPROB) for x in (first, second)
        )
        spread = (theirs - theirs.mean(1, keepdim=True)).abs().mean(1)
        of_an_offset = 8 * torch.finfo(torch.float32).eps * second.amax(1).abs()
        moved = (ours - theirs).abs().mean(1)
        return not (moved <= leeway * self._tolerance * spread + of_an_offset).all()
