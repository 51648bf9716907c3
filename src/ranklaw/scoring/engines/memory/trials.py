"""Experiments on a model of which nothing is known: can its logits be trusted, and in batches?"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ranklaw.errors import RanklawError
from ranklaw.scoring.engines.hf.precision import fit_in_16_bits

Ids = NDArray[np.int64]

_POSITIONS_KEPT, _MOST_IDS = 8, 128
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
        self._positions = [0, *range(max(1, self._half - _POSITIONS_KEPT), self._half)]
        self.sample = self._kept(self._ids)

    def check(self) -> None:
        """Refuses a model whose logits would give wrong ranks or a wrong loss."""
        sample = self.sample.double()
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
        if self._differ(self._kept(self._ids), self.sample):
            raise RanklawError(
                "The model gives other logits each time for the same ids. Turn its dropout off, "
                "and let it keep no state between calls."
            )
        for seen, kept in (1, 1), (self._half, len(self._positions)):
            changed = np.concatenate([self._ids[:, :seen], self._others[:, seen:]], axis=1)
            if self._differ(self._kept(changed)[:kept], self.sample[:kept]):
                raise RanklawError(
                    "The model looks ahead at later tokens, so its ranks would mean nothing. "
                    "Give it a causal mask."
                )

    def is_unmoved_by_padding(self) -> bool:
        return self._agrees_on(self._ids[:, : self._half])

    def is_unmoved_by_other_rows(self) -> bool:
        return self._agrees_on(np.concatenate([self._others, self._ids]))

    def _agrees_on(self, ids: Ids) -> bool:
        try:
            return not self._differ(self._kept(ids), self.sample, _ACROSS_SHAPES)
        except RanklawError:
            return False

    def _kept(self, ids: Ids) -> Tensor:
        """Some early positions of the last row."""
        return self._logits_of(ids)[-1, self._positions].cpu()

    def _differ(self, first: Tensor, second: Tensor, leeway: float = 1) -> bool:
        ours, theirs = (
            x.double().log_softmax(1).clamp(min=_LEAST_LOGPROB) for x in (first, second)
        )
        spread = (theirs - theirs.mean(1, keepdim=True)).abs().mean(1)
        of_an_offset = 8 * torch.finfo(torch.float32).eps * second.amax(1).abs()
        moved = (ours - theirs).abs().mean(1)
        return not (moved <= leeway * self._tolerance * spread + of_an_offset).all()
