"""Two recipes, compared at each size that both have. Runs of one size are seeds."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ranklaw.analysis.series.from_store import rates_of
from ranklaw.analysis.series.loading import load_series
from ranklaw.analysis.series.places import ALIKE
from ranklaw.analysis.series.points import UNSIZED, Point, Series
from ranklaw.analysis.series.request import Request
from ranklaw.analysis.series.shapes import levels
from ranklaw.analysis.stats.resampling import DRAWS, Z95, Array
from ranklaw.analysis.stats.seeds import TwoGroups
from ranklaw.analysis.stats.verdicts import Gap
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.suites import suite_weights
from ranklaw.errors import NotApplicableError, RanklawError, collected_notes, listing, merged, note
from ranklaw.grouping import grouped, grouped_by
from ranklaw.questions.compare.difference import Difference, difference
from ranklaw.results import Results
from ranklaw.store.listing import holds_measurements
from ranklaw.traits import ACCURACIES, name_of_all

_METRICS = (*ACCURACIES, "rbp", "cross_entropy", "bits_per_byte")
_FEWEST_PLACES = 3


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


@dataclass(frozen=True, eq=False)
class _Cell:
    """Both recipes' runs of one size and length, on one corpus."""

    series: Series
    runs: list[list[Point]]
    values: list[Array]
    text_error: float  # What the choice of documents adds to the difference.


def compare_recipes(
    source: Source, a: str, b: str, request: Request, chosen: list[str]
) -> Results[Difference]:
    """On the `chosen` corpora, or else on all."""
    pairs = _pairs(source, a, b, request, chosen)
    places = _places([point for sides in pairs for series in sides for point in series.points])
    cells: dict[object, dict[int, list[_Cell]]] = defaultdict(lambda: defaultdict(list))
    for sides in pairs:
        for place, cell in _cells(sides, places):
            cells[sides[0].quantity][place].append(cell)
    if not cells:
        raise NotApplicableError(
            f"{a} and {b} have no run of the same size and training tokens on one corpus. "
            f"To compare their laws, use `ranklaw forecast --size SIZE --versus {a}`."
        )
    names = {"model_a": a, "model_b": b}
    single = [cell for own in cells.values() for alike in own.values() for cell in alike]
    row_of = {cell: _difference(cell, names) for cell in single}
    rows = list(row_of.values())
    if request.by is not None:  # Parts are not pooled over corpora.
        return Results(sorted(rows, key=_order))
    corpora, overall = {row.corpus for row in rows}, []
    for own in cells.values():
        pooled = [(_pooled(alike), len(alike)) for alike in own.values() if len(alike) > 1]
        if not pooled:
            continue
        keys = names | {"corpus": name_of_all(corpora)}
        at_places = [_difference(cell, keys | {"corpora": count}) for cell, count in pooled]
        overall += [*_over_places(at_places, [cell for cell, _ in pooled]), *at_places]
        for alike in grouped_by(chain.from_iterable(own.values()), "series.corpus").values():
            rows += _over_places([row_of[cell] for cell in alike], alike)
    return Results([*sorted(overall, key=_order), *sorted(rows, key=_order)])


def _order(row: Difference) -> tuple[str, float, float]:
    return row.corpus, row.params or 0, row.training_tokens or 0


def _pairs(
    source: Source, a: str, b: str, request: Request, chosen: list[str]
) -> list[list[Series]]:
    request = replace(request, across_families=True, families=(a, b), is_for_a_law=False)
    views = source.views() if source.is_store else []
    found: dict[object, dict[str, Series]] = defaultdict(dict)
    reasons = {}
    with collected_notes() as notes:
        for metric in dict.fromkeys([*(r for view in views for r in rates_of(view)), *_METRICS]):
            try:
                for series in load_series(source, replace(request, metric=metric)):
                    found[series.text, series.quantity][series.family] = series
            except NotApplicableError as error:
                reasons[metric] = error
    for message in merged(notes):
        note(message)
    if not found:
        raise reasons["cross_entropy"]
    families = sorted({family for sides in found.values() for family in sides})
    if unknown := sorted({a, b} - set(families)):
        where = "that meet --where" if source.reading.conditions else "here"
        raise RanklawError(
            f"{unknown[0]} is none of the families {where}, which are {listing(families)}. Name "
            "two of those, or say which column has them with --column family=HEADER."
        )
    corpora = sorted({series.corpus for sides in found.values() for series in sides.values()})
    if absent := [name for name in chosen if name not in corpora]:
        raise RanklawError(f"The two have no corpus {absent[0]}. Choose from {listing(corpora)}.")
    found = {
        key: own
        for key, own in found.items()
        if next(iter(own.values())).corpus in (chosen or corpora)
    }
    pairs = [[sides[a], sides[b]] for sides in found.values() if a in sides and b in sides]
    texts = [{own[name].text for own in found.values() if name in own} for name in (a, b)]
    for text in sorted(texts[0] ^ texts[1]):
        note(
            f"Only one of the two has results on {text}, so it is left out.", text, is_omission=True
        )
    comparable = [
        [ours, theirs]
        for ours, theirs in pairs
        if ours.tokenizer == theirs.tokenizer or ours.quantity.traits.spans_tokenizers
    ]
    if len(comparable) < len(pairs):
        note(f"{a} and {b} differ in tokenizer, so no figure per token is compared.")
    return comparable


_Spot = tuple[float, float | None, float | None]  # Size, tokens and step.


def _spot(point: Point) -> _Spot:
    return point.size, point.training_tokens, point.step


