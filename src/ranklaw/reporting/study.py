"""Every analysis that applies to a store or a table, gathered for the report."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ranklaw.analysis.laws.fitting.joint import FLOPS_PER_PARAMETER_AND_TOKEN, fit_joint
from ranklaw.analysis.laws.fitting.over_size import fit_series
from ranklaw.analysis.laws.fitting.sufficiency import joint_lack
from ranklaw.analysis.laws.fitting.sweep import sweep_series
from ranklaw.analysis.laws.fitting.tradeoff import tradeoff_series
from ranklaw.analysis.laws.forecasting.backtest import backtest_series
from ranklaw.analysis.laws.forecasting.forecast import Goal, forecast_series
from ranklaw.analysis.laws.forecasting.surface import surface_series
from ranklaw.analysis.laws.series.from_table import table_series
from ranklaw.analysis.laws.series.loading import gather, is_store, note_pooled_tokens
from ranklaw.analysis.laws.series.points import Series, by_ladder
from ranklaw.analysis.laws.series.request import Request
from ranklaw.analysis.results import NotApplicableError, Results, whole_numbers
from ranklaw.errors import collected_notes, merged, note
from ranklaw.files.tables import TableSource
from ranklaw.options import SWEEP_KS
from ranklaw.reporting.survey import Survey, survey

FORECAST_FACTOR = 10  # Each ladder is forecast at this multiple of its largest size or compute.
TABLES = (
    "entries", "metrics", "by_group", "by_position", "laws", "sweep", "tradeoffs", "emergence",
    "emergence_laws", "rank_fits", "shifted_fits", "surface", "forecasts", "backtests",
    "joint_laws", "joint_backtests", "budgets", "answers", "answer_laws", "answer_forecasts",
    "choices", "choice_forecasts", "coverage", "divergences", "drafts", "comparisons",
)  # fmt: skip


@dataclass(frozen=True)
class Study:
    ks: list[int]
    axis: str
    tables: dict[str, Results[Any]]  # One that the data does not allow is empty.
    series: list[Series]  # Over the axis alone.
    grids: list[Series]  # Over size and training tokens.
    survey: Survey
    notes: list[str]

    def __getitem__(self, table: str) -> Results[Any]:
        return self.tables[table]


def study(source: TableSource, k: int | Iterable[int], request: Request) -> Study:
    ks = whole_numbers(k, "k")
    with collected_notes() as notes:
        if is_store(source):
            request = replace(request, k=[*SWEEP_KS, *ks], answers=True)
            found = survey(source, ks, request)
        else:
            found = Survey(series=list(table_series(source, request)))
            in_table = {series.quantity.k for series in found.series} - {None}
            ks = ks if in_table & {*ks} or not in_table else sorted(filter(None, in_table))
        series, grids = _by_kind(gather(found.series, request), request)
        note_pooled_tokens(series)
        tables = dict.fromkeys(TABLES, Results[Any]())
        tables |= {name: Results(rows) for name, rows in found.rows.items()}
        tables["comparisons"] = Results(
            row for pair in found.comparisons for row in pair.differences
        )
        asked = [s for s in grids if s.quantity.k in (None, *ks) and s.quantity.metric != "answer"]
        tables |= _over_size(series, ks) | _over_size_and_tokens(asked)
    return Study(ks, request.axis, tables, series, asked, found, merged(notes))


def _by_kind(all_series: list[Series], request: Request) -> tuple[list[Series], list[Series]]:
    """Runs that allow the joint law get it, since a law over size alone would pool them."""
    series: list[Series] = []
    grids: list[Series] = []
    for ladder in by_ladder(all_series):
        first = ladder[0]
        has_tokens = all(point.training_tokens for s in ladder for point in s.points)
        if has_tokens and request.axis.endswith("params") and joint_lack(first) is None:
            grids += [replace(part, is_joint=True) for part in ladder]
            series += filter(None, map(_final_checkpoints, ladder))
        else:
            series += ladder
    return series, grids


def _final_checkpoints(series: Series) -> Series | None:
    """Where every size was trained equally long in the end, those ends are a ladder too."""
    most = max(point.training_tokens or 0 for point in series.points)
    ends = replace(series, points=[p for p in series.points if p.training_tokens == most])
    return ends if ends.distinct_sizes == series.distinct_sizes else None


def _over_size(all_series: list[Series], ks: list[int]) -> dict[str, Results[Any]]:
    over_k = [series for series in all_series if series.quantity.k in SWEEP_KS]
    all_series = [series for series in all_series if series.distinct_sizes > 1]

    def of(*metrics: str) -> list[Series]:
        return [series for series in all_series if series.quantity.metric in metrics]

    def asked(series: list[Series]) -> list[Series]:
        return [part for part in series if part.quantity.k in (None, *ks)]

    tokens, tasks = of("rbp", "cross_entropy", "bits_per_byte"), asked(of("answer"))
    return {
        "laws": _attempt(lambda: fit_series(asked(tokens)), quietly=not tokens),
        "tradeoffs": _attempt(lambda: tradeoff_series(over_k), quietly=True),
        "sweep": _attempt(lambda: sweep_series(tokens), quietly=True),
        "surface": _attempt(lambda: surface_series(tokens), quietly=True),
        "forecasts": _forecasts(asked(tokens)),
        "backtests": _attempt(lambda: backtest_series(asked(tokens), "calibrated"), quietly=True),
        "answer_laws": _attempt(lambda: fit_series(tasks), quietly=True),
        "answer_forecasts": _forecasts(tasks),
        "choice_forecasts": _forecasts(of("accuracy")),
    }


def _over_size_and_tokens(grids: list[Series]) -> dict[str, Results[Any]]:
    return {
        "joint_laws": _attempt(lambda: fit_joint(grids), quietly=True),
        "joint_backtests": _attempt(lambda: backtest_series(grids, "calibrated"), quietly=True),
        "budgets": _forecasts(grids),
    }


def _forecasts(all_series: list[Series]) -> Results[Any]:
    rows: list[Any] = []
    for ladder in by_ladder(all_series):
        points = ladder[0].points
        goal = Goal(FORECAST_FACTOR * points[-1].size)
        if ladder[0].is_joint:
            most = max(point.size * (point.training_tokens or 0) for point in points)
            goal = Goal(compute=FORECAST_FACTOR * FLOPS_PER_PARAMETER_AND_TOKEN * most)
        rows += _attempt(partial(forecast_series, ladder, goal, ladder), quietly=True)
    return Results(rows)


def _attempt(analyse: Callable[[], Results[Any]], quietly: bool = False) -> Results[Any]:
    """`quietly` is for sections that nobody would miss, and drops the reason for their absence."""
    with collected_notes() as notes:
        try:
            results = analyse()
        except NotApplicableError as error:
            results = Results()
            notes.append(str(error))
    if results or not quietly:
        for message in notes:
            note(message)
    return results
