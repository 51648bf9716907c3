"""The points of series, from a table of results. Every row is used, or named in a note."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ranklaw.analysis.series.points import UNSIZED, Point, Series
from ranklaw.analysis.series.request import Request
from ranklaw.analysis.stats.annealing import Schedule
from ranklaw.analysis.views.source import Source
from ranklaw.errors import NotApplicableError, NothingSelectedError, RanklawError, listing, note
from ranklaw.options.defaults import Measure
from ranklaw.options.flags import check_choice
from ranklaw.tables import facts
from ranklaw.tables.roles import LOGGED_RATE, PLACE, RESULTS, RUN, RUN_NAME
from ranklaw.tables.runs import Runs, runs_of
from ranklaw.tables.table import Table
from ranklaw.traits import ACCURACIES, PROGRESS_AXES, SWEPT, Quantity

_PER_TOKEN = ["rbp", "neg_log_rbp", "cross_entropy"]
_LOSSES = [*_PER_TOKEN, "bits_per_byte"]
_GREATEST_LOSS = 1e6
_PRECISIONS = {
    spelling: names[0]
    for names in [("bfloat16", "bf16"), ("float16", "fp16", "half"), ("float32", "fp32")]
    for spelling in names
}

_Row = dict[str, Any]  # None for an empty cell.


def table_series(source: Source, request: Request) -> Iterator[Series]:
    if request.ns or request.answers or request.by:
        raise RanklawError("-n, --answers and --by need a store, not a table. Drop them.")
    check_choice("metric", request.metric, Measure)
    table = source.table([request.axis, *RESULTS])
    choices = _measures_by_preference(table, request)
    measures = [measure for choice in choices for measure in choice]
    if max(request.ks, default=1) > 1 and table.all_headers and not table.has_rbp:
        raise RanklawError(
            f"{table.name} has no RBP, and nothing else has a k. Drop -k, or name its column with "
            "--column rbp=HEADER."
        )
    table.require(*measures)
    for role in filter(table.has, [*SWEPT, "active_params", "compute"]):
        if table.rows[role].nunique() > 1:  # A cell that is no number must not switch the role off.
            table = table.with_rows(table.rows.assign(**{role: table.numbers(role)}))
    wants_all = request.checkpoints or request.by_run or table.column(request.axis) in PROGRESS_AXES
    is_filtered = any(
        table.column(key) in (*PROGRESS_AXES, "status") for key in source.filtered_keys
    )
    runs = runs_of(table, measures, not (wants_all or is_filtered), request.by_run)
    if request.checkpoints and "step" not in runs.results.rows:
        raise RanklawError(f"{table.name} has no steps, and so no checkpoints. Drop --checkpoints.")
    keeps_all = wants_all or (request.joint and not runs.is_named)
    table = runs.results if keeps_all else runs.last_steps()
    has_more = len(table.rows) < len(runs.results.rows)
    table = facts.with_first_measures(table, choices)
    for series in _series(table, runs, measures, request, keeps_all):
        yield replace(series, has_more_checkpoints=True) if has_more else series


def _measures_by_preference(table: Table, request: Request) -> list[list[str]]:
    """Each ladder is read in the first of these that it has."""
    if request.metric:
        return [_PER_TOKEN[:2] if request.metric == "rbp" else [request.metric]]
    losses = [_PER_TOKEN, ["bits_per_byte"]]
    if request.across_families and table.has("bits_per_byte") and not facts.is_evaluated(table):
        if any(map(table.has, _PER_TOKEN)):
            note(f"{table.name}: bits per byte are compared, since they hold across tokenizers.")
        losses.reverse()
    accuracies = [[accuracy] for accuracy in ACCURACIES] if request.is_open else []
    return accuracies + losses if facts.is_evaluated(table) else losses + accuracies


def _series(
    table: Table, runs: Runs, measures: list[str], request: Request, keeps_all: bool
) -> Iterator[Series]:
    if not request.is_for_a_law and not any(table.texts(request.axis)):
        table = table.with_rows(table.rows.assign(**{request.axis: UNSIZED}))
    axis = facts.axis_of(table, request.axis) if request.is_for_a_law else _any_axis(table, request)
    table = facts.with_tokens_from_compute(table)
    axes = [axis, "training_tokens"] if request.joint else [axis]
    for name in axes:
        table.require(name)
    costing_axis = facts.costing_axis(table)
    schedules = _schedules(runs, table.column(axis)) if request.by_run else {}
    skipped, repeats, ks = [], _Repeats(), set()
    for row in _rows(table, [*axes, *measures], costing_axis, request):
        losses = _losses(row)
        if not (losses and all(row[name] for name in axes)):
            # In a log, a row with other results is about something else.
            is_about_other_things = table.is_logged or not request.is_for_a_law
            if losses or not (is_about_other_things and row["has_other_results"]):
                skipped.append(row["place"].removeprefix(f"{table.name}, "))
            continue
        ks.add(row["k"])
        for quantity, loss in losses.items():
            point = Point(
                row["model"] or f"{row[axis]:g}",
                row[axis],
                loss,
                training_tokens=row["training_tokens"],
                step=row["step"] if keeps_all else None,
                run=row["run"],
                params=row["params"],
                active_params=row.get(costing_axis or ""),
                compute=row["compute"],
                settings=row["settings"],
                schedule=schedules.get(row["run_number"]),
            )
            if quantity.traits.has_chance:
                point = replace(point, rate=row[quantity.metric], examples=row["examples"])
            is_wanted = not request.ks or request.further_ks or quantity.k in (None, *request.ks)
            result = (
                row["corpus"],
                row["family"],
                quantity,
                point.model,
                point.size,
                point.training_tokens,
                loss,
            )
            if is_wanted and repeats.is_new(result, row["k"]):
                chance = row["chance"] if quantity.traits.has_chance else 0
                yield Series(
                    row["corpus"],
                    row["family"],
                    axis,
                    quantity,
                    [point],
                    chance=chance or 0,
                    is_chance_known=chance is not None,
                    costing_axis=costing_axis,
                )
    lack = " or ".join(["a result", *axes])
    if skipped and not ks:
        raise NothingSelectedError(f"Every row of {table.name} lacks {lack}. Fill those in.")
    if skipped:
        note(f"{table.name}: skipped {listing(skipped)}, for want of {lack}.")
    _check_ks(table, list(request.ks), sorted(int(k) for k in ks if k))


def _any_axis(table: Table, request: Request) -> str:
    is_unsized = (table.numbers(request.axis) == UNSIZED).all()
    return request.axis if is_unsized else facts.axis_of(table, request.axis)


def _rows(table: Table, needed: list[str], costing: str | None, request: Request) -> Iterator[_Row]:
    numbers = {name: table.numbers(name) for name in [*needed, "training_tokens", "k"]}
    for name in {"step", "params", "compute", costing or "params"} - numbers.keys():
        numbers[name] = (
            table.numbers(name) if table.is_numeric(name) else np.full(len(table.rows), np.nan)
        )
    if any(np.isfinite(numbers[name]).any() for name in ACCURACIES if name in numbers):
        numbers |= {name: facts.of_each_corpus(table, name) for name in ("chance", "examples")}
        if request.is_for_a_law:
            facts.note_chances(table, numbers["chance"])
    if table.has_rbp and not table.has("k") and len(request.ks) == 1:
        numbers["k"] = np.full(len(table.rows), request.ks[0])
    columns: dict[str, list[Any]] = {
        name: np.where(np.isfinite(values), values, None).tolist()  # type: ignore[call-overload]
        for name, values in numbers.items()
        if name not in RESULTS or table.has(name)
    }
    others = table.rows.filter([name for name in RESULTS if name not in needed])
    columns |= {
        "place": table.texts(PLACE),
        "corpus": facts.corpora(table),
        "family": table.texts("family"),
        "model": table.texts("model"),
        "run": _run_names(table),
        "run_number": table.rows[RUN].tolist(),
        "settings": _settings(table, needed),
        "has_other_results": others.notna().any(axis=1).tolist(),
    }
    return (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))


def _run_names(table: Table) -> list[str]:
    """Runs that share a name, or have none, are numbered."""
    names, runs = table.rows[RUN_NAME].astype(str), table.rows[RUN]
    numbers = runs.groupby(names).rank(method="dense").astype(int)
    is_shared = numbers.groupby(names).transform("max") > 1
    return names.where(~is_shared, names.replace("", "run") + " " + numbers.astype(str)).tolist()


def _settings(table: Table, needed: list[str]) -> list[dict[str, str | float]]:
    columns = table.rows.filter([*SWEPT, "seed", *table.settings])
    columns = columns.drop(columns=list(map(table.column, needed)), errors="ignore")
    if _names_recipes(table):
        columns = columns.assign(model=table.rows[RUN_NAME].astype(str))
    is_a_remark = columns.count() < 2  # On a single row.
    columns = columns.loc[:, (columns.nunique(dropna=False) > 1) & ~is_a_remark]
    settings: list[dict[str, str | float]] = [{} for _ in range(len(columns))]
    for name, cells in columns.items():
        for row, cell, is_given in zip(settings, cells.tolist(), cells.notna(), strict=True):
            if is_given:
                row[str(name)] = _PRECISIONS.get(str(cell).lower().removeprefix("torch."), cell)
    return settings


def _names_recipes(table: Table) -> bool:
    """Whether the names are such as gpt and mamba, each at several sizes, and not of runs."""
    if table.headers.get("model", "model").lower() != "model" or not table.has("params"):
        return False
    sizes = table.rows.groupby(RUN_NAME, observed=True)["params"].nunique()
    stems = {re.sub(r"\d+", "", name) for name in sizes.index}
    return bool((sizes > 1).mean() >= 0.5) and len(stems) > 1


def _schedules(runs: Runs, axis: str) -> dict[Hashable, Schedule]:
    """Each run's learning rates so far, and any that its rows plan."""
    column = LOGGED_RATE if runs.results.is_numeric(LOGGED_RATE) else "learning_rate"
    if not (runs.results.is_numeric(axis) and runs.results.is_numeric(column)) or runs.log.empty:
        return {}
    log, schedules = runs.log[np.isfinite(runs.log[[axis, column]]).all(axis=1)], {}
    evaluated = dict(iter(runs.results.rows.groupby(RUN)[axis]))
    for run, own in log.groupby([RUN, axis])[column].last().groupby(RUN):
        places = own.index.get_level_values(axis).to_numpy()
        measured = np.unique([0, *evaluated[run]])
        # Rates are logged more often than results, so a few beyond the last result are no plan.
        is_planned = places[-1] - measured[-1] > np.diff(measured).max(initial=0)
        if own.max() > 0:
            schedules[run] = Schedule(places, own.to_numpy(), bool(is_planned))
    return schedules


