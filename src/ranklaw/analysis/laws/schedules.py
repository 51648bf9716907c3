"""The rest of a run's learning rates: as planned, as the user names them, or as is usual."""

from dataclasses import dataclass, replace

import numpy as np

from ranklaw.analysis.series.points import Series
from ranklaw.analysis.stats.annealing import FEWEST_CHECKPOINTS, Schedule
from ranklaw.analysis.stats.resampling import Array
from ranklaw.errors import RanklawError

PLANNED = "planned"
_NUMBERS_OF = {"constant": 0, "cosine": 1, "linear": 1, "wsd": 2}
_KNOTS = 400
_DECAYING = 0.99  # Below this share of its peak.


@dataclass(frozen=True)
class Decay:
    """How the learning rate goes on, as --schedule names it."""

    name: str
    last: float = 1.0  # The last rate, as a share of the peak.
    decaying: float = 1.0  # The share of the run in which the rate falls.

    @classmethod
    def parse(cls, text: str) -> "Decay":
        name, *parts = text.strip().lower().split(":")
        try:
            numbers = [float(part) for part in parts]
        except ValueError:
            numbers = [np.nan]
        is_valid = len(numbers) == _NUMBERS_OF.get(name) and all(0 <= n <= 1 for n in numbers)
        if not is_valid or (name == "wsd" and not numbers[0]):
            raise RanklawError(
                f"--schedule {text} is no schedule. Write constant, cosine:0.1, linear:0 or "
                "wsd:0.2:0. The last number is the last rate as a share of the peak, and wsd has "
                "first the share of steps that decay."
            )
        return (
            cls(name, last=numbers[1], decaying=numbers[0])
            if name == "wsd"
            else cls(name, *numbers)
        )

    def __str__(self) -> str:
        numbers = {"constant": [], "wsd": [self.decaying, self.last]}.get(self.name, [self.last])
        return ":".join([self.name, *(f"{number:g}" for number in numbers)])

    def after(self, past: Schedule | None, end: float) -> Schedule:
        """It goes on from the last rate that is known, or else holds from the run's start."""
        past = past or Schedule(np.zeros(1), np.ones(1))
        now, rate = past.places[-1], past.rates[-1]
        if end <= now or self.name == "constant":
            return past
        places = np.linspace(now, end, _KNOTS)
        height, last = self._height(places / end), min(self.last * past.rates.max(), rate)
        rates = last + (rate - last) * height / height[0]
        return Schedule(np.append(past.places, places[1:]), np.append(past.rates, rates[1:]))

    def _height(self, shares: Array) -> Array:
        """From 1 at the peak to 0 at the end."""
        left = ((1 - shares) / self.decaying).clip(0, 1)
        return np.sin(left * np.pi / 2) ** 2 if self.name == "cosine" else left


_COSINE, _LINEAR = Decay("cosine", 0.1), Decay("linear", 0)
_CONSTANT, _WSD = Decay("constant"), Decay("wsd", 0, 0.2)


def is_a_run(series: Series) -> bool:
    """Whether it has enough checkpoints of one model for the law of a run."""
    usable = series.usable()
    has_one_per_step = FEWEST_CHECKPOINTS <= usable.distinct_sizes == len(usable.points)
    return has_one_per_step and len({point.params for point in series.points}) == 1


def planned_end(series: Series) -> float | None:
    known = series.points[-1].schedule
    return float(known.places[-1]) if known and known.is_planned else None


def scheduled(series: Series, end: float, decay: Decay | None) -> Series:
    """With its learning rates up to `end`. Where those are unknown, with each usual schedule."""
    known, now = series.points[-1].schedule, series.points[-1].size
    if known and known.is_planned and decay is None and end <= known.places[-1] * 1.02:
        return replace(series, schedules={PLANNED: known})
    if known and decay:
        known = up_to(known, now)
    if decay:
        return replace(series, schedules={str(decay): decay.after(known, end)})
    if known is None:
        decays = [_COSINE, _LINEAR, _CONSTANT, _WSD]
    elif known.rates[-1] < _DECAYING * known.rates.max():
        decays = [_COSINE, _LINEAR, _CONSTANT]
    else:
        decays = [_CONSTANT, _WSD, _COSINE]
    return replace(series, schedules={str(decay): decay.after(known, end) for decay in decays})


def up_to(schedule: Schedule, place: float) -> Schedule:
    is_past = schedule.places < place
    rate = np.interp(place, schedule.places, schedule.rates)
    return Schedule(
        np.append(schedule.places[is_past], place), np.append(schedule.rates[is_past], rate)
    )
