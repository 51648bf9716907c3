"""What is known of each metric, wherever it is read, fitted or shown."""

from collections.abc import Collection
from dataclasses import dataclass, replace

Metric = str  # A key of TRAITS, or one of an lm-eval task's own.
ALL_LENGTHS = "all"  # In place of a range of answer lengths.


@dataclass(frozen=True)
class Traits:
    phrase: str
    key: str  # Of its value in a forecast.
    is_rate: bool = True  # A rate is better when higher, and its loss is −log of it.
    is_task: bool = False
    has_chance: bool = False  # Whether guessing gets some of it.
    spans_tokenizers: bool = False  # Whether it compares models that split text differently.


# A forecast leads with the first of these that its source has.
TRAITS: dict[Metric, Traits] = {
    "streak": Traits("success at k = {k}, N = {n}", "success"),
    "answer": Traits(
        "success at k = {k} on {answers}", "success", is_task=True, spans_tokenizers=True
    ),
    "accuracy": Traits("accuracy", "success", is_task=True, has_chance=True, spans_tokenizers=True),
    "accuracy_norm": Traits(
        "normalised accuracy", "success", is_task=True, has_chance=True, spans_tokenizers=True
    ),
    "rbp": Traits("RBP at k = {k}", "rbp"),
    "cross_entropy": Traits("cross-entropy", "cross_entropy", is_rate=False),
    "bits_per_byte": Traits("bits per byte", "bits_per_byte", is_rate=False, spans_tokenizers=True),
}
ACCURACIES = tuple(metric for metric, traits in TRAITS.items() if traits.has_chance)


def traits_of(metric: Metric) -> Traits:
    """A task's own metric is treated as its accuracy would be."""
    phrase = metric.replace("{", "{{").replace("}", "}}")
    return TRAITS.get(metric) or replace(TRAITS["accuracy"], phrase=phrase)


@dataclass(frozen=True)
class Quantity:
    """A metric, with all that it takes to say which one is meant."""

    metric: Metric
    k: int | None = None
    n: int | None = None
    answer_length: str | None = None

    @property
    def traits(self) -> Traits:
        return traits_of(self.metric)

    @property
    def is_rate(self) -> bool:
        return self.traits.is_rate

    def __str__(self) -> str:
        is_any = self.answer_length == ALL_LENGTHS
        answers = "whole answers" if is_any else f"{self.answer_length}-token answers"
        return self.traits.phrase.format(k=self.k, n=self.n, answers=answers)


def name_of_all(corpora: Collection[str]) -> str:
    """The corpus of the row that speaks for several."""
    return "all corpora" if "all" in corpora else "all"


FLOPS_PER_PARAMETER_AND_TOKEN = 6
SIZE_AXES = ("params", "total_params", "active_params")
PROGRESS_AXES = ("training_tokens", "step")
SWEPT = ("learning_rate", "batch_size")  # Runs that differ in these are a sweep.
WHOLE_EXAMPLES = (
    "A task's metric counts whole examples. Drop --min-context, and use no --by but group."
)
UNNAMED_FAMILY = "models"
DIVERGED = 1.5  # A loss this many times what its run or its seeds reached has diverged.
# The law counts as holding at a k while α is positive and both of these are met.
MIN_R2, MIN_MISSES = 0.9, 20
LARGEST_K = 100  # Of the law over k, as in the paper.
