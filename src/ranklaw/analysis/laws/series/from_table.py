"""The points of series, from a table of results. Every row is used, or named in a note."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ranklaw.analysis.laws.series.points import Point, Series
from ranklaw.analysis.laws.series.request import Request
from ranklaw.errors import RanklawError, listing, note
from ranklaw.files.tables import Table, TableSource
from ranklaw.traits import Quantity

_COLUMNS_OF = {
    "rbp": ["rbp", "neg_log_rbp"],
    "cross_entropy": ["cross_entropy"],
    "bits_per_byte": ["bits_per_byte"],
    "accuracy": ["accuracy"],
    "accuracy_norm": ["accuracy_norm"],
}
_LOSSES = ["rbp", "neg_log_rbp", "cross_entropy", "bits_per_byte"]
_GREATEST_LOSS = 1e6


def table_series(source: TableSource, request: Request) -> Iterator[Series]:
    if request.ns or request.answers or request.axis_table is not None:
        raise RanklawError("-n, --answers and --axis-table need a store, not a table. Drop them.")
    measures = _COLUMNS_OF[request.metric] if request.metric else _LOSSES
    table = Table.read(source, [request.axis, *measures], request)
    axes = [request.axis, "training_tokens"] if request.joint else [request.axis]
    numbers = _numbers(table, axes, measures, request)
    names = zip(*map(table.texts, ["corpus", "family", "model"]), strict=True)
    skipped, repeats = [], _Repeats()
    for index, (record, (corpus, family, model)) in enumerate(
        zip(table.records, names, strict=True)
    ):
        row = {name: column[index] for name, column in numbers.items()}
        losses, size = _losses(record.place, row), row[request.axis]
        if not (losses and size and all(row[axis] for axis in axes)):
            skipped.append(record.place.removeprefix(f"{table.name}, "))
            continue
        ladder, chance = (
            (corpus or Path(table.name).stem, family),
            row.get("chance") or 0,
        )
        for quantity, loss in losses.items():
            point = Point(model or f"{size:g}", size, loss, training_tokens=row["training_tokens"])
            is_wanted = not request.ks or request.further_ks or quantity.k in (None, *request.ks)
            if is_wanted and repeats.is_new((ladder, quantity, point), row["k"]):
                yield Series(*ladder, request.axis, quantity, [point], chance=chance)
    if skipped:
        lack = " or ".join(["a result", *axes])
        note(f"{table.name}: skipped {listing(skipped)}, for want of {lack}.")
    _check_ks(table, request.ks or [], sorted({int(k) for k in numbers["k"] if k}))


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
    others = ["training_tokens", "k", *["chance"] * measures[0].startswith("accuracy")]
    numbers = {name: table.numbers(name) for name in [*axes, *measures, *others]}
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
