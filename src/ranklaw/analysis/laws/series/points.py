"""One quantity over the sizes of one ladder: what fits and forecasts work on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypedDict

import numpy as np

from ranklaw.analysis.measures.answers import AnswerRanks
from ranklaw.analysis.stats.resampling import DRAWS, Z95, Array, Estimate
from ranklaw.traits import Quantity

UNSIZED = 1.0  # The size of every run in a table that gives none.


@dataclass(frozen=True)
class Point:
    """The loss is what the law is about: −log of a rate, or cross-entropy itself."""

    model: str
    size: float
    loss: float
    noise: Array | None = None  # [DRAWS]: how resampling documents moves log(loss).
    tokens: int | None = None  # How many were scored.
    training_tokens: float | None = None
    answers: AnswerRanks | None = None  # In a task, what improves before any answer is right.
    rate: float | None = None  # In a task, the share of examples that are right.
    rate_noise: Array | None = None  # [DRAWS]: how resampling examples moves it.
    examples: float | None = None
    step: float | None = None

    @classmethod
    def of_loss(cls, model: str, size: float, loss: Estimate) -> "Point":
        return cls(model, size, loss.value, loss.deviations() / (loss.value or 1))

    @classmethod
    def of_rate(cls, model: str, size: float, rate: Estimate, tokens: int | None = None) -> "Point":
        if not 0 < rate.value < 1:
            return cls(model, size, 0.0 if rate.value == 1 else np.inf, None, tokens)
        loss = -np.log(rate.value)
        # To first order, so that a resample with no misses at all does no harm.
        return cls(model, size, loss, -rate.deviations() / (rate.value * loss), tokens)

    @classmethod
    def of_accuracy(
        cls, model: str, size: float, accuracy: Estimate, chance: float, examples: int
    ) -> "Point":
        """The rate is the share of the way from guessing to knowing."""
        skill = (accuracy.value - chance) / (1 - chance)
        influence = accuracy.influence / (1 - chance)
        point = cls.of_rate(model, size, replace(accuracy, value=skill, influence=influence))
        return replace(
            point, rate=accuracy.value, rate_noise=accuracy.deviations(), examples=examples
        )

    @property
    def is_usable(self) -> bool:
        return bool(0 < self.loss < np.inf)


class SeriesNames(TypedDict):
    corpus: str
    family: str
    axis: str


@dataclass(frozen=True, eq=False)
class Series:
    corpus: str
    family: str
    axis: str
    quantity: Quantity
    points: list[Point]  # From the smallest size up, and then from the fewest training tokens.
    is_joint: bool = False  # Whether its law is over training tokens too.
    tokenizer: str | None = None
    vocabulary: int | None = None
    chance: float = 0.0  # The rate that guessing gets.
    loss_from: float | None = None  # The rate at which the loss is infinite, if that is not chance.

    def __str__(self) -> str:
        return f"{self.family} on {self.corpus}"

    @property
    def names(self) -> SeriesNames:
        return SeriesNames(corpus=self.corpus, family=self.family, axis=self.axis)

    @cached_property
    def log_size(self) -> Array:
        return np.log([point.size for point in self.points])

    @cached_property
    def log_tokens(self) -> Array:
        return np.log([point.training_tokens or np.nan for point in self.points])

    @cached_property
    def log_loss(self) -> Array:
        return np.log([point.loss for point in self.points])

    @cached_property
    def noise(self) -> Array:
        """[draws, points]. One draw of zeros for a table, which has no documents."""
        if all(point.noise is None for point in self.points):
            return np.zeros((1, len(self.points)))
        still = np.zeros(DRAWS)
        return np.stack([still if p.noise is None else p.noise for p in self.points], axis=1)

    @property
    def margins(self) -> Array:
        """Each point's half-width in log(loss)."""
        return Z95 * self.noise.std(axis=0)

    @cached_property
    def distinct_sizes(self) -> int:
        return len({point.size for point in self.points})

    def usable(self) -> "Series":
        """Without rates of exactly 0 or 1, which have no place on a log-log plot."""
        points = [point for point in self.points if point.is_usable]
        return self if len(points) == len(self.points) else replace(self, points=points)

    def up_to(self, size: float) -> "Series":
        return replace(self, points=[point for point in self.points if point.size <= size])

    def value_of(self, loss: Array) -> Array:
        """A rate, or the loss itself."""
        least = self.chance if self.loss_from is None else self.loss_from
        return least + (1 - least) * np.exp(-loss) if self.quantity.is_rate else loss

    def loss_of(self, value: float) -> float:
        if not self.quantity.is_rate:
            return value
        least = self.chance if self.loss_from is None else self.loss_from
        return -math.log((value - least) / (1 - least)) if value > least else 1e300


def by_ladder(all_series: Iterable[Series]) -> list[list[Series]]:
    ladders: dict[tuple[str, str], list[Series]] = {}
    for series in all_series:
        ladders.setdefault((series.corpus, series.family), []).append(series)
    return list(ladders.values())
