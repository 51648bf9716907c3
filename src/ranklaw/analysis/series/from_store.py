"""The points of series, from a store's measurements."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

from ranklaw.analysis.measures.answers import answer_ranks
from ranklaw.analysis.measures.streaks import count_streaks
from ranklaw.analysis.measures.task_scores import task_scores
from ranklaw.analysis.measures.totals import Totals, bits_per_byte, totals
from ranklaw.analysis.series.points import Point, Series
from ranklaw.analysis.series.request import Request
from ranklaw.analysis.series.stored_runs import ModelFacts, last_checkpoints
from ranklaw.analysis.views.ladders import as_ladders
from ranklaw.analysis.views.parts import split
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import View
from ranklaw.breakdowns import BREAKDOWNS
from ranklaw.errors import NotApplicableError, RanklawError, listing, note
from ranklaw.traits import ACCURACIES, PROGRESS_AXES, WHOLE_EXAMPLES, Quantity, traits_of

_OF_TOKENS = ("rbp", "cross_entropy", "bits_per_byte")


def store_series(store: Source, request: Request) -> Iterator[Series]:
    facts, families = ModelFacts(store, request), request.families
    chosen = every = [view for view in store.views() if not families or view.family in families]
    is_over_steps = request.by_run or request.axis in PROGRESS_AXES
    if request.is_for_a_law and not (request.checkpoints or is_over_steps):
        chosen = last_checkpoints(
            every, wants_finished=set(PROGRESS_AXES).isdisjoint(store.filtered_keys)
        )
    if request.checkpoints and len(last_checkpoints(every, wants_finished=False)) == len(every):
        note(f"No run in {store} has several checkpoints, so --checkpoints adds none.")
    ladders = as_ladders(
        chosen,
        request.across_families,
        are_seeds=not request.is_for_a_law or request.by_run or bool(request.repeats),
        spans_tokenizers=traits_of(request.metric or "rbp").spans_tokenizers,
        place=facts.place,
    )
    views = [view for ladder in ladders for view in ladder]
    is_of_examples = request.answers or request.metric not in (None, *_OF_TOKENS)
    parts = split(views, request.by)
    if is_of_examples and not all(part.has_whole_documents for part in parts):
        raise NotApplicableError(WHOLE_EXAMPLES)
    if request.ns and request.by and not BREAKDOWNS[request.by].has_whole_documents:
        raise RanklawError("Tokens in a row span the parts. With -n, use no --by but group.")
    if request.answers and not any(view.manifest.corpus.is_task for view in views):
        raise NotApplicableError(
            "The store holds no task. Score with --prompt-field and --answer-field."
        )
    if request.metric and request.metric not in _OF_TOKENS:
        _check_task_metric(request.metric, views)
    for view in parts:
        for series in _view_series(view, facts, request):
            yield replace(series, has_more_checkpoints=len(chosen) < len(every))


def rates_of(view: View) -> list[str]:
    """The metrics of its task that can be forecast."""
    return [metric for metric, score in task_scores(view).items() if score.is_rate]


def _check_task_metric(metric: str, views: list[View]) -> None:
    rates = list(dict.fromkeys(rate for view in views for rate in rates_of(view)))
    if metric in rates:
        return
    if any(metric in task_scores(view) for view in views):
        cause = f"{metric} does not climb from chance towards 1, so it has no law."
    elif metric in ACCURACIES and not rates:
        cause = "The store holds no multiple choice, which --task and --choices-field give."
    else:
        cause = f"No task in the store has the metric {metric}."
    raise NotApplicableError(f"{cause} Choose from {listing([*rates, *_OF_TOKENS])}.")


def _view_series(view: View, facts: ModelFacts, request: Request) -> Iterator[Series]:
    """One point of each series."""
    (size, tokens, _), model = facts.place(view), view.manifest.model
    if not size or (request.joint and not tokens):
        note(
            f"{model.name} is untrained, so it has no place on a log axis and is left out.",
            about=model.name,
        )
        return
    sums = totals(view, _ks_of(request))
    tokens_scored, answer_tokens = int(sums.tokens.sum()), None
    if view.manifest.corpus.is_task:
        answer_tokens = (
            view.manifest.tokens / view.documents if view.part else tokens_scored / view.documents
        )
    for quantity, point, chance in _points(view, sums, size, request):
        yield Series(
            view.names["corpus"],
            view.family,
            request.axis,
            quantity,
            [facts.described(replace(point, tokens=tokens_scored), view)],
            part=view.part,
            costing_axis="active_params",
            tokenizer=model.tokenizer,
            answer_tokens=answer_tokens,
            vocabulary=model.vocab_size,
            chance=chance,
        )


def _ks_of(request: Request) -> list[int]:
    return sorted({*(request.ks or request.store_ks), *request.further_ks})


def _points(
    view: View, sums: Totals, size: float, request: Request
) -> Iterator[tuple[Quantity, Point, float]]:
    model, ks, ns = view.names["model"], _ks_of(request), request.ns
    for index, k in enumerate(ks if request.wants("rbp") else []):
        measure = partial(Point.of_rate, model, size, sums.rbp(index))
        yield Quantity("rbp", k), view.cache.get(("rbp", k, size), measure), 0
    if request.wants("cross_entropy"):
        yield Quantity("cross_entropy"), Point.of_loss(model, size, sums.cross_entropy()), 0
    if request.wants("bits_per_byte"):
        yield Quantity("bits_per_byte"), Point.of_loss(model, size, bits_per_byte(view, sums)), 0
    if request.metric and request.metric not in _OF_TOKENS and request.metric in rates_of(view):
        score = task_scores(view)[request.metric]
        rate, chance = score.estimate, max(score.chance or 0, 0)
        rate = replace(rate, value=max(rate.value, 0))  # A correlation can fall below.
        point = Point.of_accuracy(model, size, rate, chance, len(score.documents))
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
