"""The law over k for each model, and how much size a larger k is worth."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ranklaw.analysis.laws.fits import over_k, power_law
from ranklaw.analysis.series.loading import load_series
from ranklaw.analysis.series.points import Series
from ranklaw.analysis.series.request import Request
from ranklaw.analysis.stats.resampling import bounded
from ranklaw.analysis.views.source import Source
from ranklaw.conditions import Where
from ranklaw.drawing.grid import Figures, Grid
from ranklaw.drawing.marks import RBP_LOSS, arrays, model_label, ramp, thinned
from ranklaw.errors import NotApplicableError, RanklawError
from ranklaw.grouping import grouped_by
from ranklaw.models.names import short_name
from ranklaw.options.defaults import DEFAULT_STORE, SWEEP_KS
from ranklaw.options.reading import Columns, Counts, StoreOrTable
from ranklaw.questions.common.columns import R2, SIZE, Column, key, label
from ranklaw.questions.common.phrases import Subjects, scope, spread
from ranklaw.questions.common.question import PER_LADDER, Display, Question, Rows
from ranklaw.results import Results, Traced, finite
from ranklaw.traits import LARGEST_K


@dataclass(frozen=True)
class Tradeoff:
    """−log RBP_k = c · k^−alpha_k for one model, over k ≤ 100."""

    model: str
    corpus: str
    family: str
    params: float
    alpha_k: float
    alpha_k_low: float | None
    alpha_k_high: float | None
    c: float
    r2: float | None
    exchange_rate: float | None  # At constant RBP, ΔS/S = −exchange_rate · Δk/k.
    size_per_doubling: float | None  # Doubling k gains as much as a model this many times larger.


def tradeoff(
    source: StoreOrTable = DEFAULT_STORE,
    k: Counts | None = None,
    *,
    min_context: int = 0,
    where: Where = (),
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Results[Tradeoff]:
    """Fit each model's −log RBP_k as a power of k, and set that against the power of size."""
    opened = Source.open(source, where, columns, encoding, min_context=min_context)
    request = Request.of(k)
    if max(request.ks, default=0) > LARGEST_K:
        raise RanklawError(f"The law over k is fitted up to k = {LARGEST_K}. Drop the larger k.")
    ks = [k for k in SWEEP_KS if k <= LARGEST_K]
    all_series = load_series(opened, replace(request, store_ks=ks))
    small_k = [series.usable() for series in all_series if (series.quantity.k or 0) <= LARGEST_K]
    if not (fitted := [pair for ladder in over_k(small_k) for pair in _rows(ladder)]):
        raise NotApplicableError(f"No model has a usable RBP at two k ≤ {LARGEST_K}. Add more k.")
    return Traced(fitted)


def _rows(ladder: list[Series]) -> Iterator[tuple[Tradeoff, Series]]:
    # α itself grows with k. Its mean is what one joint fit over size and k would give.
    alphas = [power_law(series).alpha for series in ladder if series.distinct_sizes > 1]
    alpha = np.mean(alphas) if alphas and np.mean(alphas) > 0 else np.nan
    curves = defaultdict(list)
    for series in ladder:
        for point in series.points:
            curves[point.size, point.model].append(replace(point, size=series.quantity.k or 0))
    for (size, model), points in sorted(curves.items(), key=lambda curve: curve[0]):
        curve = replace(ladder[0], axis="k", points=points)
        if curve.distinct_sizes < 2:
            continue
        law = power_law(curve)
        with np.errstate(over="ignore"):
            per_doubling = np.exp2(law.alpha / alpha)
        row = Tradeoff(
            model=model,
            corpus=curve.corpus,
            family=curve.family,
            params=size,
            **bounded("alpha_k", *law.alpha_with_bounds()),
            c=law.c,
            r2=finite(law.r2),
            exchange_rate=finite(law.alpha / alpha),
            size_per_doubling=finite(per_doubling),
        )
        yield row, curve


def _tradeoff(first: Tradeoff, rows: Rows) -> str:
    row = rows.where(corpus=first.corpus, family=first.family)[-1]
    subject = f"For {short_name(row.model)} on {row.corpus}, doubling k"
    if row.size_per_doubling is None:
        return f"{subject} cuts −log RBP by {1 - 2**-row.alpha_k:.0%}."
    return f"{subject} gains as much as a model {row.size_per_doubling:.3g} times larger."


def _all_tradeoffs(subjects: Subjects) -> str:
    cuts = {name: 1 - 2 ** -rows[-1].alpha_k for name, rows in subjects.items()}
    gain = "the share of the largest model's −log RBP that doubling k removes"
    return f"Over {scope(subjects)}, {gain} goes {spread(cuts, '{:.0%}')}."


def tradeoff_figures(tradeoffs: Sequence[tuple[Tradeoff, Series]]) -> Figures:
    """The paper's Figure 9, with a ladder's models in one panel."""
    grid, curves = Grid(), dict(tradeoffs)
    for (corpus, family), own in grouped_by(curves, "corpus", "family").items():
        if panel := grid.panel(f"{family} on {corpus}", "−log RBP = C · k^−α_k", "k", RBP_LOSS):
            for row, colour in ramp(thinned(own)).items():
                ks, loss = arrays(curves[row].points, "size", "loss")
                name = f"{model_label(row)}: {row.alpha_k:.2f}"
                panel.plot(ks, loss, "o", color=colour, label=name)
                panel.plot(ks, row.c * ks**-row.alpha_k, color=colour)
    yield from grid.finish(
        "law_over_k", "α_k for up to eight models of each ladder (the paper’s Figure 9)."
    )


TRADEOFF = Question(
    tradeoff,
    "ranklaw-out",
    [],
    [
        Display(
            Tradeoff,
            "The law over k",
            [
                label("corpus"),
                key("model"),
                SIZE,
                Column("alpha_k", "α_k", "{:.3f}", "−log RBP falls as k^−α_k"),
                R2,
                Column("exchange_rate", "α_k / α", "{:.2f}"),
                Column("size_per_doubling", "2k is worth", "{:.3g}×", "this much more size"),
            ],
            _tradeoff,
            _all_tradeoffs,
            PER_LADDER,
        )
    ],
)