class _Repeats:
    """Equal rows are seeds, but a table from `metrics` repeats each cross-entropy for every k."""

    def __init__(self) -> None:
        self._at_k: Counter[object] = Counter()
        self._counted: Counter[object] = Counter()

    def is_new(self, result: object, k: float | None) -> bool:
        self._at_k[result, k] += 1
        is_new = self._at_k[result, k] > self._counted[result]
        self._counted[result] += is_new
        return is_new


def _losses(row: _Row) -> dict[Quantity, float]:
    _check(row)
    losses, place = {}, row["place"]
    if (loss := row.get("neg_log_rbp")) is None and row.get("rbp") is not None:
        loss = _loss_of(row["rbp"], chance=0)
    if loss is not None:
        lack = f"{place} needs a column k with a whole number from 1 up. Add it, or give one -k."
        if row["k"] is None:
            raise NotApplicableError(lack)
        if row["k"] < 1 or row["k"] != int(row["k"]):
            raise RanklawError(lack)
        losses[Quantity("rbp", int(row["k"]))] = loss
    for metric in "cross_entropy", "bits_per_byte", *ACCURACIES:
        if (value := row.get(metric)) is not None:
            is_rate = metric in ACCURACIES
            losses[Quantity(metric)] = _loss_of(value, row["chance"] or 0) if is_rate else value
    if losses and loss is None and row["k"] is not None and "rbp" in row:
        note(f"{place} has no RBP, so only its other results count.", about=place)
    return losses


