"""Figures of what lies beneath the law: streaks, rank distributions, answers and positions."""

import numpy as np

from ranklaw.analysis.laws.emergence import sigmoid
from ranklaw.analysis.measures.answers import ALL_LENGTHS
from ranklaw.reporting.figures.canvas import (
    SIZE_LABEL,
    Figures,
    Grid,
    columns,
    label,
    ramp,
    set_axes,
    styles,
)
from ranklaw.reporting.study import Study


def emergence_figures(study: Study) -> Figures:
    """The paper's Figure 7, a figure per ladder."""
    ladders = dict.fromkeys((law.corpus, law.family) for law in study.emergence_laws)
    colours = ramp(sorted({row.n for row in study.emergence}))
    for number, (corpus, family) in enumerate(ladders, 1):
        laws = study.emergence_laws.where(corpus=corpus, family=family)
        rows = study.emergence.where(corpus=corpus, family=family)
        ks = list(dict.fromkeys(law.k for law in laws))
        grid = Grid([f"{family} on {corpus}, k = {k}" for k in ks])
        (measured_sizes,) = columns(rows, "params")
        sizes = np.geomspace(measured_sizes.min() / 3, measured_sizes.max() * 1000, 60)
        for panel, k in zip(grid.panels, ks, strict=True):
            for n, colour in colours.items():
                if points := [row for row in rows.where(k=k, n=n) if row.windows]:
                    panel.plot(
                        *columns(points, "params", "measured"), "o", color=colour, label=f"N = {n}"
                    )
                    for law in laws.where(k=k, n=n):
                        dashes = "-" if law.hits == "correlated" else ":"
                        panel.plot(sizes, sigmoid(law, sizes), color=colour, ls=dashes, lw=1)
            for law in laws.where(k=k, hits="independent")[:1]:
                fit = f"joint fit: α = {law.alpha:.3f}" + (f", R² = {law.r2:.3f}" if law.r2 else "")
                panel.text(0.02, 0.99, fit, transform=panel.transAxes, va="top", fontsize=7.5)
            set_axes(panel, SIZE_LABEL, "success p", log_y=False)
            panel.set_ylim(-0.03, 1.12)
        grid.key("correlated", ls="-")
        grid.key("independent", ls=":")
        yield f"emergence_{number}", grid.finish()


def streak_figures(study: Study) -> Figures:
    """How far independence is from the truth, for each corpus's largest model."""
    largest = {
        r.corpus: r
        for r in sorted(study.emergence, key=lambda row: row.params)
        if r.k == 1 and r.measured not in (None, 0, 1)
    }
    if not largest:
        return
    grid = Grid([f"{row.model.rpartition('/')[2]} on {row.corpus}" for row in largest.values()])
    dots, solid, dotted = styles(range(3)).values()
    for panel, top in zip(grid.panels, largest.values(), strict=True):
        rows = study.emergence.where(corpus=top.corpus, family=top.family, model=top.model, k=1)
        n, *rates = columns(
            [row for row in rows if row.successes], "n", "measured", "correlated", "independent"
        )
        with np.errstate(divide="ignore"):
            measured, correlated, independent = -np.log(rates)
        panel.plot(n, measured, ls="", **dots, label="measured", zorder=3)
        panel.plot(n, correlated, color=solid["color"], label="correlated hits")
        panel.plot(n, independent, color=dotted["color"], ls=":", label="independent hits")
        set_axes(panel, "tokens in a row N", "−log p at k = 1")
    yield "streaks", grid.finish()


def lognormal_figures(study: Study) -> Figures:
    """The paper's Figures 8a and 8b."""
    corpora = styles(row.corpus for row in study.rank_fits)
    families = styles(row.family for row in study.rank_fits)
    grid = Grid(
        [f"{corpus}: {what}" for corpus in corpora for what in ("measured", "as fitted")], 2
    )
    for index, corpus in enumerate(corpora):
        for panel, suffix in zip(grid.panels[2 * index :], ("", "_predicted"), strict=False):
            for family, style in families.items():
                if rows := study.rank_fits.where(corpus=corpus, family=family):
                    size, nats, loss = columns(
                        rows, "params", f"cross_entropy{suffix}", f"neg_log_rbp{suffix}"
                    )
                    panel.plot(size, nats, **style, ls="--", mfc="white")
                    panel.plot(size, loss, **style, label=label(family))
        measured, fitted = grid.panels[2 * index : 2 * index + 2]
        limits = [*measured.dataLim.intervaly, *fitted.dataLim.intervaly]
        limits = [limit for limit in limits if 0 < limit < np.inf] or [1]
        for panel in measured, fitted:
            panel.set_ylim(min(limits) / 1.15, max(limits) * 1.15)
            panel.set_xlim(*_size_range(study))
            set_axes(panel, SIZE_LABEL, "nats")
    grid.key("−log RBP at k = 1", ls="-")
    grid.key("cross-entropy", ls="--")
    yield "lognormal_losses", grid.finish()


