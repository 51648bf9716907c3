"""The points of series, from a table of results. Every row is used, or named in a note."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ranklaw.analysis.laws.series.points import UNSIZED, Point, Series
from ranklaw.analysis.laws.series.request import Request
from ranklaw.analysis.views.source import Source
from ranklaw.errors import RanklawError, listing, note
from ranklaw.options.defaults import Measure
from ranklaw.options.flags import check_choice
from ranklaw.tables.lm_eval_results import listed_params
from ranklaw.tables.reading import as_runs
from ranklaw.tables.roles import RESULTS
from ranklaw.tables.table import Table
from ranklaw.traits import ACCURACIES, Quantity

_COLUMNS_OF = {
    "rbp": ["rbp", "neg_log_rbp"],
    "cross_entropy": ["cross_entropy"],
    "bits_per_byte": ["bits_per_byte"],
    "accuracy": ["accuracy"],
    "accuracy_norm": ["accuracy_norm"],
}
_LOSSES = ["rbp", "neg_log_rbp", "cross_entropy", "bits_per_byte"]
_GREATEST_LOSS = 1e6
_ROUNDING_OF_CHANCE = 0.005


def table_series(source: Source, request: Request) -> Iterator[Series]:
    if request.ns or request.answers:
        raise RanklawError("-n and --answers need a store, not a table. Drop them.")
    check_choice("metric", request.metric, Measure)
    measures = _COLUMNS_OF[request.metric] if request.metric else _LOSSES
    table = _runs(source, measures, request)
    if not request.is_for_a_law and not any(table.texts(request.axis)):
        table = table.with_constant(request.axis, UNSIZED)
    axis = _axis_of(table, request.axis)
    axes = [axis, "training_tokens"] if request.joint else [axis]
    numbers = _numbers(table, axes, measures, request)
    names = zip(_corpora(table), table.texts("family"), table.texts("model"), strict=True)
    steps = table.numbers("step") if request.checkpoints else [None] * len(table.records)
    skipped, repeats = [], _Repeats()
    for index, (record, (corpus, family, model)) in enumerate(
        zip(table.records, names, strict=True)
    ):
        row = {name: column[index] for name, column in numbers.items()}
        losses, size = _losses(record.place, row), row[axis]
        if not (losses and size and all(row[name] for name in axes)):
            # In a log, a row that lacks the column is about something else.
            if any(table.header_of(name) in record for name in measures):
                skipped.append(record.place.removeprefix(f"{table.name}, "))
            continue
        for quantity, loss in losses.items():
            point = Point(
                model or f"{size:g}",
                size,
                loss,
                training_tokens=row["training_tokens"],
                step=steps[index],
            )
            if quantity.traits.has_chance:
                point = replace(point, rate=row[quantity.metric], examples=row["examples"])
            is_wanted = not request.ks or request.further_ks or quantity.k in (None, *request.ks)
            if is_wanted and repeats.is_new((corpus, family, quantity, point), row["k"]):
                yield Series(corpus, family, axis, quantity, [point], chance=row.get("chance") or 0)
    if skipped:
        lack = " or ".join(["a result", *axes])
        note(f"{table.name}: skipped {listing(skipped)}, for want of {lack}.")
    _check_ks(table, list(request.ks), sorted({int(k) for k in numbers["k"] if k}))


def _runs(source: Source, measures: Collection[str], request: Request) -> Table:
    table = source.table([request.axis, *RESULTS])
    return as_runs(table, measures, request.axis, request.checkpoints, request.joint)


def holds_only_accuracies(source: Source, request: Request) -> bool:
    table = _runs(source, RESULTS, request)
    # lm-eval gives bits per byte for the odd task among its accuracies.
    losses = _LOSSES[:3] if table.has("chance_from") else _LOSSES
    return table.has("accuracy") and not any(map(table.has, losses))


def _corpora(table: Table) -> list[str]:
    return [corpus or Path(table.name).resolve().stem for corpus in table.texts("corpus")]


def _axis_of(table: Table, axis: str) -> str:
    """lm-eval counts all parameters, and ranklaw knows the other count only of listed models."""
    if axis != "params" or not table.has("chance_from") or set(table.numbers(axis)) == {UNSIZED}:
        return axis
    models = table.texts("model")
    if all(table.texts("params")):
        is_listed = all(
            listed_params(m) == p for m, p in zip(models, table.numbers(axis), strict=True)
        )
        origin = (
            "without embeddings, from ranklaw's list of models" if is_listed else "as you gave them"
        )
        note(f"{table.name}: sizes are parameters {origin}.")
        return axis
    if all(table.texts("total_params")):
        note(f"{table.name}: sizes are all parameters, with embeddings. Count --size that way too.")
        return "total_params"
    unknown = {model for model, size in zip(models, table.texts(axis), strict=True) if not size}
    raise RanklawError(
        f"{table.name} does not give the size of {listing(sorted(unknown))}. "
        "Add --axis-table with the columns model and params."
    )


def _of_each_corpus(table: Table, column: str) -> list[float | None]:
    """Chance belongs to a task, so people write it once."""
    corpora, given = _corpora(table), table.numbers(column)
    known: dict[str, float] = {}
    for corpus, value in zip(corpora, given, strict=True):
        first = value if value is None else known.setdefault(corpus, value)
        if column == "chance" and abs((value or 0) - (first or 0)) > _ROUNDING_OF_CHANCE:
            raise RanklawError(
                f"{table.name} gives {corpus} a chance of both {first:g} and {value:g}. "
                "Correct one, or tell the tasks apart with --column corpus=HEADER."
            )
    return [known.get(corpus) for corpus in corpora]


def _note_chances(table: Table, chances: list[float | None]) -> None:
    origins: dict[str, dict[str, None]] = {}
    is_own = "chance" in table.headers
    for corpus, chance, origin in zip(
        _corpora(table), chances, table.texts("chance_from"), strict=True
    ):
        if chance is None:
            origins.setdefault("", {})[corpus] = None
        elif origin and not is_own:
            origins.setdefault(origin, {})[f"{corpus} ({chance:.0%})"] = None
    if unknown := origins.pop("", None):
        note(
            f"The chance of {listing(list(unknown))} is not given, so it is taken as 0. "
            "For multiple choice, add it, as in --column chance=0.25."
        )
    for origin, corpora in origins.items():
        note(f"Chance is from {origin} for {listing(sorted(corpora))}.")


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


def _numbers(
    table: Table, axes: list[str], measures: list[str], request: Request
) -> dict[str, list[float | None]]:
    table.require(*measures)
    for axis in axes:
        table.require(axis)
    if request.metric is None and any(map(table.has, _LOSSES[:3])):
        measures = _used_by_default(table, request)
    numbers = {name: table.numbers(name) for name in [*axes, *measures, "training_tokens", "k"]}
    if measures[0] in ACCURACIES:
        numbers |= {name: _of_each_corpus(table, name) for name in ("chance", "examples")}
        if request.is_for_a_law:
            _note_chances(table, numbers["chance"])
    has_rbp = any(map(table.has, _COLUMNS_OF["rbp"]))
    if has_rbp and not table.has("k") and request.ks and len(request.ks) == 1:
        numbers["k"] = [request.ks[0]] * len(table.records)
    return numbers


def _used_by_default(table: Table, request: Request) -> list[str]:
    if request.across_families and table.has("bits_per_byte"):
        note(f"{table.name}: bits per byte are compared, since they hold across tokenizers too.")
        return ["bits_per_byte"]
    return _LOSSES[:3]


def _losses(place: str, row: dict[str, Any]) -> dict[Quantity, float]:
    for name, value in row.items():
        if value is not None and value < 0:
            raise RanklawError(f"{place}: {name} cannot be negative. Correct its sign.")
        if name in ("rbp", "accuracy", "accuracy_norm", "chance") and (value or 0) > 1:
            raise RanklawError(
                f"{place}: {name} is {value:g}. Give a share such as 0.45, or write 45%."
            )
        if name == "chance" and value == 1:
            raise RanklawError(
                f"{place}: chance is 1. Give the share that guessing gets, such as 0.25."
            )
        if name in _LOSSES and value and not 1e-12 < value < _GREATEST_LOSS and name != "rbp":
            raise RanklawError(f"{place}: {name} is {value:g}, which no loss is. Correct that row.")
    losses = {}
    if (loss := row.get("neg_log_rbp")) is None and row.get("rbp") is not None:
        loss = _loss_of(row["rbp"], chance=0)
    if loss is not None:
        if row["k"] is None or row["k"] < 1 or row["k"] != int(row["k"]):
            raise RanklawError(
                f"{place} needs a column k with a whole number from 1 up. Add it, or give one -k."
            )
        losses[Quantity("rbp", int(row["k"]))] = loss
    for metric in "cross_entropy", "bits_per_byte", "accuracy", "accuracy_norm":
        if (value := row.get(metric)) is not None:
            quantity = Quantity(metric)
            losses[quantity] = (
                _loss_of(value, row.get("chance") or 0) if quantity.is_rate else value
            )
    if losses and loss is None and row["k"] is not None and "rbp" in row:
        note(f"{place} has no RBP, so only its other results count.", about=place)
    return losses


def _loss_of(rate: float, chance: float) -> float:
    return -math.log((rate - chance) / (1 - chance)) if rate > chance else math.inf


def _check_ks(table: Table, asked: list[int], listed: list[int]) -> None:
    if listed and (absent := [k for k in asked if k not in listed]):
        missing, present = (listing(list(map(str, ks))) for ks in (absent, listed))
        message = f"{table.name} has no rows for k = {missing}, only for {present}."
        if absent == asked:
            raise RanklawError(f"{message} Ask for one of those.")
        note(message)
