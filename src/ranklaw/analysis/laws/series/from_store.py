"""The points of series, from a store's measurements."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

from ranklaw.analysis.laws.series.points import Point, Series
from ranklaw.analysis.laws.series.request import Request
from ranklaw.analysis.measures.answers import answer_ranks
from ranklaw.analysis.measures.metrics import bits_per_byte, totals
from ranklaw.analysis.measures.streaks import count_streaks
from ranklaw.analysis.measures.task_metrics import figures_of
from ranklaw.analysis.views.ladders import as_ladders
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import View
from ranklaw.errors import NotApplicableError, RanklawError, listing, note
from ranklaw.tables.axes import AxisTable
from ranklaw.traits import ACCURACIES, Quantity, traits_of

_KNOWN_AXES = ("params", "total_params", "training_tokens", "step")
_OF_TOKENS = ("rbp", "cross_entropy", "bits_per_byte")


def store_series(store: Source, request: Request) -> Iterator[Series]:
    axes, families = ModelAxes(store, request), request.families
    chosen = [view for view in store.views() if not families or view.family in families]
    ladders = as_ladders(
        chosen,
        request.across_families,
        are_seeds=not request.is_for_a_law or bool(request.repeats),
        spans_tokenizers=traits_of(request.metric or "rbp").spans_tokenizers,
        place=axes.place,
    )
    views = [view for ladder in ladders for view in ladder]
    if request.answers and not any(view.manifest.corpus.is_task for view in views):
        raise NotApplicableError(
            "The store holds no task. Score with --prompt-field and --answer-field."
        )
    if request.metric and request.metric not in _OF_TOKENS:
        _check_task_metric(request.metric, views)
    for view in views:
        yield from view_series(view, axes, request)


def rates_of(view: View) -> list[str]:
    """The metrics of its task that can be forecast."""
    return [metric for metric, figure in figures_of(view).items() if figure.is_rate]


def _check_task_metric(metric: str, views: list[View]) -> None:
    rates = list(dict.fromkeys(rate for view in views for rate in rates_of(view)))
    if metric in rates:
        return
    if any(metric in figures_of(view) for view in views):
        cause = f"{metric} does not climb from chance towards 1, so it has no law."
    elif metric in ACCURACIES and not rates:
        cause = "The store holds no multiple choice, which --task and --choices-field give."
    else:
        cause = f"No task in the store has the metric {metric}."
    raise NotApplicableError(f"{cause} Choose from {listing([*rates, *_OF_TOKENS])}.")


class ModelAxes:
    """Each model's size and training tokens: from the user's table, or else from its manifest."""

    def __init__(self, store: Source, request: Request) -> None:
        self._request, self._given = request, dict[str, AxisTable]()
        names = [request.axis, "training_tokens"]
        if table := store.axis_table(names):
            table.table.require(*(names if request.axis in _KNOWN_AXES else names[:1]))
            self._given = {name: table for name in names if table.table.has(name)}
        elif request.axis not in _KNOWN_AXES:
            raise RanklawError(
                f"A store knows the axes {', '.join(_KNOWN_AXES)}, not {request.axis}. "
                f"Add --axis-table with the columns model and {request.axis}."
            )

    def place(self, view: View) -> tuple[float, float | None]:
        size, tokens = self._value(view, self._request.axis), self._value(view, "training_tokens")
        if size is None or (tokens is None and self._request.joint):
            name = self._request.axis if size is None else "training_tokens"
            raise (RanklawError if size is None else NotApplicableError)(
                f"The store does not know the {name} of {view.names['model']}. "
                f"Add --axis-table with the columns model and {name}."
            )
        return size, tokens

    def _value(self, view: View, name: str) -> float | None:
        model = view.manifest.model
        if name not in self._given:
            return model.trained_on if name == "training_tokens" else getattr(model, name)
        return self._given[name].value(model.name, name)


def view_series(view: View, axes: ModelAxes, request: Request) -> Iterator[Series]:
    """One point of each series."""
    (size, tokens), model = axes.place(view), view.manifest.model
    if not size or (request.joint and not tokens):
        note(
            f"{model.name} is untrained, so it has no place on a log axis and is left out.",
            about=model.name,
        )
        return
    for quantity, point, chance in _points(view, size, request):
        points = [replace(point, training_tokens=tokens, step=model.step)]
        series = Series(view.names["corpus"], view.family, request.axis, quantity, points)
        yield replace(series, tokenizer=model.tokenizer, vocabulary=model.vocab_size, chance=chance)


def _points(view: View, size: float, request: Request) -> Iterator[tuple[Quantity, Point, float]]:
    model, ns = view.names["model"], request.ns
    ks = sorted({*(request.ks or request.store_ks), *request.further_ks})
    sums = totals(view, ks)
    for index, k in enumerate(ks if request.wants("rbp") else []):
        measure = partial(Point.of_rate, model, size, sums.rbp(index), int(sums.tokens.sum()))
        yield Quantity("rbp", k), view.cache.get(("rbp", k, size), measure), 0
    if request.wants("cross_entropy"):
        yield Quantity("cross_entropy"), Point.of_loss(model, size, sums.cross_entropy()), 0
    if request.wants("bits_per_byte"):
        yield Quantity("bits_per_byte"), Point.of_loss(model, size, bits_per_byte(view, sums)), 0
    if request.metric and request.metric not in _OF_TOKENS and request.metric in rates_of(view):
        figure = figures_of(view)[request.metric]
        rate, chance = figure.estimate, max(figure.chance or 0, 0)
        rate = replace(rate, value=max(rate.value, 0))  # A correlation can fall below.
        point = Point.of_accuracy(model, size, rate, chance, len(figure.documents))
        yield Quantity(request.metric), point, chance
    if ns:
        streaks = count_streaks(view, ks, ns)
        for (row, k), (column, n) in product(enumerate(ks), enumerate(ns)):
            yield Quantity("streak", k, n), Point.of_rate(model, size, streaks.rate(row, column)), 0
    if request.answers:
        for k, (length, ranks) in product(ks, answer_ranks(view).items()):
            point = Point.of_accuracy(model, size, ranks.success(k), 0, len(ranks.unit))
            point = replace(point, answers=ranks)
            yield Quantity("answer", k, answer_length=length), point, 0
