"""`lognormal`: its function, and how it is shown."""

from collections.abc import Sequence

import numpy as np

from ranklaw.analysis.views.source import Source
from ranklaw.conditions import Where
from ranklaw.drawing.grid import Figures, Grid
from ranklaw.drawing.marks import (
    SIZE_LABEL,
    arrays,
    legend_entry,
    model_label,
    shortened,
    styles,
    thinned,
)
from ranklaw.grouping import grouped_by
from ranklaw.options.defaults import DEFAULT_STORE, Form
from ranklaw.options.flags import Flag, check_choice
from ranklaw.options.reading import Store
from ranklaw.questions.common.columns import MISSING, NAME, Column, detail, label
from ranklaw.questions.common.question import Display, Question, Rows
from ranklaw.questions.lognormal.fits import Histogram, RankFit, rank_fits
from ranklaw.results import Results


def lognormal(
    store: Store = DEFAULT_STORE, *, form: Form = "paper", min_context: int = 0, where: Where = ()
) -> Results[RankFit]:
    """Fit each measurement's ranks, in the paper's form or in the shifted one, which fits."""
    check_choice("form", form, Form)
    return rank_fits(Source.open_store(store, where, min_context), form)


def _rank_fit(first: RankFit, rows: Rows) -> str:
    errors = [abs(row.neg_log_rbp_error) for row in rows if row.neg_log_rbp_error is not None]
    if not errors:
        return "The ranks vary too little for a distribution to be fitted."
    limits = len(rows.where(verdict="power-law limit"))
    caveat = f", and is no better than a power law for {limits} of {len(rows)}" if limits else ""
    form = "The paper's" if first.form == "paper" else "The shifted"
    return f"{form} lognormal misses −log RBP at k = 1 by up to {max(errors):.1%}{caveat}."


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
            legend_entry(panel, "shifted lognormal", ls="-")
            legend_entry(panel, "the paper's", ls=":")
    yield from grid.finish(
        "rank_distributions", "Each ladder’s smallest and largest model (Figure 8c)."
    )


def lognormal_figures(fits: Results[RankFit], papers_fits: Results[RankFit]) -> Figures:
    """The paper's Figures 8a and 8b, and the shifted form's parameters."""
    losses, shapes = Grid(), Grid()
    papers, shifted = (grouped_by(form, "corpus", "family") for form in (papers_fits, fits))
    ladders = [ladder for ladder in papers if len({row.params for row in papers[ladder]}) > 1]
    for (corpus, family), look in styles(ladders).items():
        ours = shifted[corpus, family]
        theirs = papers[corpus, family]
        name = f"{family} on {corpus}"
        if panel := losses.panel(name, "both losses, from the fitted ranks", SIZE_LABEL, "nats"):
            for loss, own in styles(["cross_entropy", "neg_log_rbp"]).items():
                title = "cross-entropy" if loss == "cross_entropy" else "−log RBP, k = 1"
                size, measured = arrays(ours, "params", loss)
                panel.plot(
                    size, np.where(measured > 0, measured, np.nan), **own, ls="", label=title
                )
                for rows, dashes in (ours, "-"), (theirs, ":"):
                    panel.plot(
                        *arrays(rows, "params", f"{loss}_predicted"), color=own["color"], ls=dashes
                    )
            legend_entry(panel, "shifted lognormal", ls="-")
            legend_entry(panel, "the paper's", ls=":")
        if ours[0].mu is None:
            continue
        for part, symbol in {"mu": "μ", "sigma": "σ", "shift": "s"}.items():
            if panel := shapes.panel(
                f"{symbol} over size",
                "RBP = Φ((log(k − 1 + s) − μ) / σ)",
                SIZE_LABEL,
                symbol,
                log_y=False,
            ):
                size, value, low, high = arrays(ours, "params", part, f"{part}_low", f"{part}_high")
                panel.plot(size, value, **look, label=shortened(name))
                panel.vlines(size, low, high, color=look["color"], lw=0.8)
    yield from losses.finish(
        "lognormal_losses", "Measured losses, and what each form implies (Figure 8a, b)."
    )
    yield from shapes.finish("lognormal_parameters", "The shifted form’s parameters.")


LOGNORMAL = Question(
    lognormal,
    "--form shifted",
    [Flag("form", Form, "The paper's density, or the shifted one.")],
    [
        Display(
            RankFit,
            "Rank distributions",
            [
                *NAME,
                label("form"),
                Column("verdict", "fit", lambda v: MISSING if v == "lognormal" else v),
                detail("mu", "μ", "{:.2f}"),
                detail("sigma", "σ", "{:.2f}"),
                Column("shift", "shift", "{:.2f}", is_bare=True),
                Column("neg_log_rbp_error", "k = 1", "{:+.1%}", "the error in −log RBP there"),
                detail("error_up_to_10", "k ≤ 10", "{:+.1%}"),
                detail("error_at_100", "k = 100", "{:+.1%}"),
                detail(
                    "cross_entropy_error", "CE", "{:+.0%}", "the entropy's error as cross-entropy"
                ),
            ],
            _rank_fit,
        )
    ],
)
