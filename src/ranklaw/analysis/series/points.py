"""One quantity over the sizes of one ladder: what fits and forecasts work on."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ranklaw.analysis.measures.answers import AnswerRanks
from ranklaw.analysis.stats.annealing import Schedule
from ranklaw.analysis.stats.resampling import DRAWS, Z95, Array, Estimate
from ranklaw.breakdowns import OfAPart
from ranklaw.grouping import grouped_by
from ranklaw.traits import SIZE_AXES, Metric, Quantity

HOPELESS_LOSS = 1e300  # Of a rate that is no better than chance. It still has a logarithm.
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
    run: str = ""  # What it is a checkpoint of.
    params: float | None = None  # Whatever the axis is.
    active_params: float | None = None  # Those that cost FLOPs.
    compute: float | None = None  # As reported.
    settings: Mapping[str, str | float] = field(default_factory=dict)  # Of its training.
    schedule: Schedule | None = None  # Its run's learning rates along the axis, past and planned.

    @classmethod
    def of_loss(cls, model: str, size: float, loss: Estimate) -> "Point":
        return cls(model, size, loss.value, loss.deviations() / (loss.value or 1))

    @classmethod
    def of_rate(cls, model: str, size: float, rate: Estimate) -> "Point":
        if not 0 < rate.value < 1:
            return cls(model, size, 0.0 if rate.value == 1 else np.inf)
        loss = -np.log(rate.value)
        # To first order, so that a resample with no misses at all does no harm.
        return cls(model, size, loss, -rate.deviations() / (rate.value * loss))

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


@dataclass(frozen=True, kw_only=True)
class OfASeries(OfAPart):
    """A row about one series. `Series.names` has these keys."""

    corpus: str
    family: str
    metric: Metric
    k: int | None
    n: int | None
    answer_length: str | None
    axis: str
    tokens: int | None  # How many each model was scored on.


@dataclass(frozen=True, eq=False)
class Series:
    corpus: str
    family: str
    axis: str
    quantity: Quantity
    points: list[Point]  # From the smallest size up, and then from the fewest training tokens.
    is_joint: bool = False  # Whether its law is over training tokens too.
    is_along_compute: bool = False  # Whether its law is over compute, at its own ratio of the two.
    # Of a run in progress, by name: the likeliest, and then any others.
    schedules: Mapping[str, Schedule] = field(default_factory=dict)
    sweep: Sequence[Point] = ()  # All runs, where `points` are the best of them.
    has_more_checkpoints: bool = False  # Than the last of each run, which it holds.
    costing_axis: str | None = None  # What its points' `active_params` are called.
    part: dict[str, Any] = field(default_factory=dict)  # As a row's key, such as kind="number".
    tokenizer: str | None = None
    answer_tokens: float | None = None  # In a task or a chat, those of a typical answer.
    vocabulary: int | None = None
    chance: float = 0.0  # The rate that guessing gets.
    is_chance_known: bool = True
    loss_from: float | None = None  # The rate at which the loss is infinite, if that is not chance.

    def __str__(self) -> str:
        return f"{self.family} on {self.text}"

    @property
    def text(self) -> str:
        """Its corpus, or its part of that."""
        return self.corpus + "".join(f" ({by} {label})" for by, label in self.part.items())

    @property
    def key(self) -> tuple[str, str, Quantity]:
        return self.text, self.family, self.quantity

    @property
    def is_over_size(self) -> bool:
        return self.axis in SIZE_AXES

    @property
    def needs_tokens(self) -> bool:
        """To say which run a forecast is of."""
        return self.is_joint or self.is_along_compute

    @property
    def names(self) -> dict[str, Any]:
        names = {"corpus": self.corpus, "family": self.family, "axis": self.axis, **self.part}
        return names | vars(self.quantity) | {"tokens": self.points[-1].tokens}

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
        return -math.log((value - least) / (1 - least)) if value > least else HOPELESS_LOSS


def by_ladder(all_series: Iterable[Series]) -> list[list[Series]]:
    return list(grouped_by(all_series, "text", "family").values())
