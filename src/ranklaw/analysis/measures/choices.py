"""Multiple choice: how often the right choice is the likeliest, as lm-eval counts it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ranklaw.analysis.stats.resampling import Array, Estimate, share
from ranklaw.analysis.views.view import View, open_views
from ranklaw.errors import NotApplicableError
from ranklaw.results import Results
from ranklaw.store.listing import Store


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


@dataclass(frozen=True)
class Accuracies:
    examples: int
    chance: float
    accuracy: Estimate
    accuracy_norm: Estimate


def choices(store: Store) -> Results[ChoiceAccuracy]:
    """lm-eval's `acc` and `acc_norm`, for each measurement of a task with choices."""
    rows = Results(row for view in open_views(store) for row in choice_rows(view))
    if not rows:
        raise NotApplicableError(f"{store} holds no multiple choice. Score with --choices-field.")
    return rows


def choice_rows(view: View) -> Iterator[ChoiceAccuracy]:
    if found := accuracies(view):
        yield ChoiceAccuracy(
            **view.names,
            examples=found.examples,
            chance=found.chance,
            **found.accuracy.keyed("accuracy"),
            **found.accuracy_norm.keyed("accuracy_norm"),
        )


def accuracies(view: View) -> Accuracies | None:
    if not view.has("choice"):
        return None
    parts = []
    for chunk in view.read("choice", "choice_characters", "logprob", every_row=True):
        key = (chunk["document"].astype(np.int64) << 32) + chunk["choice"]
        parts.append((key, chunk["logprob"], chunk["choice_characters"], chunk["is_answer"]))
    key, logprob, characters, is_answer = map(np.concatenate, zip(*parts, strict=True))
    keys, first, which = np.unique(key, return_index=True, return_inverse=True)
    documents, starts, counts = np.unique(keys >> 32, return_index=True, return_counts=True)
    scores, units = np.bincount(which, logprob), documents % view.units

    def accuracy(scores: Array) -> Estimate:
        """The first of equally likely choices wins."""
        best = np.lexsort((-scores, keys >> 32))[starts]
        return share(view.total(units, is_answer[first][best]), view.total(units))

    chance = float(np.mean(1 / counts))
    return Accuracies(
        len(documents), chance, accuracy(scores), accuracy(scores / characters[first])
    )
