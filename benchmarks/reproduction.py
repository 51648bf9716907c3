"""The tables of docs/reproduction.md, from a store scored under the paper's protocol.

python benchmarks/reproduction.py STORE
"""

import sys
import warnings

import numpy as np
import pandas as pd

import ranklaw
import ranklaw.paper
from ranklaw.quantities import format_size

FEWEST_SUCCESSES = 30


def show(header, rows):
    for cells in header, ["---"] * len(header), *rows:
        print("| " + " | ".join(map(str, cells)) + " |")
    print()


def points(store):
    ours = ranklaw.metrics(store, [1, 10, 50, 100]).to_frame()
    paper = pd.read_csv(ranklaw.paper.FOLDER / "points.csv")
    both = ours.merge(paper, "left", ["corpus", "model", "params", "k"]).query(
        "corpus == 'humaneval'"
    )
    for model, rows in both.groupby("model", sort=False):
        losses = -np.log(rows.rbp)
        gap = (losses / rows.neg_log_rbp - 1).abs().max()
        yield (
            model.partition("/")[2],
            *map("{:.4f}".format, losses),
            "–" if np.isnan(gap) else f"{gap:.2%}",
        )


def laws(store):
    for law in ranklaw.fit(store):
        if law.r2 is None:
            continue
        paper = ranklaw.paper.law_over_size(law.corpus, law.family, law.k)
        gap = f"{law.gap:+.3f} [{law.gap_low:+.3f}, {law.gap_high:+.3f}]" if law.k == 1 else ""
        alpha = f"{law.alpha:.3f} [{law.alpha_low:.3f}, {law.alpha_high:.3f}]"
        yield (
            law.family,
            law.corpus,
            law.k or "CE",
            alpha,
            f"{law.r2:.3f}",
            "{:.3f}, {:.3f}".format(*paper),
            gap,
        )


def limits_and_ranks(store):
    fits, sweep = ranklaw.lognormal(store).to_frame(), ranklaw.sweep(store)
    for corpus, rows in fits.groupby("corpus"):
        errors = (
            f"{e.min():+.0%} to {e.max():+.0%}"
            for e in (rows.neg_log_rbp_error, rows.cross_entropy_error)
        )
        count = f"{(rows.verdict == 'lognormal').sum()} of {len(rows)}"
        yield corpus, f"{sweep.where(corpus=corpus, family='Pythia')[0].k_limit:,}", count, *errors


def shifted(store):
    fits = ranklaw.lognormal(store, form="shifted").to_frame()
    for corpus, rows in fits.groupby("corpus"):
        errors = rows[["neg_log_rbp_error", "error_up_to_10", "error_at_100"]].abs()
        within = (errors <= [0.03, 0.05, 0.12]).all(axis=1).sum()
        yield corpus, *map("{:.1%}".format, errors.max()), f"{within} of {len(rows)}"


def surfaces(store):
    for source, name in (
        (store, "{1} on {0}"),
        (ranklaw.paper.FOLDER / "points.csv", "The paper's {1} on {0}"),
    ):
        rows = ranklaw.surface(source).to_frame().query("family == 'Pythia'")
        for ladder, own in rows.groupby(["corpus", "family"]):
            small, nats = own[own.k <= 100], own[own.metric == "cross_entropy"]
            limits = [own.k[own[key].isin([True])].max() for key in ("holds", "holds_predicted")]
            yield (
                name.format(*ladder),
                f"{(small.alpha - small.alpha_predicted).abs().max():.3f}",
                "".join(f"{row.alpha:.3f}, {row.alpha_predicted:.3f}" for row in nats.itertuples())
                or "–",
                "{:,.0f}, {:,.0f}".format(*limits) if len(nats) else "–",
                *(f"{small[key].mean():.1%}" for key in ("backtest_error", "calibrated_error")),
            )


def streaks(store):
    rows = ranklaw.emergence(store, [1, 10, 100], [16, 32]).to_frame()
    for (corpus, n), part in rows[rows.successes >= FEWEST_SUCCESSES].groupby(["corpus", "n"]):
        errors = [
            (np.log(part[h]) / np.log(part.measured) - 1).abs()
            for h in ("independent", "correlated")
        ]
        cells = (f"{error.median():.0%} / {error.max():.0%}" for error in errors)
        yield corpus, n, len(part), *cells, (errors[1] <= 0.2).sum()


def backtests(store):
    for method in "line", "calibrated":
        tests = ranklaw.backtest(store, [1, 10, 50, 100], method=method).where(metric="rbp")
        for size, rows in tests.to_frame().groupby("size"):
            errors = f"{rows.error.abs().mean():.1%}", f"{rows.covered.mean():.0%}"
            yield format_size(size), method, len(rows), *errors


if __name__ == "__main__":
    store = sys.argv[1]
    warnings.simplefilter("ignore", ranklaw.RanklawWarning)  # SmolLM2 is too short to fit.
    show(
        ["Model", "k = 1", "k = 10", "k = 50", "k = 100", "Largest gap to the paper"], points(store)
    )
    show(["Family", "Corpus", "k", "α", "R²", "Paper's α, R²", "α − α(CE)"], laws(store))
    header = [
        "Corpus",
        "Law holds to k",
        "Lognormal verdicts",
        "Error in −log RBP_1",
        "Error in CE",
    ]
    show(header, limits_and_ranks(store))
    show(["Corpus", "k = 1", "k ≤ 10", "k = 100", "Within 3%, 5% and 12%"], shifted(store))
    header = ["Ladder", "Gap in α, k ≤ 100", "α(CE), implied", "Holds to k, implied"]
    show([*header, "Backtest error", "Calibrated"], surfaces(store))
    show(["Corpus", "N", "Cases", "Independent", "Correlated", "Within 20%"], streaks(store))
    show(["Predicted S", "Forecast", "Backtests", "Mean error", "Coverage"], backtests(store))
