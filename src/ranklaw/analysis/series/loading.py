"""Reads series from a store or from a table."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from ranklaw.analysis.series.from_store import rates_of, store_series
from ranklaw.analysis.series.points import Point, Series
from ranklaw.analysis.series.repeats import with_only_seeds_repeated
from ranklaw.analysis.series.request import Request
from ranklaw.analysis.series.shapes import allows_joint_law, one_ladder
from ranklaw.analysis.views.source import Source
from ranklaw.errors import RanklawError, collected_notes, note

Shaping = Callable[[Series], Series]  # Says which law a series is for, and keeps the runs for it.


def load_series(
    source: Source, request: Request, for_its_law: Shaping | None = None
) -> list[Series]:
    """Each run gives its last checkpoint, or all of them where the joint law needs that."""
    all_series = _read(source, request)
    if not request.is_for_a_law or request.by_run:
        return all_series
    if for_its_law:
        all_series = list(map(for_its_law, all_series))
    elif not request.joint:
        all_series = list(map(one_ladder, all_series))
    if any(map(_needs_checkpoints, all_series)):
        with collected_notes():
            fuller = {s.key: s for s in _read(source, replace(request, checkpoints=True))}
        all_series = [_with_checkpoints(series, fuller.get(series.key)) for series in all_series]
    if fuller_ones := [series for series in all_series if series.has_more_checkpoints]:
        advice = " For all, add --checkpoints." if any(s.is_joint for s in fuller_ones) else ""
        note(f"Each run gives its last evaluated step.{advice}")
    if request.checkpoints and not request.repeats and any(map(_pools_steps, all_series)):
        raise RanklawError(
            "A law over size alone would take a run's checkpoints for seeds. Drop --checkpoints, "
            "or give training_tokens and --joint."
        )
    if not request.repeats and not source.is_store:  # A store's seeds have their own note.
        _note_seeds(all_series)
    return all_series


def with_leading_metric(source: Source, request: Request) -> Request:
    """Of a store of multiple choice, users want accuracy, unless they ask for something else."""
    if not (source.is_store and request.is_open and request.by in (None, "group")):
        return request
    with collected_notes():
        first, *others = [rates_of(view) if view.has("choice") else [] for view in source.views()]
    shared = [rate for rate in first if all(rate in other for other in others)]
    return replace(request, metric="accuracy" if "accuracy" in shared else next(iter(shared), None))


def gather(parts: Iterable[Series], request: Request) -> list[Series]:
    """Joins the parts of each series, in an order that does not depend on theirs."""
    whole: dict[tuple[object, ...], Series] = {}
    for part in parts:
        key = (*part.key, part.points[0].run if request.by_run else None)
        if key not in whole:
            whole[key] = replace(part, points=[], is_joint=request.joint)
        elif part.has_more_checkpoints and not whole[key].has_more_checkpoints:
            whole[key] = replace(whole[key], has_more_checkpoints=True)
        whole[key].points.extend(part.points)
    for series in whole.values():
        series.points.sort(key=_order)
    return list(whole.values())


def _read(source: Source, request: Request) -> list[Series]:
    if source.is_store:
        all_series = gather(store_series(source, request), request)
    else:
        # It needs pandas, which would slow every question to a store.
        from ranklaw.analysis.series.from_table import table_series

        all_series = gather(table_series(source, request), request)
    return (
        _named_by_run(all_series)
        if request.by_run
        else with_only_seeds_repeated(all_series, request.repeats)
    )


def _named_by_run(all_series: list[Series]) -> list[Series]:
    runs = Counter(family for family, _ in {(s.family, s.points[0].run) for s in all_series})
    return [replace(s, family=s.points[0].run) if runs[s.family] > 1 else s for s in all_series]


def _needs_checkpoints(series: Series) -> bool:
    return series.is_joint and series.has_more_checkpoints and not allows_joint_law(series)


def _pools_steps(series: Series) -> bool:
    steps = {(p.size, p.run, p.step) for p in series.points if p.training_tokens is None}
    return series.is_over_size and len(steps) > len({(size, run) for size, run, _ in steps})


def _with_checkpoints(series: Series, fuller: Series | None) -> Series:
    if fuller is None or not _needs_checkpoints(series):
        return series
    note(
        f"{series}: the runs' last steps are too few for the joint law, so all checkpoints count.",
        about=series,
    )
    return replace(fuller, is_joint=True)


def _note_seeds(all_series: list[Series]) -> None:
    for series in all_series:
        places = Counter((p.size, p.training_tokens, p.settings.get("seed")) for p in series.points)
        if max(places.values(), default=0) > 1:
            note(
                f"{series}: some runs share a size and token count, and no column explains "
                "how they differ, so they count as seeds. For a sweep, add --repeats best.",
                about=series,
            )


def _order(point: Point) -> tuple[float, float, float, str]:
    return point.size, point.training_tokens or 0, point.loss, point.model
