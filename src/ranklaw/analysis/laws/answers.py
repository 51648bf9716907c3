"""Forecasts whole answers from their tokens, which improve long before any answer is right.

A larger model is taken to act as a larger k does. If its RBP on the answers' tokens is forecast to
be what today's largest model has at some rank, it gets the answers that lie within that rank today.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy

from ranklaw.analysis.measures.answers import AnswerRanks
from ranklaw.analysis.series.points import Point, Series
from ranklaw.analysis.stats.prediction import Bounded, Prediction, Predictor
from ranklaw.analysis.stats.resampling import Array
from ranklaw.traits import Quantity

_FEWEST_HITS = 0.05  # Below this share of tokens, a higher k is forecast in place of the one asked.
_MAPPING_ERROR = 0.1  # The half-width in log(loss) of the step from tokens to answers.


def token_series(series: Series) -> Series:
    """RBP on the answers' tokens, at the least k from the task's up at which every model hits."""
    answers = [point.answers for point in series.points if point.answers]
    worst = max(np.quantile(part.ranks, _FEWEST_HITS) for part in answers)
    k = max(series.quantity.k or 1, math.ceil(worst))
    points = [
        replace(Point.of_rate(p.model, p.size, part.rbp(k)), training_tokens=p.training_tokens)
        for p, part in zip(series.points, answers, strict=True)
    ]
    return replace(series, quantity=Quantity("rbp", k), points=points)


class CarriedAnswers:
    def __init__(
        self, series: Series, tokens: Series, token_law: Predictor, token_line: Predictor
    ) -> None:
        """Small models often improve on a task with no bend, so the line sets the upper bound."""
        self._series, self._token_law, self._token_line = series, token_law, token_line
        self._k, self._token_k = series.quantity.k or 1, tokens.quantity.k or 1
        self._measured = np.exp([-point.loss for point in series.points])
        best = series.points[-1].answers
        assert best
        self._ranks, self._worst = _unrounded(best)

    @property
    def residuals(self) -> Array:
        return np.zeros(len(self._series.points))

    def predict(self, log_size: Array, log_tokens: Array) -> Prediction:
        token_losses = self._token_law.predict(log_size, log_tokens).losses()
        least = self._token_line.predict(log_size, log_tokens).losses()[1]
        token_losses[1] = np.minimum(token_losses[1], least)
        rate, high, low = np.array([self._success(np.exp(-losses)) for losses in token_losses])
        sizes = self._series.log_size
        if not self._series.is_joint:  # Within the ladder, the measured rates say more.
            shift = (np.interp(log_size, sizes, self._measured) - rate) * (log_size <= sizes[-1])
            rate, high, low = (np.clip(values + shift, 0, 1) for values in (rate, high, low))
        low, high = self._with_sampling_error(rate, low, high)
        widening = _MAPPING_ERROR * np.clip(log_size - sizes[-1], 0, 1)
        return Bounded.of_rates(rate, low ** np.exp(widening), high ** np.exp(-widening))

    def _success(self, token_rbp: Array) -> Array:
        shares = np.arange(1, len(self._ranks) + 1) / len(self._ranks)
        rank = np.interp(token_rbp, shares, self._ranks) * self._k / self._token_k
        rates = np.searchsorted(self._worst, rank, side="right") / len(self._worst)
        return np.where(np.isnan(token_rbp), np.nan, rates)

    def _with_sampling_error(self, rate: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """At least the exact binomial interval, which bounds a rate of 0 too."""
        examples = len(self._worst)
        wins = rate * examples
        least = np.nan_to_num(scipy.special.betaincinv(wins, examples - wins + 1, 0.025))
        most = np.nan_to_num(scipy.special.betaincinv(wins + 1, examples - wins, 0.975), nan=1)
        return np.minimum(low, least), np.maximum(high, most)


def _unrounded(answers: AnswerRanks) -> tuple[Array, Array]:
    """Sorted ranks of tokens and of answers, spread below their whole values to rise smoothly."""
    ranks = answers.ranks - np.random.default_rng(0).random(len(answers.ranks))
    return np.sort(ranks), np.sort(replace(answers, ranks=ranks).worst)


@dataclass(frozen=True)
class WidenedToLine:
    """A forecast whose interval also allows for answers that go on along the paper's `line`."""

    law: Predictor
    line: Predictor

    @property
    def residuals(self) -> Array:
        return self.law.residuals

    def predict(self, log_size: Array, log_tokens: Array) -> Prediction:
        rate, high, low = np.exp(-self.law.predict(log_size, log_tokens).losses())
        highest = np.exp(-self.line.predict(log_size, log_tokens).losses()[1])
        return Bounded.of_rates(rate, low, np.fmax(high, highest))
