"""Reads series from a store or from a table."""

from collections.abc import Iterable
from dataclasses import replace

from ranklaw.analysis.laws.series.from_store import store_series
from ranklaw.analysis.laws.series.from_table import table_series
from ranklaw.analysis.laws.series.points import Point, Series
from ranklaw.analysis.laws.series.request import Request
from ranklaw.errors import note
from ranklaw.files.tables import TableSource
from ranklaw.store.listing import is_store


def load_series(source: TableSource, request: Request) -> list[Series]:
    parts = store_series(source, request) if is_store(source) else table_series(source, request)
    all_series = gather(parts, request)
    note_pooled_tokens(all_series)
    return all_series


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


def note_pooled_tokens(all_series: list[Series]) -> None:
    for series in all_series:
        budgets = {point.training_tokens for point in series.points} - {None}
        if len(budgets) > 1 and not series.is_joint and series.axis in ("params", "total_params"):
            note(
                f"{series}: the runs differ in training tokens, which a law over size alone "
                "cannot see. For the joint law, use --joint, --training-tokens or --compute.",
                about=series,
            )


def _order(point: Point) -> tuple[float, float, float, str]:
    return point.size, point.training_tokens or 0, point.loss, point.model
