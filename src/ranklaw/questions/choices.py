"""Multiple choice: how often the right choice is the likeliest, as lm-eval counts it."""

from dataclasses import dataclass
from typing import Any

from ranklaw.analysis.measures.task_scores import task_scores
from ranklaw.analysis.stats.resampling import bounded
from ranklaw.analysis.views.parts import split
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import OfAModel, View
from ranklaw.conditions import Where
from ranklaw.errors import NotApplicableError
from ranklaw.models.names import short_name
from ranklaw.options.defaults import DEFAULT_STORE, ByGroup
from ranklaw.options.flags import Flag, check_choice
from ranklaw.options.reading import Store
from ranklaw.quantities import format_rate
from ranklaw.questions.common.columns import NAME, SIZE, Column, key, label
from ranklaw.questions.common.phrases import over_tasks, with_interval
from ranklaw.questions.common.question import Display, Keywords, Output, Question, Rows
from ranklaw.questions.task_metrics import further_metrics
from ranklaw.results import Results
from ranklaw.traits import ACCURACIES


@dataclass(frozen=True, kw_only=True)
class ChoiceAccuracy(OfAModel):
    examples: int
    chance: float | None  # What guessing gets.
    accuracy: float | None  # None for a task that has other metrics only.
    accuracy_low: float | None
    accuracy_high: float | None
    accuracy_norm: float | None  # Each log-probability is divided by its choice's characters.
    accuracy_norm_low: float | None
    accuracy_norm_high: float | None
    group: str | None = None


def choices(
    store: Store = DEFAULT_STORE, *, by: ByGroup | None = None, where: Where = ()
) -> Results[ChoiceAccuracy]:
    """lm-eval's `acc` and `acc_norm`, for each measurement of a task with choices."""
    check_choice("by", by, ByGroup)
    source = Source.open_store(store, where)
    if not (views := [view for view in source.views() if view.has("choice")]):
        raise NotApplicableError(
            f"{source} holds no multiple choice. Score with --task or --choices-field."
        )
    return Results(map(_row, split(views, by)))


def _row(view: View) -> ChoiceAccuracy:
    scores = task_scores(view)
    keys: dict[str, Any] = {}
    for metric in ACCURACIES:
        keys |= scores[metric].estimate.keyed(metric) if metric in scores else bounded(metric)
    chances = (scores[metric].chance for metric in ACCURACIES if metric in scores)
    return ChoiceAccuracy(
        **view.names,
        group=view.part.get("group"),
        examples=max((len(score.documents) for score in scores.values()), default=0),
        chance=next(chances, None),
        **keys,
    )


def _choices(first: ChoiceAccuracy, rows: Rows) -> str:
    alike = [row for row in rows.where(corpus=first.corpus) if row.accuracy is not None]
    if not alike:
        return ""
    best = max(alike, key=lambda row: row.accuracy)
    place = f"On {best.corpus}"
    verb = "does best, choosing" if len(alike) > 1 else "chooses"
    chance = best.chance or 0
    is_guessing = (best.accuracy_low or 0) <= chance
    return (
        f"{place}, {short_name(best.model)} {verb} rightly "
        f"{with_interval(best, 'accuracy', format_rate)} of the time against {chance:.0%} "
        f"by chance.{' That is not clearly better than guessing.' if is_guessing else ''}"
    )


def _with_further_metrics(accuracies: Rows, given: Keywords) -> Output:
    further = further_metrics(given["store"], given["where"], given["by"], beside=accuracies)
    return Output(accuracies, [with_an_accuracy(accuracies), further])


def with_an_accuracy(rows: Rows) -> Rows:
    return Results(row for row in rows if (row.accuracy, row.accuracy_norm) != (None, None))


CHOICES = Question(
    choices,
    "piqa",
    [Flag("by", ByGroup | None, "One row for each group.")],
    [
        Display(
            ChoiceAccuracy,
            "Multiple choice",
            [
                *NAME,
                key("group"),
                label("examples"),
                label("chance", format=format_rate),
                SIZE,
                Column("accuracy", "accuracy", format_rate),
                Column("accuracy_norm", "normalised", format_rate, "by each choice's characters"),
            ],
            _choices,
            over_tasks("accuracy", "accuracy", lambda rows: rows),
        )
    ],
    _with_further_metrics,
)
