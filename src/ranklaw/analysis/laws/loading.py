"""Reads series from a store or from a table."""

from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path

from ranklaw.analysis.laws.from_store import store_series
from ranklaw.analysis.laws.from_table import table_series
from ranklaw.analysis.laws.request import Request
from ranklaw.analysis.laws.series import Point, Series
from ranklaw.analysis.views.ladders import as_ladders
from ranklaw.analysis.views.view import open_views
from ranklaw.errors import RanklawError, note
from ranklaw.files.tables import TableSource


def load_series(source: TableSource, request: Request) -> list[Series]:
    if is_store(source):
        ladders = as_ladders(open_views(Path(source)), request.across_families)  # type: ignore[arg-type]
        return gather(store_series(ladders, request), request)
    if request.ns or request.answers or request.axis_table is not None:
        raise RanklawError("-n, --answers and --axis-table need a store, not a table. Drop them.")
    return gather(table_series(source, request), request)


def is_store(source: TableSource) -> bool:
    if not isinstance(source, str | PathLike):
        return False
    if not Path(source).exists():
        raise RanklawError(f"{source} does not exist. Give a store folder or a table of results.")
    return Path(source).is_dir()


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
        budgets = {point.training_tokens for point in series.points} - {None}
        if len(budgets) > 1 and not request.joint and request.axis in ("params", "total_params"):
            note(
                f"{series}: the runs differ in training tokens, which a law over size alone "
                "cannot see. For the joint law, use --joint, --training-tokens or --compute."
            )
    return list(whole.values())


def _order(point: Point) -> tuple[float, float, float, str]:
    return point.size, point.training_tokens or 0, point.loss, point.model
