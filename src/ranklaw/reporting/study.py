"""Every analysis that applies to a store, gathered for the report."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise
from typing import TypeVar

import numpy as np

from ranklaw.analysis.laws.backtest import Backtest, backtest_series
from ranklaw.analysis.laws.emergence import Emergence, EmergenceLaw, over_ladders
from ranklaw.analysis.laws.extrapolation import predictor
from ranklaw.analysis.laws.fit import Law, fit_series, power_law
from ranklaw.analysis.laws.forecast import Question, forecast_series
from ranklaw.analysis.laws.loading import load_series
from ranklaw.analysis.laws.outlook import Forecast
from ranklaw.analysis.laws.request import Request
from ranklaw.analysis.laws.series import Series, by_ladder
from ranklaw.analysis.laws.sweep import SweepPoint, sweep_series
from ranklaw.analysis.laws.tradeoff import Tradeoff, tradeoff_series
from ranklaw.analysis.measures.answers import AnswerRate, answers
from ranklaw.analysis.measures.compare import Comparison, compare_views
from ranklaw.analysis.measures.inspection import Token, document_tokens, largest
from ranklaw.analysis.measures.inventory import StoreEntry, entry
from ranklaw.analysis.measures.lognormal import Histogram, RankFit, count_ranks, fit_ranks
from ranklaw.analysis.measures.metrics import Metrics, metrics
from ranklaw.analysis.results import NotApplicableError, Results, whole_numbers
from ranklaw.analysis.stats.resampling import Z95, Array
from ranklaw.analysis.views.view import Store, View, open_views
from ranklaw.errors import collected_notes, note
from ranklaw.options import SWEEP_KS
from ranklaw.store import Manifest

Row = TypeVar("Row")

FORECAST_FACTOR = 10  # Each ladder is forecast at this multiple of its largest model.
_EMERGENCE_KS = [1, 10, 100, 1000, 10_000]
_EMERGENCE_NS = [1, 2, 4, 8, 16, 32, 128, 1000]
_INSPECTED_TOKENS = 250
_MAX_COMPARISONS = 6


@dataclass(frozen=True)
class Curve:
    """A series ready to draw: its points with 95% bounds, and its fitted line."""

    series: Series
    sizes: Array
    losses: Array  # [3, points]: the value, then its lower and upper bounds.
    line: Array | None  # At `sizes`.

    @classmethod
    def of(cls, series: Series) -> "Curve":
        series = series.usable()
        margin = Z95 * series.noise.std(axis=0) if series.points else np.zeros(0)
        losses = np.exp(series.log_loss + np.outer([0, -1, 1], margin))
        sizes = np.exp(series.log_size)
        if series.distinct_sizes < 2:
            return cls(series, sizes, losses, None)
        return cls(series, sizes, losses, np.exp(power_law(series).curve(series.log_size)))


@dataclass(frozen=True)
class Outlook:
    """A forecast from the largest model onwards."""

    curve: Curve
    sizes: Array
    losses: Array


@dataclass(frozen=True)
class Study:
    """A result that the store does not allow is empty, and `notes` says why."""

    ks: list[int]
    entries: Results[StoreEntry]
    manifests: list[Manifest]
    metrics: Results[Metrics]
    by_group: Results[Metrics]
    by_position: Results[Metrics]
    curves: list[Curve]
    laws: Results[Law]
    sweep: Results[SweepPoint]
    tradeoffs: Results[Tradeoff]
    emergence: Results[Emergence]
    emergence_laws: Results[EmergenceLaw]
    rank_fits: Results[RankFit]
    histograms: list[Histogram]
    forecasts: Results[Forecast]
    outlooks: list[Outlook]
    backtests: Results[Backtest]
    answers: Results[AnswerRate]
    answer_laws: Results[Law]
    answer_forecasts: Results[Forecast]
    comparisons: list[Comparison]
    samples: list[Results[Token]]
    notes: list[str]


def study(store: Store, k: int | Iterable[int]) -> Study:
    ks = whole_numbers(k, "k")
    with collected_notes() as notes:
        views = open_views(store)
        has_task = any(view.measurement.manifest.corpus.is_task for view in views)
        every = load_series(store, Request(k=[*SWEEP_KS, *ks], answers=has_task))
        tokens = [series for series in every if series.quantity.metric != "answer"]
        chosen = [series for series in tokens if series.quantity.k in (None, *ks)]
        tasks = [s for s in every if s.quantity.metric == "answer" and s.quantity.k in ks]
        curves = [Curve.of(series) for series in tokens]
        rank_fits, histograms = zip(
            *(fit_ranks(count_ranks(v), "paper") for v in views), strict=True
        )
        emergence, emergence_laws = over_ladders(store, _EMERGENCE_KS, _EMERGENCE_NS, target=0.5)
        corpora = dict.fromkeys(view.names["corpus"] for view in views)
        return Study(
            ks=ks,
            entries=Results(entry(view.measurement) for view in views),
            manifests=[view.measurement.manifest for view in views],
            metrics=metrics(store, ks),
            by_group=_attempt(lambda: metrics(store, ks, by="group"), quietly=True),
            by_position=metrics(store, ks, by="position"),
            curves=curves,
            laws=_attempt(lambda: fit_series(chosen)),
            sweep=_attempt(lambda: sweep_series(tokens)),
            tradeoffs=_attempt(
                lambda: tradeoff_series([s for s in tokens if s.quantity.k in SWEEP_KS])
            ),
            emergence=emergence,
            emergence_laws=emergence_laws,
            rank_fits=Results(rank_fits),
            histograms=list(histograms),
            forecasts=Results(_forecasts(chosen)),
            outlooks=[
                _outlook(c) for c in curves if c.series.quantity.k == ks[0] and c.line is not None
            ],
            backtests=_attempt(lambda: backtest_series(chosen, "calibrated"), quietly=True),
            answers=_attempt(lambda: answers(store, ks), quietly=True),
            answer_laws=_attempt(lambda: fit_series(tasks), quietly=True),
            answer_forecasts=Results(_forecasts(tasks)),
            comparisons=list(_comparisons(views, ks)),
            samples=[
                document_tokens(
                    largest([v for v in views if v.names["corpus"] == c]), None, _INSPECTED_TOKENS
                )
                for c in corpora
            ],
            notes=notes,
        )


def _attempt(analyse: Callable[[], Results[Row]], quietly: bool = False) -> Results[Row]:
    """`quietly` is for sections that nobody would miss, and drops their notes too."""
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


def _forecasts(all_series: list[Series]) -> Iterator[Forecast]:
    for ladder in by_ladder(all_series):
        size = FORECAST_FACTOR * ladder[0].points[-1].size
        yield from _attempt(partial(forecast_series, ladder, Question(size), ladder), quietly=True)


def _outlook(curve: Curve) -> Outlook:
    sizes = curve.sizes[-1] * np.geomspace(1, FORECAST_FACTOR**2, 30)
    return Outlook(
        curve, sizes, predictor(curve.series, "calibrated").predict(np.log(sizes), sizes).losses()
    )


def _comparisons(views: list[View], ks: list[int]) -> Iterator[Comparison]:
    """Models of one size and tokenizer are a quantised, tuned or later copy of one another."""
    twins: dict[tuple[str, int, str], list[View]] = {}
    for view in sorted(views, key=lambda view: view.measurement.manifest.requested):
        model = view.measurement.manifest.model
        twins.setdefault((view.names["corpus"], model.params, model.tokenizer), []).append(view)
    pairs = [pair for group in twins.values() for pair in pairwise(group)]
    if len(pairs) > _MAX_COMPARISONS:
        note(
            f"The report compares {_MAX_COMPARISONS} of {len(pairs)} pairs. "
            "`ranklaw compare` does any other."
        )
    for first, second in islice(pairs, _MAX_COMPARISONS):
        try:
            yield compare_views(first, second, ks, top=5)
        except NotApplicableError as error:
            note(str(error))
