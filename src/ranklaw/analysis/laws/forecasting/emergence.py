"""Emergence: the chance of N true tokens in a row within the top k, and how it grows with size."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ranklaw.analysis.laws.fitting.over_size import power_law
from ranklaw.analysis.laws.forecasting.forecaster import Forecaster
from ranklaw.analysis.laws.forecasting.ladder_laws import LadderLaws
from ranklaw.analysis.laws.forecasting.methods import Verdict
from ranklaw.analysis.laws.series.points import Point, Series
from ranklaw.analysis.measures.streaks import count_streaks
from ranklaw.analysis.stats.mixture import FITTED_NS, Mixture
from ranklaw.analysis.views.ladders import as_ladders
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import View
from ranklaw.errors import NotApplicableError, note
from ranklaw.results import Results, check_rate, finite
from ranklaw.traits import Quantity

Hits = Literal["independent", "correlated"]


@dataclass(frozen=True, kw_only=True)
class Emergence:
    """The share of all windows of n tokens, inside one document, that lie wholly in the top k."""

    model: str
    corpus: str
    family: str
    params: int
    k: int
    n: int
    windows: int
    successes: int
    measured: float | None  # None where no document is that long.
    measured_low: float | None
    measured_high: float | None
    independent: float  # The paper's RBP^n.
    correlated: float | None  # From easy and hard stretches, fitted on n ≤ 8.
    quantization: str | None = None
    engine: str  # What ran the model.
    context: int | None  # None where every example was read whole.
    deployment: str | None


@dataclass(frozen=True)
class EmergenceLaw:
    """−log success = c · S^−alpha at one n.

    With independent hits this is the paper's joint fit C · n · S^−α to the measured rates of all
    n, so c is C · n. With correlated hits, each n has its own fit to the mixture's rates.
    """

    corpus: str
    family: str
    k: int
    n: int
    hits: Hits
    alpha: float
    alpha_low: float | None
    alpha_high: float | None
    c: float | None
    r2: float | None
    target: float
    params: float | None = None  # Where success is forecast to reach the target.
    verdict: Verdict = "unsupported"


@dataclass(frozen=True)
class Observation:
    row: Emergence
    measured: Point
    correlated_loss: float  # Kept as a loss, since the rate of a long streak underflows.


def streak_rates(store: Source, ks: list[int], ns: list[int]) -> Results[Emergence]:
    return Results(seen.row for view in store.views() for seen in observe(view, ks, ns))


def streak_laws(
    store: Source, ks: list[int], ns: list[int], target: float
) -> Results[EmergenceLaw]:
    check_rate(target)
    observed = (
        [seen for view in ladder for seen in observe(view, ks, ns)]
        for ladder in as_ladders(store.views())
    )
    laws = Results(law for ladder in observed for law in _ladder_laws(ladder, target))
    if not laws:
        raise NotApplicableError("No family has two sizes with some successes. Score more sizes.")
    return laws


def _ladder_laws(observed: list[Observation], target: float) -> Iterator[EmergenceLaw]:
    """The size that reaches the target is the one that `forecast -n --target` gives."""
    points = defaultdict(list)
    for seen in observed:
        points[Quantity("streak", seen.row.k, seen.row.n)].append(
            replace(seen.measured, noise=None)
        )  # It would only slow the search.
    ladder = LadderLaws(
        [replace(_series(observed, own), quantity=q) for q, own in points.items()], "calibrated"
    )
    ns = sorted({seen.row.n for seen in observed})
    for k in sorted({seen.row.k for seen in observed}):
        for law in _laws([seen for seen in observed if seen.row.k == k], ns, target):
            if series := ladder.series.get(Quantity("streak", k, law.n)):
                size, verdict = Forecaster(series, ladder).size_for(target)
                law = replace(law, params=size, verdict=verdict)
            yield law


def observe(view: View, ks: list[int], ns: list[int]) -> list[Observation]:
    return view.cache.get(("streaks", tuple(ks), tuple(ns)), lambda: list(_observe(view, ks, ns)))


def _observe(view: View, ks: list[int], ns: list[int]) -> Iterator[Observation]:
    counted = sorted({*FITTED_NS, *ns})
    streaks = count_streaks(view, ks, counted)
    windows = streaks.windows.sum(axis=1)
    for row, k in enumerate(ks):
        successes = streaks.successes[row].sum(axis=1)
        rates = successes / np.maximum(windows, 1)
        mixture = Mixture.fit(rates[: len(FITTED_NS)], successes[: len(FITTED_NS)])
        losses = mixture.loss(np.array(ns)) if mixture else np.full(len(ns), np.nan)
        for n, loss in zip(ns, losses, strict=True):
            column = counted.index(n)
            rate = streaks.rate(row, column)
            result = Emergence(
                **view.names,
                k=k,
                n=n,
                windows=int(windows[column]),
                successes=int(successes[column]),
                **rate.keyed("measured"),
                independent=float(rates[0]) ** n,
                correlated=finite(np.exp(-loss)),
            )
            yield Observation(result, Point.of_rate(result.model, result.params, rate), loss)


def _laws(observed: list[Observation], ns: list[int], target: float) -> Iterator[EmergenceLaw]:
    # An n at which only the larger models ever succeed would tilt the line, so it goes whole.
    lacking = {seen.row.n for seen in observed if not seen.measured.is_usable}
    if lacking:
        note("The joint fit of emergence leaves out each N at which some model's rate is 0 or 1.")
    complete = [seen for seen in observed if seen.row.n not in lacking]
    for n in ns:
        at_n = [seen for seen in observed if seen.row.n == n]
        yield from _independent_law(complete, at_n, target)
        yield from _correlated_law(at_n, target)


def _independent_law(
    fitted: list[Observation], at_n: list[Observation], target: float
) -> Iterator[EmergenceLaw]:
    """One line through the loss per token of every n."""
    points = [replace(seen.measured, loss=seen.measured.loss / seen.row.n) for seen in fitted]
    per_token = _series(at_n, points)
    if per_token.distinct_sizes < 2:
        return
    law = _law(per_token, at_n, "independent", target)
    if law.r2 is not None:
        # R² is that of −log p, whose spread over n the fit is meant to explain too.
        unexplained = (1 - law.r2) * np.var(per_token.log_loss)
        spread = np.var(np.log([seen.measured.loss for seen in fitted]))
        law = replace(law, r2=float(1 - unexplained / spread))
    yield law


def _correlated_law(at_n: list[Observation], target: float) -> Iterator[EmergenceLaw]:
    points = [replace(seen.measured, loss=seen.correlated_loss) for seen in at_n]
    series = _series(at_n, points).usable()
    if series.distinct_sizes > 1:
        yield _law(series, at_n, "correlated", target)


def _series(at_n: list[Observation], points: list[Point]) -> Series:
    row = at_n[0].row
    return Series(row.corpus, row.family, "params", Quantity("streak", row.k), points)


def _law(series: Series, at_n: list[Observation], hits: Hits, target: float) -> EmergenceLaw:
    k, n = at_n[0].row.k, at_n[0].row.n
    law = power_law(series)
    log_n = math.log(n) if hits == "independent" else 0
    margin = law.parameter_margins()[1]
    with np.errstate(over="ignore"):
        c = np.exp(law.log_c + log_n)
    return EmergenceLaw(
        corpus=series.corpus,
        family=series.family,
        k=k,
        n=n,
        hits=hits,
        alpha=law.alpha,
        alpha_low=finite(law.alpha - margin),
        alpha_high=finite(law.alpha + margin),
        c=finite(c),
        r2=finite(law.r2),
        target=target,
    )
