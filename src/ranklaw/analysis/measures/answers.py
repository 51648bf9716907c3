"""Tasks: how often every token of an answer is in the top k."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from ranklaw.analysis.measures.metrics import perplexity_keys
from ranklaw.analysis.measures.task_metrics import example_weights, figures_of
from ranklaw.analysis.stats.resampling import Array, Estimate, Scale, ratio, share
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import View
from ranklaw.breakdowns.position import bin_label, doubling_bins
from ranklaw.errors import NotApplicableError
from ranklaw.results import Results
from ranklaw.store.caveats import has_split_examples
from ranklaw.traits import ALL_LENGTHS


@dataclass(frozen=True, kw_only=True)
class AnswerRate:
    """At k = 1, `rate` is the share of prompts whose greedy decoding begins with the answer."""

    model: str
    corpus: str
    family: str
    params: int
    k: int
    answer_length: str  # In tokens: a range, or "all".
    examples: int
    rate: float
    rate_low: float | None
    rate_high: float | None
    answer_perplexity: float | None = None  # Per answer, as lm-eval gives it, and not per token.
    answer_perplexity_low: float | None = None
    answer_perplexity_high: float | None = None
    quantization: str | None = None
    engine: str  # What ran the model.
    context: int | None  # None where every example was read whole.
    deployment: str | None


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


def answer_rates(store: Source, ks: list[int]) -> Results[AnswerRate]:
    rows = Results(row for view in store.views() for row in answer_rows(view, ks))
    if not rows:
        raise NotApplicableError(
            f"{store} holds no task that fits the context. Score with --prompt-field and "
            "--answer-field."
        )
    return rows


def answer_rows(view: View, ks: Sequence[int]) -> Iterator[AnswerRate]:
    by_length = answer_ranks(view)
    own = {} if view.has("choice") else figures_of(view)  # Where lm-eval has a figure, it holds.
    for k, (length, part) in product(ks, by_length.items()):
        rate = part.success(k)
        perplexity = perplexity_keys("answer_perplexity", part.nats_per_answer())
        if length == ALL_LENGTHS and k == 1 and "accuracy" in own:
            rate = own["accuracy"].estimate
        if length == ALL_LENGTHS and "perplexity" in own:
            perplexity = own["perplexity"].estimate.keyed("answer_perplexity")
        yield AnswerRate(
            **view.names,
            k=k,
            answer_length=length,
            examples=len(part.unit),
            **rate.keyed("rate"),
            **perplexity,
        )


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
