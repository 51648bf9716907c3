"""Tasks: how often every token of an answer is in the top k."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ranklaw.analysis.measures.metrics import bin_label, doubling_bins
from ranklaw.analysis.results import NotApplicableError, Results, whole_numbers
from ranklaw.analysis.stats.resampling import Estimate, ratio
from ranklaw.analysis.views.view import Store, View, open_views
from ranklaw.options import DEFAULT_KS
from ranklaw.store.caveats import has_split_examples

ALL_LENGTHS = "all"


@dataclass(frozen=True)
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


def answers(store: Store, k: int | Iterable[int] = DEFAULT_KS) -> Results[AnswerRate]:
    """The share of a task's answers that lie wholly in the top k, overall and by length."""
    ks = whole_numbers(k, "k")
    rows = Results(
        AnswerRate(
            **view.names,
            k=k,
            answer_length=length,
            examples=examples,
            rate=rate.value,
            rate_low=rate.rate_interval()[0],
            rate_high=rate.rate_interval()[1],
        )
        for view in open_views(store)
        for k, length, examples, rate in answer_rates(view, ks)
    )
    if not rows:
        raise NotApplicableError(
            f"{store} holds no task that fits the context. Score with --prompt-field and "
            "--answer-field."
        )
    return rows


def answer_rates(view: View, ks: Sequence[int]) -> Iterator[tuple[int, str, int, Estimate]]:
    """For each k and range of lengths: the number of examples, and their rate of success."""
    if not view.measurement.manifest.corpus.is_task:
        return
    length, worst_rank, unseen = np.zeros((3, view.documents), dtype=np.int32)
    for chunk in view.read("rank", "position", "context"):
        np.add.at(length, chunk["document"], np.int32(1))
        np.maximum.at(worst_rank, chunk["document"], chunk["rank"])
        np.maximum.at(unseen, chunk["document"], chunk["position"] - chunk["context"])
    is_sound = unseen == 0 if has_split_examples(view.measurement.manifest) else True
    examples = np.flatnonzero((length > 0) & is_sound)
    if not len(examples):
        return
    bins = doubling_bins(length[examples])
    parts = {ALL_LENGTHS: examples} | {bin_label(b): examples[bins == b] for b in np.unique(bins)}
    for k in ks:
        for label, part in parts.items():
            units = part % view.units
            yield (
                k,
                label,
                len(part),
                ratio(view.total(units, worst_rank[part] <= k), view.total(units)),
            )
