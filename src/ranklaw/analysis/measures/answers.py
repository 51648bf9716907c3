"""A model's ranks on the answers of a task."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ranklaw.analysis.measures.task_scores import example_weights
from ranklaw.analysis.stats.resampling import Array, Estimate, Scale, ratio, share
from ranklaw.analysis.views.view import View
from ranklaw.breakdowns.position import bin_label, doubling_bins
from ranklaw.store.caveats import has_split_examples
from ranklaw.traits import ALL_LENGTHS


@dataclass(frozen=True)
class AnswerRanks:
    """One model's ranks on some answers."""

    ranks: Array  # [tokens]
    example: Array  # [tokens]: which answer each belongs to, numbered from 0.
    unit: Array  # [examples]
    nats: Array  # [examples]
    weights: Array  # [examples]
    units: int

    @cached_property
    def worst(self) -> Array:
        """[examples]: each answer's highest rank."""
        worst = np.zeros(len(self.unit), dtype=self.ranks.dtype)
        np.maximum.at(worst, self.example, self.ranks)
        return worst

    def success(self, k: float) -> Estimate:
        return self._mean(self.worst <= k, "log-odds")

    def rbp(self, k: float) -> Estimate:
        unit = self.unit[self.example]
        return share(
            np.bincount(unit, self.ranks <= k, self.units), np.bincount(unit, None, self.units)
        )

    def nats_per_answer(self) -> Estimate:
        return self._mean(self.nats, "log")

    def _mean(self, values: Array, scale: Scale) -> Estimate:
        sums = np.bincount(self.unit, self.weights * values, self.units)
        return ratio(sums, np.bincount(self.unit, self.weights, self.units), scale)


def answer_ranks(view: View) -> dict[str, AnswerRanks]:
    """Of all answers, and of those in each range of lengths."""
    if not view.manifest.corpus.is_task:
        return {}
    chunks = list(view.read("rank", "logprob", "position", "context"))
    tokens = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    document = tokens["document"]
    length = np.bincount(document, minlength=view.documents)
    if has_split_examples(view.manifest):
        length[document[tokens["position"] > tokens["context"]]] = 0
    if not length.any():
        return {}

    weights = example_weights(view)

    def part(is_chosen: Array) -> AnswerRanks:
        rows = is_chosen[document]
        examples, example = np.unique(document[rows], return_inverse=True)
        nats = np.bincount(example, -tokens["logprob"][rows])
        ranks, units = tokens["rank"][rows], examples % view.units
        return AnswerRanks(ranks, example, units, nats, weights[examples], view.units)

    bins = np.where(length > 0, doubling_bins(np.maximum(length, 1)), -1)
    by_length = {bin_label(index): part(bins == index) for index in np.unique(bins[bins >= 0])}
    return {ALL_LENGTHS: part(bins >= 0)} | by_length
