"""Top-k, top-p, min-p and temperature together, in the order in which an engine applies them.

Top-p depends on all that is left when its turn comes. A store holds at most the largest few
log-probabilities, so beyond those it is bounded, from the mass and the number of the rest.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranklaw.analysis.stats.resampling import Array
from ranklaw.analysis.views.view import Chunk, View
from ranklaw.scoring.run.engine import Engine

Bounds = tuple[Array, Array]  # The least and the most, for each token.
OFF: Mapping[str, float] = {"top_k": 0, "top_p": 1.0, "min_p": 0.0, "temperature": 1.0}


@dataclass(frozen=True)
class Chain:
    order: tuple[str, ...]
    top_k: int
    top_p: float
    min_p: float
    temperature: float

    @classmethod
    def of(cls, engine: Engine, values: Mapping[str, float]) -> "Chain":
        """Samplers that `values` lacks are off."""
        own: dict[str, Any] = {name: values.get(name, off) for name, off in OFF.items()}
        own["top_k"] = max(int(own["top_k"]), 0)  # Some write −1 for off.
        if own["temperature"] <= 0:  # Engines then take the first choice.
            own |= {"top_k": 1, "top_p": 1.0, "min_p": 0.0}
        return cls(engine.sampler_order, **own)

    def columns(self, view: View) -> list[str]:
        """Those that `survives` reads."""
        if self.top_p == 1:
            return ["rank", "logprob", "top_logprob"] if self.min_p else ["rank"]
        if self._is_plain_top_p and view.has("mass_above"):
            return ["rank", "logprob", "top_logprob", "mass_above"]
        return ["rank", "logprob", "top_logprob", *filter(view.has, ["mass_above", "top_logprobs"])]

    def survives(self, chunk: Chunk, vocabulary: int) -> Bounds:
        """Whether each true token surely does, and whether it may."""
        kept = chunk["rank"] <= (self.top_k or math.inf)
        if self.min_p:
            kept &= gap_to_first(chunk) <= self._widest_gap
        if self.top_p == 1:
            return kept, kept
        least, most = self.share_above(chunk, vocabulary)
        is_first = chunk["rank"] == 1
        return kept & (is_first | (most < self.top_p)), kept & (is_first | (least < self.top_p))

    def share_above(self, chunk: Chunk, vocabulary: int) -> Bounds:
        """Of what is left when top-p's turn comes, the share that lies above the true token."""
        if self._is_plain_top_p and "mass_above" in chunk:
            return chunk["mass_above"].astype(float), chunk["mass_above"].astype(float)
        stored = _Stored(chunk, self._heat_at("top_p"))
        reach = min(self.top_k, vocabulary) if self._is_before_top_p("top_k") else vocabulary
        widest = self._widest_gap if self._is_before_top_p("min_p") else math.inf
        places = np.arange(1, stored.gaps.shape[1] + 1)
        weights = np.exp(-stored.gaps / stored.heat) * ((places <= reach) & (stored.gaps <= widest))
        above = (weights * (places < chunk["rank"][:, None])).sum(1)
        others = weights.sum(1) - above + stored.own_weight_if_unlisted()
        more_above = stored.unlisted_above()
        below = stored.unlisted_below(vocabulary, reach, widest)
        return (
            (above + more_above[0]) / (above + more_above[0] + others + below[1]),
            (above + more_above[1]) / (above + more_above[1] + others + below[0]),
        )

    @property
    def _is_plain_top_p(self) -> bool:
        """Whether top-p sees the model's own distribution."""
        is_filtered = self._is_before_top_p("top_k") or self._is_before_top_p("min_p")
        return not is_filtered and self._heat_at("top_p") == 1

    @property
    def _widest_gap(self) -> float:
        """How far below the first choice's log-probability min-p reaches."""
        return -self._heat_at("min_p") * math.log(self.min_p)

    def _is_before_top_p(self, sampler: str) -> bool:
        is_on = getattr(self, sampler) != OFF[sampler]
        return is_on and self.order.index(sampler) < self.order.index("top_p")

    def _heat_at(self, sampler: str) -> float:
        is_applied = self.order.index("temperature") < self.order.index(sampler)
        return self.temperature if is_applied else 1.0


def gap_to_first(chunk: Chunk) -> Array:
    gaps = np.maximum(chunk["top_logprob"] - chunk["logprob"], 0) * (chunk["rank"] > 1)
    return gaps.astype(float)


class _Stored:
    """What is known of each distribution. Probabilities here are relative to the first choice's."""

    def __init__(self, chunk: Chunk, heat: float) -> None:
        first, self.heat, self._rank = chunk["top_logprob"].astype(float), heat, chunk["rank"]
        listed = (
            np.stack(list(chunk["top_logprobs"])) if "top_logprobs" in chunk else first[:, None]
        )
        self.gaps = np.maximum(first[:, None] - listed, 0)
        self._own, self._last = np.exp(-gap_to_first(chunk)), np.exp(-self.gaps[:, -1])
        self._is_unlisted = self._rank > listed.shape[1]
        self._count_above = np.maximum(self._rank - 1 - listed.shape[1], 0)
        listed_mass = np.exp(-self.gaps).sum(1)
        self._unlisted_mass = np.maximum(
            np.exp(-first) - listed_mass - self._own * self._is_unlisted, 0
        )
        least, most = self._count_above * self._own, self._count_above * self._last
        if "mass_above" in chunk:  # Tokens that tie are in the rank, but not in this mass.
            least = most = np.clip(chunk["mass_above"] * np.exp(-first) - listed_mass, 0, most)
        self._mass_above = least, np.minimum(most, np.maximum(self._unlisted_mass, least))

    def own_weight_if_unlisted(self) -> Array:
        return self._own ** (1 / self.heat) * self._is_unlisted

    def unlisted_above(self) -> Bounds:
        least, most = self._mass_above
        count = self._count_above
        return self._weight(least, count, self._last)[0], self._weight(most, count, self._last)[1]

    def unlisted_below(self, vocabulary: int, reach: int, widest: float) -> Bounds:
        """Of those within the top `reach`, and within `widest` of the first choice."""
        known, cap = np.maximum(self._rank, self.gaps.shape[1]), np.minimum(self._own, self._last)
        count = np.maximum(reach - known, 0) * (cap >= math.exp(-widest))
        least, most = (np.maximum(self._unlisted_mass - m, 0) for m in reversed(self._mass_above))
        if reach < vocabulary or widest < math.inf:  # All of them may have been removed.
            least = np.zeros_like(least)
        most = np.minimum(most, count * cap)
        return self._weight(least, count, cap)[0], self._weight(most, count, cap)[1]

    def _weight(self, mass: Array, count: Array, cap: Array) -> Bounds:
        """After the temperature, of `count` tokens with that mass, of which none exceeds `cap`."""
        power = 1 / self.heat
        even = count * (mass / np.maximum(count, 1)) ** power
        heaped = np.divide(mass, cap, out=np.zeros_like(mass), where=cap > 0) * cap**power
        return np.minimum(even, heaped), np.maximum(even, heaped)
