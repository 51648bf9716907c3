"""Top-k, top-p, min-p and temperature together, in the order in which an engine applies them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ranklaw.analysis.stats.resampling import Array
from ranklaw.analysis.views.view import Chunk, View
from ranklaw.errors import NotApplicableError
from ranklaw.options.defaults import EngineName


@dataclass(frozen=True)
class Chain:
    """Its defaults switch each sampler off."""

    rule: EngineName
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    temperature: float = 1.0

    @classmethod
    def of(cls, rule: EngineName, **given: Any) -> "Chain":
        """With the engine's own value for each sampler that is not given."""
        usual = {"transformers": cls(rule, 50), "llama.cpp": cls(rule, 40, 0.95, 0.05)}
        return replace(usual.get(rule, cls(rule)), **given)

    def columns(self, view: View) -> list[str]:
        """Those that `survives` needs."""
        names = ["rank", *["logprob", "top_logprob"] * bool(self.min_p)]
        if self.top_p == 1:
            return names
        if not self._is_renormalised:
            return [*names, "mass_above"]
        if not view.has("top_logprobs"):
            raise self._unknown(f"{view.measurement} has none stored")
        return [*names, "top_logprobs"]

    def survives(self, chunk: Chunk) -> Array:
        kept = chunk["rank"] <= (self.top_k or math.inf)
        if self.min_p:
            kept &= (chunk["rank"] == 1) | (chunk["logprob"] - chunk["top_logprob"] >= self._least)
        if self.top_p < 1:
            above = self._share_above(chunk) if self._is_renormalised else chunk["mass_above"]
            kept &= (above < self.top_p) | (chunk["rank"] == 1)
        return kept

    @property
    def _heat(self) -> float:
        """llama.cpp applies the temperature last, where it removes no token."""
        return 1.0 if self.rule == "llama.cpp" else self.temperature

    @property
    def _least(self) -> float:
        """The lowest log-probability that min-p keeps, relative to the highest."""
        return self._heat * math.log(self.min_p) if self.min_p else -math.inf

    @property
    def _min_p_is_first(self) -> bool:
        return self.rule == "vllm" and bool(self.min_p)

    @property
    def _is_renormalised(self) -> bool:
        """Whether top-p sees another distribution than the model's own."""
        return bool(self.top_k) or self._min_p_is_first or self._heat != 1

    def _share_above(self, chunk: Chunk) -> Array:
        """Of what is left when top-p's turn comes, the share that lies above the true token."""
        largest = np.stack(list(chunk["top_logprobs"])).astype(float)
        gaps, stored = largest - largest[:, :1], largest.shape[1]
        is_left = np.arange(stored) < np.full((len(gaps), 1), self.top_k or math.inf)
        is_left &= gaps >= (self._least if self._min_p_is_first else -math.inf)
        if is_left[:, -1].any() and self.top_k != stored:
            raise self._unknown(f"more than the {stored} that are stored are still in play")
        weights = np.exp(gaps / self._heat) * is_left
        is_above = np.arange(1, stored + 1) < chunk["rank"][:, None]
        return (weights * is_above).sum(1) / weights.sum(1)

    def _unknown(self, cause: str) -> NotApplicableError:
        fix = (
            f"--keep-top {self.top_k}" if self.top_k else "--keep-top N, and give --top-k N or less"
        )
        return NotApplicableError(
            f"Top-p after another sampler needs each position's largest log-probabilities, and "
            f"{cause}. Score again with {fix}."
        )
