"""How the chance of N true tokens in a row grows with size."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

import numpy as np

from ranklaw.analysis.laws.fits import power_law
from ranklaw.analysis.laws.ladder_laws import LadderLaws
from ranklaw.analysis.laws.methods import Verdict
from ranklaw.analysis.series.points import Point, Series
from ranklaw.analysis.stats.resampling import bounded
from ranklaw.analysis.views.ladders import as_ladders
from ranklaw.analysis.views.source import Source
from ranklaw.drawing.grid import Figures, Grid
from ranklaw.drawing.marks import RATE, SIZE_LABEL, arrays, legend_entry, ramp
from ranklaw.errors import NotApplicableError, note
from ranklaw.grouping import grouped_by
from ranklaw.quantities import counted, format_size
from ranklaw.questions.common.columns import (
    ALPHA,
    LADDER,
    R2,
    SIZE,
    Column,
    key,
    label,
    unless_plain,
)
from ranklaw.questions.common.phrases import Subjects, ladder_name, scope, spread
from ranklaw.questions.common.question import PER_LADDER, Display, Rows
from ranklaw.questions.emergence.streaks import Emergence, Observation, observe
from ranklaw.questions.forecast.forecaster import Forecaster
from ranklaw.results import Results, check_rate, finite
from ranklaw.traits import Quantity

Hits = Literal["independent", "correlated"]


_MOST_EMERGENCE_FIGURES = 4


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
    c = law.c * (n if hits == "independent" else 1)
    return EmergenceLaw(
        corpus=series.corpus,
        family=series.family,
        k=k,
        n=n,
        hits=hits,
        **bounded("alpha", *law.alpha_with_bounds()),
        c=finite(c),
        r2=finite(law.r2),
        target=target,
    )


def _emergence_law(first: EmergenceLaw, rows: Rows) -> str:
    own = rows.where(corpus=first.corpus, family=first.family, k=first.k)
    if not (reached := [row for row in own if row.params]):
        return (
            f"For {ladder_name(first)}, no N reaches {first.target:.0%} at a size that the runs "
            "support."
        )
    row = reached[-1]
    return (
        f"For {ladder_name(row)}, a run of {counted(row.n, 'token')} reaches {row.target:.0%} by "
        f"about {format_size(row.params)} non-embedding parameters."
    )


def _all_emergence_laws(subjects: Subjects) -> str:
    first = next(iter(subjects.values()))[0]
    longest = {
        name: max((r.n for r in rows.where(k=first.k) if r.params), default=0)
        for name, rows in subjects.items()
    }
    return (
        f"Over {scope(subjects)}, the most tokens in a row that are forecast to reach "
        f"{first.target:.0%} go {spread(longest, str)}."
    )


def emergence_figures(results: Results[EmergenceLaw], streaks: Results[Emergence]) -> Figures:
    """The paper's Figure 7, a figure for each of the longest ladders."""
    measured = grouped_by(streaks, "corpus", "family")
    ladders = sorted(
        grouped_by(results, "corpus", "family").items(),
        key=lambda item: -len(measured[item[0]]),
    )
    colours = ramp(sorted({row.n for row in streaks}))
    for number, ((corpus, family), laws) in enumerate(islice(ladders, _MOST_EMERGENCE_FIGURES), 1):
        grid, rows = Grid(), grouped_by(measured[corpus, family], "k", "n")
        (known,) = arrays(measured[corpus, family], "params")
        sizes = np.geomspace(known.min() / 3, known.max() * 1000, 60)
        for k, at_k in grouped_by(laws, "k").items():
            alphas = [f", α = {law.alpha:.3f}" for law in at_k if law.hits == "independent"]
            formula = "−log p = C · N · S^−α" + "".join(alphas[:1])
            if panel := grid.panel(
                f"{family} on {corpus}, k = {k}",
                formula,
                SIZE_LABEL,
                f"N in a row{RATE}",
                log_y=False,
            ):
                for n, colour in colours.items():
                    if points := [row for row in rows[k, n] if row.windows]:
                        panel.plot(
                            *arrays(points, "params", "measured"),
                            "o",
                            color=colour,
                            label=f"N = {n}",
                        )
                        for law in (law for law in at_k if law.n == n):
                            dashes = "-" if law.hits == "correlated" else ":"
                            panel.plot(sizes, _success(law, sizes), color=colour, ls=dashes, lw=1)
                legend_entry(panel, "correlated", ls="-")
                legend_entry(panel, "independent", ls=":")
        yield from grid.finish(
            f"emergence_{number}", "Success over size (the paper’s Figure 7), on plain power laws."
        )


def _success(law: Any, sizes: Any) -> Any:
    return np.exp(-np.exp(np.log(law.c or np.nan) - law.alpha * np.log(sizes)))


STREAK_LAWS = Display(
    EmergenceLaw,
    "Emergence over size",
    [
        *LADDER,
        label("target"),
        label("k"),
        key("n", "N"),
        key("hits"),
        replace(ALPHA, meaning="−log success = C · S^−α"),
        Column("c", "C", "{:.3g}"),
        R2,
        replace(SIZE, header="S at target"),
        Column("verdict", "verdict", unless_plain),
    ],
    _emergence_law,
    _all_emergence_laws,
    per=PER_LADDER,
)
