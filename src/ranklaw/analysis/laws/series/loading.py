"""Reads series from a store or from a table."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

from ranklaw.analysis.laws.series.from_store import rates_of, store_series
from ranklaw.analysis.laws.series.from_table import holds_only_accuracies, table_series
from ranklaw.analysis.laws.series.points import Point, Series
from ranklaw.analysis.laws.series.request import Request
from ranklaw.analysis.views.view import open_views
from ranklaw.errors import collected_notes, note
from ranklaw.options.defaults import Repeats
from ranklaw.store.listing import is_store
from ranklaw.tables.table import TableSource


def load_series(source: TableSource, request: Request) -> list[Series]:
    parts = store_series(source, request) if is_store(source) else table_series(source, request)
    all_series = gather(parts, request)
    repeats = request.repeats or (None if request.is_for_a_law else "mean")
    if request.is_for_a_law:
        note_pooled_tokens(all_series)
    return [settled(series, repeats) for series in all_series]


def with_leading_metric(source: TableSource, request: Request) -> Request:
    """Of multiple choice, what users want forecast is accuracy, unless they ask for more."""
    is_open = not (request.metric or request.ks or request.ns or request.answers)
    if not is_open:
        return request
    with collected_notes():
        if not is_store(source):
            metric = "accuracy" if holds_only_accuracies(source, request) else None
        else:
            first, *others = (rates_of(v) if v.has("choice") else [] for v in open_views(source))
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


def settled(series: Series, repeats: Repeats | None) -> Series:
    """Runs of one size and token count may be seeds, or a sweep of which only the best counts."""
    cells = [list(run) for _, run in groupby(series.points, lambda p: (p.size, p.training_tokens))]
    if repeats == "best":
        return replace(series, points=[cell[0] for cell in cells])
    # A store's repeats have their own note.
    if repeats is None and series.tokenizer is None and (most := max(map(len, cells))) > 1:
        note(
            f"{series}: up to {most} runs share a size and token count, and count alike, as seeds "
            "would. For a sweep, add --repeats best. If they are seeds, add --repeats mean.",
            about=series,
        )
    return series


def note_pooled_tokens(all_series: list[Series]) -> None:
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
