"""The share of windows of N tokens that lie wholly in the top k, and what two models give."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ranklaw.analysis.measures.streaks import count_streaks
from ranklaw.analysis.series.points import Point
from ranklaw.analysis.stats.mixture import FITTED_NS, Mixture
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import OfAModel, View
from ranklaw.drawing.grid import Figures, Grid
from ranklaw.drawing.marks import arrays, model_label, styles
from ranklaw.grouping import grouped_by
from ranklaw.models.names import short_name
from ranklaw.quantities import counted, format_rate
from ranklaw.questions.common.columns import NAME, Column, key, label
from ranklaw.questions.common.phrases import Subjects, place_name, scope, spread, with_interval
from ranklaw.questions.common.question import Display, Rows
from ranklaw.results import Results, finite

_FEWEST_SUCCESSES = 20


@dataclass(frozen=True, kw_only=True)
class Emergence(OfAModel):
    """The share of all windows of n tokens, inside one document, that lie wholly in the top k."""

    k: int
    n: int
    windows: int
    successes: int
    measured: float | None  # None where no document is that long.
    measured_low: float | None
    measured_high: float | None
    independent: float  # The paper's RBP^n.
    correlated: float | None  # From easy and hard stretches, fitted on n ≤ 8.


@dataclass(frozen=True)
class Observation:
    row: Emergence
    measured: Point
    correlated_loss: float  # Kept as a loss, since the rate of a long streak underflows.


def streak_rates(store: Source, ks: list[int], ns: list[int]) -> Results[Emergence]:
    return Results(seen.row for view in store.views() for seen in observe(view, ks, ns))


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


def _longest_seen(rows: Rows) -> int:
    """The longest streak that is common enough to quote, or else the shortest."""
    return max((row.n for row in rows if row.successes >= _FEWEST_SUCCESSES), default=rows[0].n)


def _emergence(first: Emergence, rows: Rows) -> str:
    own = rows.where(corpus=first.corpus, family=first.family, k=first.k)
    own = own.where(model=own[-1].model)
    row = own.where(n=_longest_seen(own))[-1]
    if row.measured is None:
        return f"No document of {row.corpus} has {counted(row.n, 'token')} to rank in a row."
    return (
        f"On {row.corpus}, {short_name(row.model)} ranks {counted(row.n, 'true token')} in a row "
        f"{place_name(row.k)} "
        f"{with_interval(row, 'measured', format_rate)} of the time, where independent hits "
        f"would give {format_rate(row.independent)}."
    )


def _all_emergences(subjects: Subjects) -> str:
    first = next(iter(subjects.values()))[0]
    last = {name: rows.where(model=rows[-1].model, k=first.k) for name, rows in subjects.items()}
    n = min(map(_longest_seen, filter(None, last.values())))
    rates = {name: row.measured for name, own in last.items() for row in own.where(n=n)}
    return (
        f"Over {scope(subjects)}, the largest model ranks {counted(n, 'true token')} in a row "
        f"{place_name(first.k)} {spread(rates, format_rate)} of the time."
    )


def streak_figures(results: Results[Emergence]) -> Figures:
    """How far independence is from the truth, for each corpus's largest model."""
    grid, (dots, solid, dotted) = Grid(), styles(range(3)).values()
    seen = [row for row in results if row.k == 1 and row.measured not in (None, 0, 1)]
    for corpus, rows in grouped_by(seen, "corpus").items():
        top = max(rows, key=lambda row: row.params)
        if panel := grid.panel(
            f"{model_label(top)} on {corpus}",
            "the chance p of N first choices in a row",
            "N",
            "−log p",
        ):
            own = [row for row in rows if (row.model, row.family) == (top.model, top.family)]
            n, *rates = arrays(own, "n", "measured", "correlated", "independent")
            with np.errstate(divide="ignore"):
                measured, correlated, independent = -np.log(rates)
            panel.plot(n, measured, ls="", **dots, label="measured", zorder=3)
            panel.plot(n, correlated, color=solid["color"], label="correlated hits")
            panel.plot(n, independent, color=dotted["color"], ls=":", label="independent: RBP^N")
    yield from grid.finish(
        "streaks", "Measured success beside both models, wherever there was a success."
    )


STREAKS = Display(
    Emergence,
    "N tokens in a row",
    [
        *NAME,
        label("k"),
        key("n", "N"),
        Column("successes", "successes", "{:,}"),
        Column("measured", "measured", format_rate),
        Column("independent", "independent", format_rate, "RBP^N, as in the paper"),
        Column("correlated", "correlated", format_rate, "from easy and hard stretches of text"),
    ],
    _emergence,
    _all_emergences,
)