def distribution_figures(study: Study) -> Figures:
    """The paper's Figure 8c."""
    corpora = styles(row.corpus for row in study.rank_fits)
    models = list(dict.fromkeys((row.model, row.family) for row in study.rank_fits))
    grid = Grid([model for model, _ in models])
    for row, histogram in zip(study.rank_fits, study.histograms, strict=True):
        panel, style = grid.panels[models.index((row.model, row.family))], corpora[row.corpus]
        seen = histogram.measured > 0
        panel.plot(
            histogram.ranks[seen],
            histogram.measured[seen],
            ls="",
            ms=2.5,
            **style,
            label=label(row.corpus),
        )
        if histogram.fitted is not None:
            panel.plot(histogram.ranks[seen], histogram.fitted[seen], color=style["color"], lw=0.9)
        set_axes(panel, "rank", "frequency")
    yield "rank_distributions", grid.finish()


def parameter_figures(study: Study) -> Figures:
    if lognormals := study.rank_fits.where(verdict="lognormal"):
        grid = Grid(["location", "width"])
        ladders = styles((row.corpus, row.family) for row in lognormals)
        for (corpus, family), style in ladders.items():
            rows = lognormals.where(corpus=corpus, family=family)
            for panel, name, symbol in zip(grid.panels, ("mu", "sigma"), "μσ", strict=True):
                size, value, low, high = columns(
                    rows, "params", name, f"{name}_low", f"{name}_high"
                )
                panel.plot(size, value, **style, label=label(f"{family} on {corpus}"))
                panel.vlines(size, low, high, color=style["color"], lw=0.8)
                set_axes(panel, SIZE_LABEL, symbol, log_y=False)
        yield "lognormal_parameters", grid.finish()


def answer_figures(study: Study) -> Figures:
    if not study.answers:
        return
    places = list(dict.fromkeys((row.corpus, row.family, row.k) for row in study.answers))
    grid = Grid([f"{family} on {corpus}, k = {k}" for corpus, family, k in places])
    lengths = {row.answer_length for row in study.answers} - {ALL_LENGTHS}
    colours = ramp(sorted(lengths, key=lambda length: int(length.partition("-")[0])))
    for panel, (corpus, family, k) in zip(grid.panels, places, strict=True):
        for length, colour in [*colours.items(), (ALL_LENGTHS, "black")]:
            if rows := study.answers.where(corpus=corpus, family=family, k=k, answer_length=length):
                size, rate, low, high = columns(rows, "params", "rate", "rate_low", "rate_high")
                if length == ALL_LENGTHS:
                    panel.plot(size, rate, "s--", color=colour, label="all answers")
                    panel.vlines(size, low, high, color=colour, lw=0.8)
                else:
                    panel.plot(size, rate, "o-", color=colour, label=f"length {length}")
        set_axes(panel, SIZE_LABEL, "whole answer in the top k", log_y=False)
    yield "answers", grid.finish()


def position_figures(study: Study) -> Figures:
    rows = study.by_position.where(k=study.ks[0])
    corpora = list(dict.fromkeys(row.corpus for row in rows))
    grid = Grid(corpora)
    colours = ramp((row.model, row.family) for row in sorted(rows, key=lambda row: row.params))
    for panel, corpus in zip(grid.panels, corpora, strict=True):
        for (model, family), colour in colours.items():
            if points := rows.where(corpus=corpus, model=model, family=family):
                seen = [int(str(point.position).rpartition("-")[2]) for point in points]
                panel.plot(
                    seen, *columns(points, "rbp"), "o-", ms=2.5, color=colour, label=label(model)
                )
        set_axes(panel, "tokens of context, up to", f"RBP at k = {study.ks[0]}", log_y=False)
    yield "positions", grid.finish()


def _size_range(study: Study) -> tuple[float, float]:
    sizes = [row.params for row in study.rank_fits]
    return min(sizes) / 1.5, max(sizes) * 1.5
