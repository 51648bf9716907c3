"""Multiple choice: how often the right choice is the likeliest, as lm-eval counts it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ranklaw.analysis.stats.resampling import Array, Estimate, share
from ranklaw.analysis.views.view import View, in_parts, open_views
from ranklaw.errors import NotApplicableError
from ranklaw.options.flags import check_choice
from ranklaw.results import Results
from ranklaw.store.listing import Store
from ranklaw.traits import ACCURACIES, Metric


@dataclass(frozen=True)
class ChoiceAccuracy:
    model: str
    corpus: str
    family: str
    params: int
    examples: int
    chance: float  # What guessing gets.
    accuracy: float
    accuracy_low: float | None
    accuracy_high: float | None
    accuracy_norm: float  # Each log-probability is first divided by its choice's characters.
    accuracy_norm_low: float | None
    accuracy_norm_high: float | None
    quantization: str | None = None
    engine: str = "transformers"  # What ran the model.
    group: str | None = None
    context: int | None = None  # None where every example was read whole.


@dataclass(frozen=True)
class Accuracies:
    documents: Array  # The examples' numbers, in order.
    chance: float
    is_right: dict[Metric, Array]  # For each example.
    estimates: dict[Metric, Estimate]


def choices(store: Store, *, by: Literal["group"] | None = None) -> Results[ChoiceAccuracy]:
    """lm-eval's `acc` and `acc_norm`, for each measurement of a task with choices."""
    check_choice("by", by, Literal["group"])
    if not (views := [view for view in open_views(store) if view.has("choice")]):
        raise NotApplicableError(
            f"{store} holds no multiple choice. Score with --task or --choices-field."
        )
    return Results(_row(view, group) for group, view in in_parts(views, by, store))


def _row(view: View, group: str | None) -> ChoiceAccuracy:
    found = accuracies(view)
    return ChoiceAccuracy(
        **view.names,
        group=group,
        examples=len(found.documents),
        chance=found.chance,
        **found.estimates["accuracy"].keyed("accuracy"),
        **found.estimates["accuracy_norm"].keyed("accuracy_norm"),
    )


def accuracies(view: View) -> Accuracies:
    parts = []
    for chunk in view.read("choice", "choice_characters", "logprob", every_row=True):
        key = (chunk["document"].astype(np.int64) << 32) + chunk["choice"]
        parts.append((key, chunk["logprob"], chunk["choice_characters"], chunk["is_answer"]))
    key, logprob, characters, is_answer = map(np.concatenate, zip(*parts, strict=True))
    keys, first, which = np.unique(key, return_index=True, return_inverse=True)
    documents, starts, counts = np.unique(keys >> 32, return_index=True, return_counts=True)
    scores, units = np.bincount(which, logprob), documents % view.units

    with np.errstate(divide="ignore", invalid="ignore"):  # An empty choice loses, as in lm-eval.
        by_metric = zip(ACCURACIES, [scores, scores / characters[first]], strict=True)
    # The first of equally likely choices wins.
    is_right = {
        metric: is_answer[first][np.lexsort((-values, keys >> 32))[starts]]
        for metric, values in by_metric
    }
    estimates = {m: share(view.total(units, is_right[m]), view.total(units)) for m in is_right}
    return Accuracies(documents, float(np.mean(1 / counts)), is_right, estimates)
