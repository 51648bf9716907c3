"""What an lm-eval task makes of a model's log-likelihoods, kept so that lm-eval is not needed."""

from dataclasses import dataclass, field
from typing import Any, Literal

# lm-eval's names for those that are a ratio of two sums, and so can be redone on any examples.
Aggregation = Literal["mean", "perplexity", "weighted_perplexity", "bits_per_byte", "own"]
# In place of a fingerprint, for a task that has only plain accuracy and perplexity.
USUAL_GRADING = "usual"
OUR_NAMES = {"acc": "accuracy", "acc_norm": "accuracy_norm"}
JACKKNIFE_PARTS = 50


@dataclass(frozen=True)
class Grade:
    """One metric of one task."""

    task: str
    metric: str
    aggregation: Aggregation
    value: float | None  # As the task itself aggregates `results`.
    higher_is_better: bool | None
    chance: float | None  # The value that guessing gets.
    size: int | None  # The task's weight in its group. None where all tasks weigh the same.
    documents: list[int]  # The examples' places in the sample.
    results: list[Any]  # What the task returned for each.
    # Of an aggregation of its own: how far the value moves without each part of the examples.
    jackknife: list[float | None] = field(default_factory=list)
