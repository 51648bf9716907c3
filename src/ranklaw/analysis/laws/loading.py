"""Reads series from a store or from a table."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from ranklaw.analysis.laws.series import Point, Quantity, Series
from ranklaw.analysis.measures.answers import answer_rates
from ranklaw.analysis.measures.metrics import totals
from ranklaw.analysis.measures.streaks import count_streaks
from ranklaw.analysis.results import whole_numbers
from ranklaw.analysis.views.ladders import open_ladders
from ranklaw.analysis.views.view import View
from ranklaw.errors import RanklawError, note
from ranklaw.files.tables import Table, TableSource
from ranklaw.options import DEFAULT_KS

_LOSS_COLUMNS = ("rbp", "neg_log_rbp", "cross_entropy")
_Found = Iterator[tuple[str, str, Quantity, Point]]  # With its corpus and family.


@dataclass(frozen=True)
class Axis:
    """What stands for size: a count of parameters, or a column of the user's."""

    name: str = "params"
    table: "TableSource | None" = None  # For a store: the column's value for each model.


def load_series(
    source: TableSource,
    k: int | Iterable[int] | None,
    axis: Axis,
    *,
    n: int | Iterable[int] | None = None,
    answers: bool = False,
    store_ks: Sequence[int] = DEFAULT_KS,
) -> list[Series]:
    """RBP and cross-entropy, and the successes asked for.

    With no `k`, a table gives every k that it has, and a store gives `store_ks`.
    """
    ks = None if k is None else whole_numbers(k, "k")
    ns = [] if n is None else whole_numbers(n, "n")
    if ns and answers:
        raise RanklawError("-n and --answers exclude each other. Drop one.")
    if isinstance(source, str | PathLike) and not Path(source).exists():
        raise RanklawError(f"{source} does not exist. Give a store folder or a table of results.")
    if isinstance(source, str | PathLike) and Path(source).is_dir():
        found = _from_store(Path(source), ks or store_ks, ns, answers, axis)
    elif ns or answers or axis.table is not None:
        raise RanklawError("-n, --answers and --axis-table need a store, not a table. Drop them.")
    else:
        found = _from_table(Table.read(source, [axis.name, *_LOSS_COLUMNS]), ks, axis.name)
    points = defaultdict(list)
    for corpus, family, quantity, point in found:
        points[corpus, family, quantity].append(point)
    return [
        Series(corpus, family, axis.name, quantity, sorted(group, key=lambda point: point.size))
        for (corpus, family, quantity), group in points.items()
    ]


def _from_store(store: Path, ks: Sequence[int], ns: list[int], answers: bool, axis: Axis) -> _Found:
    ladders = open_ladders(store)
    if answers and not any(ladder[0].measurement.manifest.corpus.is_task for ladder in ladders):
        raise RanklawError(f"{store} holds no task. Score with --prompt-field and --answer-field.")
    views = [view for ladder in ladders for view in ladder]
    for view, size in zip(views, _sizes(views, axis), strict=True):
        for quantity, point in _points(view, size, ks, ns, answers):
            yield view.names["corpus"], view.family, quantity, point


def _points(
    view: View, size: float, ks: Sequence[int], ns: list[int], answers: bool
) -> Iterator[tuple[Quantity, Point]]:
    model, sums = view.names["model"], totals(view, ks)
    tokens = int(sums.tokens.sum())
    for index, k in enumerate(ks):
        yield Quantity("rbp", k), Point.of_rate(model, size, sums.rbp(index), tokens)
    yield Quantity("cross_entropy"), Point.of_loss(model, size, sums.cross_entropy())
    if ns:
        streaks = count_streaks(view, ks, ns)
        for row, k in enumerate(ks):
            for column, n in enumerate(ns):
                yield (
                    Quantity("streak", k, n),
                    Point.of_rate(model, size, streaks.rate(row, column)),
                )
    for k, length, _, rate in answer_rates(view, ks) if answers else ():
        yield Quantity("answer", k, answer_length=length), Point.of_rate(model, size, rate)


def _sizes(views: list[View], axis: Axis) -> list[float]:
    models = [view.measurement.manifest.model for view in views]
    if axis.table is None:
        if axis.name not in ("params", "total_params"):
            raise RanklawError(
                f"A store knows the axes params and total_params, not {axis.name}. "
                f"Add --axis-table with the columns model and {axis.name}."
            )
        return [getattr(model, axis.name) for model in models]
    table = Table.read(axis.table, ["model", axis.name])
    table.require("model")
    sizes = dict(zip(table.texts("model"), table.sizes(axis.name), strict=True))
    if missing := [model.name for model in models if model.name not in sizes]:
        raise RanklawError(f"{table.name} has no row for the model {missing[0]}. Add one.")
    return [sizes[model.name] for model in models]


def _from_table(table: Table, ks: list[int] | None, axis: str) -> _Found:
    table.require(*_LOSS_COLUMNS)
    sizes, table_ks = table.sizes(axis), table.numbers("k", are_counts=True)
    values = {column: table.numbers(column) for column in _LOSS_COLUMNS}
    corpora, families, models = (table.texts(column) for column in ("corpus", "family", "model"))
    seen = set()
    for row, record in enumerate(table.records):
        losses = _losses(record.place, table_ks[row], *(values[c][row] for c in _LOSS_COLUMNS))
        for quantity, loss in losses.items():
            ladder = corpora[row] or Path(table.name).stem, families[row] or "models"
            # A table from `metrics` repeats each cross-entropy on the row of every k.
            key = ladder, sizes[row], quantity, loss
            if key not in seen and (ks is None or quantity.k in (None, *ks)):
                seen.add(key)
                yield *ladder, quantity, Point(models[row] or f"{sizes[row]:g}", sizes[row], loss)
    listed = sorted({int(k) for k in table_ks if k})
    if listed and (absent := [k for k in ks or () if k not in listed]):
        message = f"{table.name} has no rows for k = {_join(absent)}, only for {_join(listed)}."
        if absent == ks:
            raise RanklawError(f"{message} Ask for one of those.")
        note(message)


def _losses(
    place: str, k: float | None, rbp: float | None, loss: float | None, nats: float | None
) -> dict[Quantity, float]:
    if rbp is not None and not 0 <= rbp <= 1:
        raise RanklawError(f"{place}: rbp is {rbp:g}. Give a share such as 0.45, or write 45%.")
    if min(loss or 0, nats or 0) < 0:
        raise RanklawError(f"{place}: a loss cannot be negative. Correct its sign.")
    if loss is None and rbp is not None:
        loss = -math.log(rbp) if rbp else math.inf
    losses = {}
    if loss is not None:
        if k is None or k < 1 or k != int(k):
            raise RanklawError(f"{place} needs a column k with a whole number from 1 up. Add it.")
        losses[Quantity("rbp", int(k))] = loss
    elif k is not None or nats is None:
        note(f"{place} has an empty value, which was skipped.")
    if nats is not None:
        losses[Quantity("cross_entropy")] = nats
    return losses


def _join(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers))
