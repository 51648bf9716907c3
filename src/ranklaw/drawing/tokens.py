"""Figures of what lies beneath the law: streaks, rank distributions, answers and positions."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from ranklaw.analysis.laws.forecasting.emergence import Emergence, EmergenceLaw
from ranklaw.analysis.measures.answers import AnswerRate
from ranklaw.analysis.measures.lognormal import Histogram, RankFit
from ranklaw.analysis.measures.metrics import Metrics
from ranklaw.drawing.grid import Figures, Grid
from ranklaw.drawing.marks import (
    RATE,
    axis_label,
    columns,
    key,
    label,
    model_label,
    name_points,
    ramp,
    styles,
    thinned,
)
from ranklaw.grouping import grouped_by
from ranklaw.results import Results
from ranklaw.traits import ALL_LENGTHS

_SIZE = axis_label("params")
_MOST_EMERGENCE_FIGURES = 4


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
        (known,) = columns(measured[corpus, family], "params")
        sizes = np.geomspace(known.min() / 3, known.max() * 1000, 60)
        for k, at_k in grouped_by(laws, "k").items():
            alphas = [f", α = {law.alpha:.3f}" for law in at_k if law.hits == "independent"]
            formula = "−log p = C · N · S^−α" + "".join(alphas[:1])
            if panel := grid.panel(
                f"{family} on {corpus}, k = {k}", formula, _SIZE, f"N in a row{RATE}", log_y=False
            ):
                for n, colour in colours.items():
                    if points := [row for row in rows[k, n] if row.windows]:
                        panel.plot(
                            *columns(points, "params", "measured"),
                            "o",
                            color=colour,
                            label=f"N = {n}",
                        )
                        for law in (law for law in at_k if law.n == n):
                            dashes = "-" if law.hits == "correlated" else ":"
                            panel.plot(sizes, _success(law, sizes), color=colour, ls=dashes, lw=1)
                key(panel, "correlated", ls="-")
                key(panel, "independent", ls=":")
        yield from grid.finish(
            f"emergence_{number}", "Success over size (the paper’s Figure 7), on plain power laws."
        )


def _success(law: Any, sizes: Any) -> Any:
    return np.exp(-np.exp(np.log(law.c or np.nan) - law.alpha * np.log(sizes)))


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
            n, *rates = columns(own, "n", "measured", "correlated", "independent")
            with np.errstate(divide="ignore"):
                measured, correlated, independent = -np.log(rates)
            panel.plot(n, measured, ls="", **dots, label="measured", zorder=3)
            panel.plot(n, correlated, color=solid["color"], label="correlated hits")
            panel.plot(n, independent, color=dotted["color"], ls=":", label="independent: RBP^N")
    yield from grid.finish(
        "streaks", "Measured success beside both models, wherever there was a success."
    )


def distribution_figures(
    papers: Sequence[tuple[RankFit, Histogram]], shifted: Sequence[tuple[RankFit, Histogram]]
) -> Figures:
    """The paper's Figure 8c, with both forms, for each ladder's smallest and largest model."""
    grid, fits = Grid(), [row for row, _ in papers]
    places = {id(row): index for index, row in enumerate(fits)}
    for (corpus, family), rows in grouped_by(fits, "corpus", "family").items():
        if panel := grid.panel(
            f"{family} on {corpus}", "the distribution of ranks", "rank", "frequency × rank"
        ):
            for row, look in styles(thinned(rows, 2)).items():
                for dashes, of_form in (":", papers), ("-", shifted):
                    _, bins = of_form[places[id(row)]]
                    seen = bins.measured > 0
                    if bins.fitted is not None:
                        panel.plot(
                            bins.ranks[seen],
                            (bins.fitted * bins.ranks)[seen],
                            color=look["color"],
                            ls=dashes,
                            lw=0.9,
                        )
                panel.plot(
                    bins.ranks[seen],
                    (bins.measured * bins.ranks)[seen],
                    ls="",
                    ms=2.5,
                    **look,
                    label=model_label(row),
                )
            key(panel, "shifted lognormal", ls="-")
            key(panel, "the paper's", ls=":")
    yield from grid.finish(
        "rank_distributions", "Each ladder’s smallest and largest model (Figure 8c)."
    )


def lognormal_figures(fits: Results[RankFit], papers_fits: Results[RankFit]) -> Figures:
    """The paper's Figures 8a and 8b, and the shifted form's parameters."""
    losses, shapes = Grid(), Grid()
    papers, shifted = (grouped_by(form, "corpus", "family") for form in (papers_fits, fits))
    ladders = [ladder for ladder in papers if len({row.params for row in papers[ladder]}) > 1]
    for (corpus, family), look in styles(ladders).items():
        ours, theirs, name = (
            shifted[corpus, family],
            papers[corpus, family],
            f"{family} on {corpus}",
        )
        if panel := losses.panel(name, "both losses, from the fitted ranks", _SIZE, "nats"):
            for loss, own in styles(["cross_entropy", "neg_log_rbp"]).items():
                title = "cross-entropy" if loss == "cross_entropy" else "−log RBP, k = 1"
                size, measured = columns(ours, "params", loss)
                panel.plot(
                    size, np.where(measured > 0, measured, np.nan), **own, ls="", label=title
                )
                for rows, dashes in (ours, "-"), (theirs, ":"):
                    panel.plot(
                        *columns(rows, "params", f"{loss}_predicted"), color=own["color"], ls=dashes
                    )
            key(panel, "shifted lognormal", ls="-")
            key(panel, "the paper's", ls=":")
        if ours[0].mu is None:
            continue
        for part, symbol in {"mu": "μ", "sigma": "σ", "shift": "s"}.items():
            if panel := shapes.panel(
                f"{symbol} over size",
                "RBP = Φ((log(k − 1 + s) − μ) / σ)",
                _SIZE,
                symbol,
                log_y=False,
            ):
                size, value, low, high = columns(
                    ours, "params", part, f"{part}_low", f"{part}_high"
                )
                panel.plot(size, value, **look, label=label(name))
                panel.vlines(size, low, high, color=look["color"], lw=0.8)
    yield from losses.finish(
        "lognormal_losses", "Measured losses, and what each form implies (Figure 8a, b)."
    )
    yield from shapes.finish("lognormal_parameters", "The shifted form’s parameters.")


def answer_figures(results: Results[AnswerRate]) -> Figures:
    grid = Grid()
    lengths = {row.answer_length for row in results} - {ALL_LENGTHS}
    colours = ramp(sorted(lengths, key=lambda length: int(length.partition("-")[0])))
    for (corpus, family, k), rows in grouped_by(results, "corpus", "family", "k").items():
        if panel := grid.panel(
            f"{family} on {corpus}",
            f"whole answers in the top {k}",
            _SIZE,
            f"rate{RATE}",
            log_y=False,
        ):
            for length, own in grouped_by(rows, "answer_length").items():
                size, rate, low, high = columns(own, "params", "rate", "rate_low", "rate_high")
                if length == ALL_LENGTHS:
                    panel.plot(size, rate, "s--", color="black", label="all answers", zorder=3)
                    panel.vlines(size, low, high, color="black", lw=0.8)
                    name_points(panel, [row.model for row in own], size, rate, "black")
                else:
                    panel.plot(size, rate, "o-", color=colours[length], label=f"{length} tokens")
    yield from grid.finish(
        "answers", "At k = 1, the share of prompts whose greedy decoding gives the answer."
    )


def position_figures(results: Results[Metrics], k: int) -> Figures:
    grid = Grid()
    for corpus, rows in grouped_by(results.where(k=k), "corpus").items():
        if panel := grid.panel(
            corpus, f"RBP at k = {k}, by context", "tokens seen, up to", f"RBP{RATE}", log_y=False
        ):
            models = grouped_by(sorted(rows, key=lambda row: row.params), "model", "family")
            for model, colour in ramp(thinned(list(models))).items():
                points = models[model]
                seen = [int(point.label.rpartition("-")[2]) for point in points]
                panel.plot(
                    seen,
                    *columns(points, "rbp"),
                    "o-",
                    ms=2.5,
                    color=colour,
                    label=model_label(points[0]),
                )
    yield from grid.finish("positions", "RBP by the number of tokens that the model could see.")
