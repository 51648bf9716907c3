"""How many documents of a corpus to score, for an interval as narrow as --precision asks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from ranklaw.errors import note
from ranklaw.store import CorpusInfo, Measurement

# Of equal length. Fewer often agree by luck, and a sample that stopped then would cover too rarely.
_FEWEST_DOCUMENTS = 20
_MOST_GROWTH = 2  # In one step, since a small sample tells its need only roughly.
_SPARE = 1.1  # So that one more step mostly does it, for the next model too.


class Estimate(Protocol):
    @property
    def reach(self) -> float:
        """From its value to the further end of its interval."""

    @property
    def documents(self) -> float:
        """How many of equal length would say as much."""


EstimateOf = Callable[[Measurement], Estimate]


def most_documents(precision: float) -> int:
    """Four times what tosses of a coin would take, since documents differ in length."""
    return math.ceil(4 / precision**2)


def needed_count(count: int, estimate: Estimate, precision: float) -> int:
    """`count` itself if that is enough, and else the next to try."""
    lack = max((estimate.reach / precision) ** 2, _FEWEST_DOCUMENTS / max(estimate.documents, 1))
    if lack <= 1 + 1e-9:
        return count
    return math.ceil(count * min(_SPARE * lack, _MOST_GROWTH))


@dataclass
class Growth:
    """Of one corpus's sample, which all models of a command share."""

    precision: float
    estimate_of: EstimateOf
    count: int = _FEWEST_DOCUMENTS
    finest: float = math.inf  # The precision that a stored sample of this size was grown to.

    @property
    def stated(self) -> float:
        return min(self.precision, self.finest)

    def resume(self, stored: list[list[CorpusInfo]]) -> None:
        """From where each of the command's models had got to. A finer sample of all stays."""
        grown = [{c.documents: c.precision for c in own if c.precision} for own in stored]
        for samples in grown:
            for count, precision in samples.items():
                is_usable = precision >= self.precision or all(count in own for own in grown)
                if is_usable and count >= self.count:
                    self.count, self.finest = count, precision

    def heed(self, measurement: Measurement) -> None:
        """Grows if this measurement of `count` documents is too rough, and there are more."""
        if measurement.manifest.corpus.documents == self.count:
            self.count = needed_count(self.count, self.estimate_of(measurement), self.precision)

    def note_shortfall(self, measurements: list[Measurement]) -> None:
        margin = max((self.estimate_of(found).reach for found in measurements), default=0)
        if margin > self.precision:
            corpus = measurements[0].manifest.corpus
            reached = f"±{100 * margin:.2g} points" if math.isfinite(margin) else "no interval"
            note(
                f"{corpus.name} ran out at {corpus.documents:,} documents, which give {reached} "
                f"and not ±{100 * self.precision:g}. Give more text, or raise any --limit."
            )