def _places(points: list[Point]) -> dict[_Spot, int]:
    """Numbers the sizes and lengths. Two checkpoints of one run never share a number."""
    runs_at = defaultdict(set)
    for point in points:
        runs_at[_spot(point)].add(point.run)
    spots = sorted(runs_at, key=lambda spot: spot[1] or 0)
    sizes = levels(np.log([size for size, _, _ in spots]), ALIKE)
    places, latest = {}, dict[object, tuple[int, float, dict[str, object]]]()
    for index, (spot, size) in enumerate(zip(spots, sizes, strict=True)):
        tokens, step = spot[1] or 0, spot[2]
        key = size, None if tokens else step
        place, least, steps = latest.get(key, (index, tokens, {}))
        if tokens > least * (1 + ALIKE) or any(
            steps.get(run, step) != step for run in runs_at[spot]
        ):
            place, least, steps = index, tokens, {}
        steps |= dict.fromkeys(runs_at[spot], step)
        latest[key], places[spot] = (place, least, steps), place
    return places


def _cells(sides: list[Series], places: dict[_Spot, int]) -> Iterator[tuple[int, _Cell]]:
    ours, theirs = (grouped(side.points, lambda point: places[_spot(point)]) for side in sides)
    for place in (place for place in ours if place in theirs):
        runs = [ours[place], theirs[place]]
        (values_a, moves_a), (values_b, moves_b) = map(_values, sides, runs)
        text_error = float(np.std(moves_b - moves_a))
        yield place, _Cell(sides[0], runs, [values_a, values_b], text_error)


def _values(series: Series, runs: list[Point]) -> tuple[Array, Array]:
    """Each run's value, and how resampling the documents moves their mean."""
    values, moves = [], np.zeros(DRAWS)
    for point in runs:
        if point.rate is not None:
            values.append(point.rate)
            moves += 0 if point.rate_noise is None else point.rate_noise
        else:
            values.append(float(series.value_of(np.array(point.loss))))
            moves += 0 if point.noise is None else series.value_of(point.loss * np.exp(point.noise))
    return np.array(values), moves / len(runs)


def _pooled(cells: list[_Cell]) -> _Cell:
    """Each run's mean over the corpora, which keeps the luck that it has on all of them."""
    weight_of = suite_weights(
        [c.series.corpus for c in cells], cells[0].series.quantity.traits.is_task
    )
    cells = [cell for cell in cells if cell.series.corpus in weight_of]
    weights = np.array([weight_of[cell.series.corpus] for cell in cells])
    values = [weights @ _by_run(cells, side) for side in (0, 1)]
    text_error = float(np.linalg.norm(weights * [cell.text_error for cell in cells]))
    return replace(cells[0], values=values, text_error=text_error)


def _by_run(cells: list[_Cell], side: int) -> Array:
    """[corpora, runs]. Runs that cannot be matched are taken to be as lucky on every corpus."""
    names = [[point.run for point in cell.runs[side]] for cell in cells]
    rows = [cell.values[side] for cell in cells]
    if all(sorted(own) == sorted(set(names[0])) for own in names):
        return np.array([row[np.argsort(own)] for row, own in zip(rows, names, strict=True)])
    shares = np.linspace(0, 1, min(map(len, rows)))
    quantiles = np.array([np.quantile(row, shares) for row in rows])
    means = np.array([row.mean() for row in rows])
    return quantiles - quantiles.mean(axis=1, keepdims=True) + means[:, None]


def _over_places(rows: list[Difference], cells: list[_Cell]) -> Iterator[Difference]:
    """With one seed a side, the runs of other sizes and lengths show how much runs scatter."""
    runs = [point.run for cell in cells for point in cell.runs[0]]
    if len(rows) < _FEWEST_PLACES or any(row.verdict for row in rows) or len(set(runs)) < len(runs):
        return
    a, b = np.transpose([(row.a, row.b) for row in rows])
    text_error = np.mean([cell.text_error for cell in cells])
    error = math.hypot(np.std(b - a, ddof=1) / math.sqrt(len(rows)), text_error)
    gap = Gap(float(np.mean(b - a)), error, len(rows) - 1)
    keys = {
        key: getattr(rows[0], key)
        for key in ("corpus", "corpora", "model_a", "model_b", "metric", "k")
    }
    keys |= {"runs_a": len(rows), "runs_b": len(rows), "text_needed": None}
    yield difference(
        float(a.mean()), float(b.mean()), gap, cells[0].series.quantity.is_rate, **keys
    )


def _difference(cell: _Cell, names: dict[str, Any]) -> Difference:
    series, first, (values_a, values_b) = cell.series, cell.runs[0][0], cell.values
    groups = TwoGroups(values_a, values_b, cell.text_error)
    if groups.margin() is not None and min(map(len, cell.values)) == 1:
        note("Where a family has one run, its seeds are taken to scatter as the other's do.")
    if len({point.size for side in cell.runs for point in side}) > 1:
        note(f"Sizes within {ALIKE:.0%} of each other count as one.")
    keys = {
        "corpus": series.corpus,
        **series.part,
        "metric": series.quantity.metric,
        "k": series.quantity.k,
        "text_needed": None,
        "params": None if first.size == UNSIZED else round(first.size),
        "axis": None if first.size == UNSIZED else series.axis,
        "training_tokens": first.training_tokens,
        "tokens": None if "corpora" in names else first.tokens,
        "runs_a": len(values_a),
        "runs_b": len(values_b),
    }
    a, b = float(values_a.mean()), float(values_b.mean())
    row = difference(a, b, groups.gap(), series.quantity.is_rate, **keys | names)
    if row.verdict != "too close to tell":
        return row
    # Where the text alone hides the difference, no number of seeds would show it.
    share_of_text = Z95 * groups.text_error / (abs(groups.difference) or math.nan)
    text_needed = share_of_text**2 if share_of_text > 1 else None
    return replace(row, runs_needed=groups.runs_needed(), text_needed=text_needed)
