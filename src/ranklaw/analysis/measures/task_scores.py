"""A task's own metrics, with intervals: accuracy, and whatever else lm-eval computes for it."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from ranklaw.analysis.measures.own_grades import grades_from_tokens
from ranklaw.analysis.stats.resampling import Array, Estimate, Scale, ratio
from ranklaw.analysis.views.view import View
from ranklaw.errors import note
from ranklaw.grades import OUR_NAMES, Grade


@dataclass(frozen=True)
class TaskScore:
    """One metric over all tasks of a view."""

    estimate: Estimate
    documents: Array  # The examples that count.
    chance: float | None
    higher_is_better: bool | None
    is_right: Array | None = None  # For each example, where the score is their plain share.

    @property
    def is_rate(self) -> bool:
        """Whether it climbs from chance towards 1, as an accuracy does."""
        is_bounded = self.estimate.scale != "log" and abs(self.estimate.value) <= 1
        return bool(self.higher_is_better) and is_bounded and (self.chance or 0) < 1


def task_scores(view: View, documents: Array | None = None) -> dict[str, TaskScore]:
    """By metric, on the view's documents, or on those of them that are given."""
    if not view.has_whole_documents:
        return {}
    if documents is None:
        return view.cache.get("scores", lambda: task_scores(view, np.arange(view.documents)))
    by_metric = defaultdict(list)
    for grade in _grades(view):
        places = view.renumbered(np.array(grade.documents))
        if (kept := np.isin(places, documents)).any():
            by_metric[_name_of(grade)].append(_Part(grade, places, kept))
    scores = {}
    for metric, parts in by_metric.items():
        if any(part.grade.aggregation == "own" and not part.kept.all() for part in parts):
            note(f"{view.names['corpus']}: {metric} is left out, as it takes all examples at once.")
        else:
            scores[metric] = _score(view, parts)
    return scores


def example_weights(view: View) -> Array:
    """[documents]: all 1, unless a group's tasks weigh the same whatever their size."""
    weights = np.ones(view.documents)
    for grade in view.measurement.grades:
        places = view.renumbered(np.array(grade.documents))
        if grade.size is None and len(kept := places[places >= 0]):
            weights[kept] = 1 / len(kept)
    return weights


def _name_of(grade: Grade) -> str:
    """An accuracy that its task gives in percent keeps lm-eval's name."""
    is_a_share = max(grade.value or 0, grade.chance or 0) <= 1
    return OUR_NAMES.get(grade.metric, grade.metric) if is_a_share else grade.metric


def _grades(view: View) -> list[Grade]:
    if view.manifest.corpus.grading:
        return view.measurement.grades
    return view.cache.get("grades", lambda: grades_from_tokens(view.measurement))


@dataclass(frozen=True)
class _Part:
    """One task's share of a score."""

    grade: Grade
    places: Array  # Of its examples in the view.
    kept: Array  # Which of them count.

    @property
    def documents(self) -> Array:
        return self.places[self.kept]

    @property
    def results(self) -> Array:
        return np.array(self.grade.results, float)[self.kept]

    @property
    def weight(self) -> float:
        return 1.0 if self.grade.size is None else self.grade.size * float(self.kept.mean())


def _score(view: View, parts: list[_Part]) -> TaskScore:
    """As in lm-eval, a group's score is a weighted mean of those of its tasks."""
    shares = np.array([part.weight for part in parts]) / sum(part.weight for part in parts)
    documents = np.concatenate([part.documents for part in parts])
    chances = np.array([part.grade.chance for part in parts], float)
    chance = None if np.isnan(chances).any() else float(shares @ chances)
    direction = parts[0].grade.higher_is_better
    if any(part.grade.aggregation != "mean" for part in parts):
        estimates = [_estimate(view, part) for part in parts]
        return TaskScore(_weighted_mean(estimates, shares), documents, chance, direction)
    results = np.concatenate([part.results for part in parts])
    weights = np.concatenate([np.full(p.kept.sum(), p.weight / p.kept.sum()) for p in parts])
    units = documents % view.units
    scale: Scale = "log-odds" if ((results >= 0) & (results <= 1)).all() else "linear"
    estimate = ratio(view.total(units, weights * results), view.total(units, weights), scale)
    is_plain_share = np.isin(results, [0, 1]).all() and np.allclose(weights, weights[0])
    return TaskScore(
        estimate, documents, chance, direction, results == 1 if is_plain_share else None
    )


def _estimate(view: View, part: _Part) -> Estimate:
    kind, units = part.grade.aggregation, part.documents % view.units
    if kind == "own":
        return _jackknifed(view, part)
    amounts, counts = part.results.T if part.results.ndim == 2 else (part.results, None)
    mean = ratio(view.total(units, amounts), view.total(units, counts))
    if kind == "mean":
        return mean
    if kind == "bits_per_byte":
        value, slope = -mean.value / math.log(2), -1 / math.log(2)
    else:
        value, slope = math.exp(-mean.value), -math.exp(-mean.value)
    return replace(mean, value=value, influence=slope * mean.influence, scale="log")


def _jackknifed(view: View, part: _Part) -> Estimate:
    """Each left-out part's error goes to the unit of its first example, so that models pair."""
    moves = np.array(part.grade.jackknife, float)
    value = np.nan if part.grade.value is None else part.grade.value
    if not len(moves) or not np.isfinite(moves).all():
        return Estimate(value, np.zeros(view.units), 0)
    errors = (moves.mean() - moves) * math.sqrt(1 - 1 / len(moves))
    return Estimate(
        value, view.total(part.documents[: len(moves)] % view.units, errors), len(moves)
    )


def _weighted_mean(estimates: list[Estimate], shares: Array) -> Estimate:
    documents = np.array([estimate.documents for estimate in estimates])
    return Estimate(
        value=float(shares @ [estimate.value for estimate in estimates]),
        influence=shares @ np.array([estimate.influence for estimate in estimates]),
        # A task of one example cannot show how much its examples scatter.
        documents=float(1 / (shares**2 / documents).sum()) if documents.min() > 1 else 0,
        scale="log" if all(estimate.scale == "log" for estimate in estimates) else "linear",
    )
