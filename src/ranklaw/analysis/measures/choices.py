"""Multiple choice: how often the right choice is the likeliest, as lm-eval counts it."""

from dataclasses import dataclass
from typing import Any

from ranklaw.analysis.measures.task_metrics import figures_of
from ranklaw.analysis.stats.resampling import bounded
from ranklaw.analysis.views.parts import split
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import View
from ranklaw.errors import NotApplicableError
from ranklaw.results import Results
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


def choice_accuracies(store: Source, by: str | None) -> Results[ChoiceAccuracy]:
    if not (views := [view for view in store.views() if view.has("choice")]):
        raise NotApplicableError(
            f"{store} holds no multiple choice. Score with --task or --choices-field."
        )
    return Results(map(_row, split(views, by)))


def _row(view: View) -> ChoiceAccuracy:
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
        group=view.part.get("group"),
        examples=max((len(figure.documents) for figure in figures.values()), default=0),
        chance=next(chances, None),
        **keys,
    )