def _check(row: _Row) -> None:
    place = row["place"]
    for name, value in row.items():
        if not isinstance(value, float):
            continue
        if value < 0:
            raise RanklawError(f"{place}: {name} cannot be negative. Correct its sign.")
        if name in ("rbp", *ACCURACIES, "chance") and value > 1:
            raise RanklawError(
                f"{place}: {name} is {value:g}. Give a share such as 0.45, or write 45%."
            )
        if name == "chance" and value == 1:
            raise RanklawError(
                f"{place}: chance is 1. Give the share that guessing gets, such as 0.25."
            )
        if name in _LOSSES and name != "rbp" and value and not 1e-12 < value < _GREATEST_LOSS:
            raise RanklawError(f"{place}: {name} is {value:g}, which no loss is. Correct that row.")


def _loss_of(rate: float, chance: float) -> float:
    return -math.log((rate - chance) / (1 - chance)) if rate > chance else math.inf


def _check_ks(table: Table, asked: list[int], listed: list[int]) -> None:
    if listed and (absent := [k for k in asked if k not in listed]):
        missing, present = (listing(list(map(str, ks))) for ks in (absent, listed))
        message = f"{table.name} has no rows for k = {missing}, only for {present}."
        if absent == asked:
            raise RanklawError(f"{message} Ask for one of those.")
        note(message)
