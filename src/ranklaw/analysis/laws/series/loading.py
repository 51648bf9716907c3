"""Reads series from a store or from a table."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

from ranklaw.analysis.laws.series.from_store import rates_of, store_series
from ranklaw.analysis.laws.series.from_table import holds_only_accuracies, table_series
from ranklaw.analysis.laws.series.points import Point, Series
from ranklaw.analysis.laws.series.request import Request
from ranklaw.analysis.views.source import Source
from ranklaw.errors import collected_notes, note


def load_series(source: Source, request: Request) -> list[Series]:
    read = store_series if source.is_store else table_series
    all_series = gather(read(source, request), request)
    if request.is_for_a_law:
        _note_pooled_tokens(all_series)
    if request.repeats == "best":
        return [replace(one, points=[runs[0] for runs in _repeats(one)]) for one in all_series]
    # A store's repeats have their own note.
    if request.is_for_a_law and not (request.repeats or source.is_store):
        _note_repeats(all_series)
    return all_series


def with_leading_metric(source: Source, request: Request) -> Request:
    """Of multiple choice, what users want forecast is accuracy, unless they ask for more."""
    is_open = not (request.metric or request.ks or request.ns or request.answers)
    if not is_open:
        return request
    with collected_notes():
        if not source.is_store:
            metric = "accuracy" if holds_only_accuracies(source, request) else None
        else:
            rates = [rates_of(view) if view.has("choice") else [] for view in source.views()]
            first, *others = rates
            shared = [rate for rate in first if all(rate in other for other in others)]
            metric = "accuracy" if "accuracy" in shared else next(iter(shared), None)
    return replace(request, metric=metric)


def gather(parts: Iterable[Series], request: Request) -> list[Series]:
    """Joins the parts of each series, in an order that does not depend on theirs."""
    whole: dict[tuple[object, ...], Series] = {}
    for part in parts:
        key = part.corpus, part.family, part.quantity
        if key not in whole:
            whole[key] = replace(part, points=[], is_joint=request.joint)
        whole[key].points.extend(part.points)
    for series in whole.values():
        series.points.sort(key=_order)
    return list(whole.values())


def _repeats(series: Series) -> list[list[Point]]:
    """The runs of each size and token count, the best first. They may be seeds, or a sweep."""
    places = groupby(series.points, lambda point: (point.size, point.training_tokens))
    return [list(runs) for _, runs in places]


def _note_repeats(all_series: list[Series]) -> None:
    for series in all_series:
        if (most := max(map(len, _repeats(series)))) > 1:
            note(
                f"{series}: up to {most} runs share a size and token count, and count alike, as "
                "seeds would. For a sweep, add --repeats best. If they are seeds, add --repeats "
                "mean.",
                about=series,
            )


def _note_pooled_tokens(all_series: list[Series]) -> None:
    for series in all_series:
        budgets = {point.training_tokens for point in series.points} - {None}
        is_over_size = not series.is_joint and series.axis in ("params", "total_params")
        if len(budgets) > 1 and is_over_size:
            note(
                f"{series}: the runs differ in training tokens, which a law over size alone "
                "cannot see. For the joint law, use --joint, --training-tokens or --compute.",
                about=series,
            )


def _order(point: Point) -> tuple[float, float, float, str]:
    return point.size, point.training_tokens or 0, point.loss, point.model
