"""The laws of one ladder, which must agree with each other."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ranklaw.analysis.laws.methods import can_predict, predictor
from ranklaw.analysis.laws.sufficiency import Method
from ranklaw.analysis.series.points import Series
from ranklaw.analysis.stats.prediction import Predictor
from ranklaw.analysis.stats.resampling import Array
from ranklaw.traits import Quantity


class LadderLaws:
    """The series of one family on one corpus. Each law is fitted once, when first needed."""

    def __init__(self, all_series: list[Series], method: Method) -> None:
        self.method = method
        self.series = {s.quantity: s for s in all_series if can_predict(s, method)}
        self._laws: dict[Quantity, Predictor] = {}

    def law(self, quantity: Quantity) -> Predictor:
        if quantity not in self._laws:
            self._laws[quantity] = predictor(self.series[quantity], self.method)
        return self._laws[quantity]

    def losses(self, quantity: Quantity, log_size: Array, log_tokens: Array) -> Array:
        """[3, places]. A rate cannot fall as k grows, though separate laws may cross."""
        up_to_k = [
            other
            for other in self.series
            if replace(other, k=quantity.k) == quantity and (other.k or 0) < (quantity.k or 0)
        ]
        losses = self.law(quantity).predict(log_size, log_tokens).losses()
        for other in up_to_k:
            rival = self.law(other).predict(log_size, log_tokens).losses()
            losses = np.where(rival[0] < losses[0], rival, losses)
        return losses


def crossings(log_grid: Array, losses: Array, target_loss: float) -> Iterator[float | None]:
    """Where each curve of `losses` first falls to the target."""
    for excess in np.log(losses.clip(1e-300, 1e300)) - math.log(target_loss):
        if not (excess <= 0).any():
            yield None
        else:
            first = int(np.argmax(excess <= 0))
            around = [first, first - 1] if first and excess[first - 1] > 0 else [first]
            yield math.exp(np.interp(0, excess[around], log_grid[around]))
