"""Multiple choice: how often the right choice is the likeliest, as lm-eval counts it."""

from dataclasses import dataclass
from typing import Any, Literal

from ranklaw.analysis.measures.task_metrics import figures_of
from ranklaw.analysis.stats.resampling import bounded
from ranklaw.analysis.views.view import View, in_parts, open_views
from ranklaw.errors import NotApplicableError
from ranklaw.options.flags import check_choice
from ranklaw.results import Results
from ranklaw.store.listing import Store
from ranklaw.traits import ACCURACIES


@dataclass(frozen=True, kw_only=True)
class ChoiceAccuracy:
    model: str
    corpus: str
    family: str
    params: int
    examples: int
    chance: float | None  # What guessing gets.
    accuracy: float | None  # None for a task that has other metrics only.
    accuracy_low: float | None
    accuracy_high: float | None
    accuracy_norm: float | None  # Each log-probability is divided by its choice's characters.
    accuracy_norm_low: float | None
    accuracy_norm_high: float | None
    quantization: str | None = None
    engine: str  # What ran the model.
    group: str | None = None
    context: int | None  # None where every example was read whole.
    deployment: str | None


def choices(store: Store, *, by: Literal["group"] | None = None) -> Results[ChoiceAccuracy]:
    """lm-eval's `acc` and `acc_norm`, for each measurement of a task with choices."""
    check_choice("by", by, Literal["group"])
    if not (views := [view for view in open_views(store) if view.has("choice")]):
        raise NotApplicableError(
            f"{store} holds no multiple choice. Score with --task or --choices-field."
        )
    return Results(_row(view, group) for group, view in in_parts(views, by, store))


def _row(view: View, group: str | None) -> ChoiceAccuracy:
    figures = figures_of(view)
    keys: dict[str, Any] = {}
    for metric in ACCURACIES:
        keys |= (
            figures[metric].estimate.keyed(metric)
            if metric in figures
            else bounded(metric, None, (None, None))
        )
    chances = (figures[metric].chance for metric in ACCURACIES if metric in figures)
    return ChoiceAccuracy(
        **view.names,
        group=group,
        examples=max((len(figure.documents) for figure in figures.values()), default=0),
        chance=next(chances, None),
        **keys,
    )
