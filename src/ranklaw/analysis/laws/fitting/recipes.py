"""Two recipes, compared at each size that both have. Runs of one size are seeds."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ranklaw.analysis.laws.series.from_store import rates_of
from ranklaw.analysis.laws.series.loading import load_series
from ranklaw.analysis.laws.series.places import ALIKE
from ranklaw.analysis.laws.series.points import UNSIZED, Point, Series
from ranklaw.analysis.laws.series.request import Request
from ranklaw.analysis.laws.series.shapes import levels
from ranklaw.analysis.measures.compare import Difference, difference
from ranklaw.analysis.stats.resampling import DRAWS, Z95, Array
from ranklaw.analysis.stats.seeds import TwoGroups
from ranklaw.analysis.views.source import Source
from ranklaw.errors import NotApplicableError, RanklawError, collected_notes, listing, merged, note
from ranklaw.options.defaults import Measure
from ranklaw.results import Results
from ranklaw.store.listing import holds_measurements
from ranklaw.traits import Quantity

_METRICS: tuple[Measure, ...] = (
    "accuracy",
    "accuracy_norm",
    "rbp",
    "cross_entropy",
    "bits_per_byte",
)


def are_families(source: Source, a: str, b: str) -> bool:
    """A name that a model and a family share means the model."""
    if not source.is_store:
        return not all(holds_measurements(Path(name)) for name in (a, b))
    if not holds_measurements(Path(source.location)):
        return False
    with collected_notes():
        views = source.meeting(()).views()
    families, models = {view.family for view in views}, {view.names["model"] for view in views}
    return {a, b} <= families and not {a, b} <= models


def compare_recipes(source: Source, a: str, b: str, request: Request) -> Results[Difference]:
    request = replace(request, across_families=True, families=(a, b), is_for_a_law=False)
    found: dict[tuple[str, Quantity], dict[str, Series]] = {}
    reasons = {}
    with collected_notes() as notes:
        for metric in dict.fromkeys([*_task_rates(source), *_METRICS]):
            try:
                for series in load_series(source, replace(request, metric=metric)):
                    found.setdefault((series.corpus, series.quantity), {})[series.family] = series
            except NotApplicableError as error:
                reasons[metric] = error
        families = sorted({family for sides in found.values() for family in sides})
        rows = [
            row
            for sides in found.values()
            if a in sides and b in sides
            for row in _differences(sides[a], sides[b])
        ]
    for message in merged(notes):
        note(message)
    if not found:
        raise reasons["cross_entropy"]
    if unknown := sorted({a, b} - set(families)):
        raise RanklawError(
            f"{unknown[0]} is none of the families here, which are {listing(families)}. Name two "
            "of those, or say which column has them with --column family=HEADER."
        )
    if not rows:
        raise NotApplicableError(
            f"{a} and {b} have no run of the same size and training tokens on one corpus. "
            f"To compare their laws, use `ranklaw forecast --size SIZE --versus {a}`."
        )
    return Results(
        sorted(rows, key=lambda row: (row.corpus, row.params or 0, row.training_tokens or 0))
    )


def _task_rates(source: Source) -> list[str]:
    views = source.views() if source.is_store else []
    return [rate for view in views for rate in rates_of(view)]


def _differences(a: Series, b: Series) -> Iterator[Difference]:
    if a.tokenizer != b.tokenizer and not a.quantity.traits.spans_tokenizers:
        note(f"{a.family} and {b.family} differ in tokenizer, so no figure per token is compared.")
        return
    points = [*a.points, *b.points]
    places = _places(points)
    alike: dict[int, list[list[Point]]] = {}
    for index, (place, point) in enumerate(zip(places, points, strict=True)):
        alike.setdefault(place, [[], []])[index >= len(a.points)].append(point)
    for runs in filter(all, alike.values()):
        yield _difference(a, b, runs)


def _places(points: list[Point]) -> list[int]:
    """Numbers the points by size and length. Two checkpoints of one run never share a number."""
    sizes = levels(np.log([point.size for point in points]), ALIKE)
    places, leaders = [0] * len(points), dict[object, tuple[int, float, dict[str, object]]]()
    for index in sorted(range(len(points)), key=lambda n: points[n].training_tokens or 0):
        point, tokens = points[index], points[index].training_tokens or 0
        key = sizes[index], None if tokens else point.step
        place, least, steps = leaders.get(key, (index, tokens, {}))
        if tokens > least * (1 + ALIKE) or steps.get(point.run, point.step) != point.step:
            place, least, steps = index, tokens, {}
        steps[point.run] = point.step
        leaders[key], places[index] = (place, least, steps), place
    return places


def _difference(a: Series, b: Series, runs: list[list[Point]]) -> Difference:
    (values_a, moves_a), (values_b, moves_b) = _values(a, runs[0]), _values(b, runs[1])
    groups = TwoGroups(values_a, values_b, float(np.std(moves_b - moves_a)))
    margin, first = groups.margin(), runs[0][0]
    interval = (
        (None, None) if margin is None else (groups.difference - margin, groups.difference + margin)
    )
    if margin is not None and min(map(len, runs)) == 1:
        note("Where a family has one run, its seeds are taken to scatter as the other's do.")
    if len({point.size for side in runs for point in side}) > 1:
        note(f"Sizes within {ALIKE:.0%} of each other count as one.")
    row = difference(
        a.quantity.metric,
        a.quantity.k,
        float(values_a.mean()),
        float(values_b.mean()),
        interval,
        corpus=a.corpus,
        model_a=a.family,
        model_b=b.family,
        top1_agreement=None,
        text_needed=None,
        params=None if first.size == UNSIZED else round(first.size),
        axis=None if first.size == UNSIZED else a.axis,
        training_tokens=first.training_tokens,
        runs_a=len(values_a),
        runs_b=len(values_b),
    )
    if row.verdict != "too close to tell":
        return row
    # Where the text alone hides the difference, no number of seeds would show it.
    share_of_text = Z95 * groups.text_error / (abs(groups.difference) or math.nan)
    return replace(
        row,
        runs_needed=groups.runs_needed(),
        text_needed=share_of_text**2 if share_of_text > 1 else None,
    )


def _values(series: Series, runs: list[Point]) -> tuple[Array, Array]:
    """Each run's value, and how resampling the documents moves their mean."""
    values, moves = [], []
    for point in runs:
        if point.rate is not None:
            values.append(point.rate)
            moves.append(np.zeros(DRAWS) if point.rate_noise is None else point.rate_noise)
        else:
            noise = np.zeros(DRAWS) if point.noise is None else point.noise
            values.append(float(series.value_of(np.array(point.loss))))
            moves.append(series.value_of(point.loss * np.exp(noise)))
    return np.array(values), np.mean(moves, axis=0)
