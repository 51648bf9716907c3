"""How well each forecast predicts the largest models of published ladders.

    python benchmarks/calibration.py ladders/runs.csv ladders/tasks.csv

docs/forecasts.md describes the tables. Each source counts alike, and is predicted with
constants that were tuned without it. Among the paper's ladders, a family counts as a source.
"""

import sys
import warnings
from dataclasses import replace
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pandas as pd

import accuracy
import planning
import ranklaw
from ranklaw import paper
from ranklaw.analysis.laws.methods import CALIBRATED
from ranklaw.analysis.series.loading import load_series
from ranklaw.analysis.series.request import Request
from ranklaw.analysis.views.source import Source
from ranklaw.questions.backtest import backtests_of

COVERAGE = {"losses": 0.95, "joint": 0.95, "rates": 0.99}  # Rates stand for any rate.
# Measured with ranklaw. They do not flatten yet, so they widen the interval, and set no bend.
SMALL = "small Pythia"
NO_USUAL_SLOPE = replace(CALIBRATED, rbp=replace(CALIBRATED.rbp, usual=0))
POOLED = ("rates", "rbp")  # With so few sources, each backtest counts alike.
SPREADS = {
    "losses": np.arange(0, 61) / 100,
    "rates": np.arange(0, 61) / 100,
    "rbp": np.arange(0, 61) / 100,
    "joint": np.arange(0, 61) / 1000,
}
CANDIDATES = {
    "losses": [{"bend": b, "doubt": d} for b, d in product([0.05, 0.1, 0.15], [0.04, 0.08])],
    "rates": [{"bend": b / 100, "doubt": d} for b, d in product(range(30, 61, 2), [0, 0.3])],
    "rbp": [{"bend": b, "usual": u} for b, u in product([0.5, 0.7, 0.9], [0.1, 0.11, 0.12])],
    "joint": [{"corner": c, "poorest": p} for c, p in product([0, -0.5, -1], [0.25, 1])],
}


def read_runs(path):
    runs = pd.read_csv(path).query("metric == 'cross_entropy'")
    runs = runs.assign(params=runs.params.fillna(runs.total_params), cross_entropy=runs.value)
    return runs.drop(columns=["metric", "value"])


def grids(runs):
    """Each series with several token counts per size, and its source."""
    varied = runs[runs.regime.isin(["grid", "checkpoints"])]
    for (source, _), rows in varied.groupby(["source", "regime"]):
        for series in load_series(Source.open(rows), Request(joint=True)):
            if series.distinct_sizes > 3:
                yield source, series


def loss_ladders(runs):
    """Each one-axis series, and each row of a grid with equal tokens or tokens per parameter."""
    finished = runs[runs.regime != "checkpoints"]
    for (source, regime, *_), rows in finished.groupby(["source", "regime", "family", "corpus"]):
        alike = [rows.training_tokens, rows.training_tokens / rows.total_params]
        cuts = [np.log(values).round(1) for values in alike] if regime == "grid" else ["regime"]
        for part in (part for cut in cuts for _, part in rows.groupby(cut)):
            if part.params.nunique() > 3:
                yield (
                    source,
                    load_series(Source.open(part.drop(columns="training_tokens")), Request())[0],
                )


def rate_ladders():
    small = load_series(Source.open(Path(__file__).parent / "data" / "small_pythia.csv"), Request())
    published = load_series(Source.open(paper.FOLDER / "points.csv"), Request())
    return [(s.family, s) for s in published if s.quantity.k <= 100] + [
        (SMALL, series) for series in small
    ]


def backtests(ladders, method="calibrated", known=CALIBRATED):
    """The error and the half-width, in log(loss)."""
    rows = [
        (source, np.log1p(test.error), np.log((test.predicted_high or np.inf) / test.predicted))
        for source, series in ladders
        for test in backtests_of(series, method, known)
    ]
    return pd.DataFrame(rows, columns=["source", "miss", "margin"])


def summary(tests, by_source=True):
    """The count, the mean error, the coverage, and the median half-width."""
    weights = (
        1 / tests.groupby("source").miss.transform("size") if by_source else tests.miss * 0 + 1
    )
    return (
        len(tests),
        np.average(np.abs(np.expm1(tests.miss)), weights=weights),
        np.average(tests.miss.abs() <= tests.margin, weights=weights),
        np.quantile(tests.margin, 0.5, weights=weights, method="inverted_cdf"),
    )


class Tuning:
    """Picks the candidate with the least error, then the least spread that covers enough."""

    def __init__(self, kind, ladders):
        self.kind, self.tests = kind, []
        for candidate in CANDIDATES[kind]:
            narrow, wide = (
                backtests(ladders, known=self.known({**candidate, "spread": spread}))
                for spread in (0, 1)
            )
            self.tests.append(narrow.assign(per_spread=wide.margin**2 - narrow.margin**2))

    def known(self, constants):
        # Other rates have no usual slope, so their constants are tuned without RBP's.
        known = NO_USUAL_SLOPE if self.kind == "rates" else CALIBRATED
        return replace(known, **{self.kind: replace(getattr(known, self.kind), **constants)})

    def choose(self, without=None):
        seen = [tests[tests.source != without] for tests in self.tests]
        errors = [
            summary(tests[tests.source != SMALL], self.kind not in POOLED)[1] for tests in seen
        ]
        best = int(np.argmin(errors))
        if self.kind == "rbp":  # With so few sources, one backtest would decide the coverage.
            return best, float(min(SPREADS["rbp"], key=lambda s: score(widened(seen[best], s))))
        coverage = [summary(widened(seen[best], spread))[2] for spread in SPREADS[self.kind]]
        return best, float(SPREADS[self.kind][np.argmax(np.array(coverage) >= COVERAGE[self.kind])])

    def on_all(self):
        best, spread = self.choose()
        return getattr(self.known({**CANDIDATES[self.kind][best], "spread": spread}), self.kind)

    def held_out(self):
        parts = []
        for source in self.tests[0].source.unique():
            best, spread = self.choose(without=source)
            parts.append(widened(self.tests[best].query("source == @source"), spread))
        return pd.concat(parts)


def score(tests):
    """The interval score at 95%, by source: the half-width, and 20 times any distance beyond it."""
    beyond = (tests.miss.abs() - tests.margin).clip(lower=0)
    return (tests.margin + 20 * beyond).groupby(tests.source).mean().mean()


def widened(tests, spread):
    return tests.assign(margin=np.sqrt(tests.margin**2 + spread**2 * tests.per_spread))


def versus(runs):
    """Each pair of gadre's recipes on each corpus, from sizes up to a quarter of the 6.9B."""
    rows = []
    for _, recipes in runs.query("source == 'gadre'").groupby("corpus"):
        largest = recipes[recipes.params == recipes.params.max()].set_index("family")
        small = recipes[recipes.params <= recipes.params.max() / 4]
        run = {"size": largest.params.iloc[0], "training_tokens": largest.training_tokens.iloc[0]}
        alone = {row.family: row for row in ranklaw.forecast(small, **run)}
        for ours, theirs in (pair for pair in permutations(alone, 2) if pair[0] < pair[1]):
            (row,) = ranklaw.forecast(
                small[small.family.isin([ours, theirs])], **run, versus=theirs
            )
            truth = largest.cross_entropy[ours] - largest.cross_entropy[theirs]
            apart = sum(
                alone[f].cross_entropy_high - alone[f].cross_entropy_low for f in (ours, theirs)
            )
            rows.append(
                {
                    "verdict": row.standing != "too close to tell",
                    "right": row.difference * truth > 0,
                    "covered": row.difference_low <= truth <= row.difference_high,
                    "narrowing": (row.difference_high - row.difference_low) / apart,
                }
            )
    return pd.DataFrame(rows)


def main(path):
    runs = read_runs(path)
    kinds = {
        "joint": ("Joint law", list(grids(runs)), {"line": "plain"}),
        "losses": ("Size alone", list(loss_ladders(runs)), {"line": "line", "floor": "floor"}),
        "rbp": ("The paper's RBP", rate_ladders(), {"line": "line", "floor": "floor"}),
        "rates": ("The same, as any other rate", rate_ladders(), {}),
    }
    print("| Ladders | Method | Backtests | Mean error | Coverage | Median half-width |")
    print("| --- " * 6 + "|")
    details = []
    for kind, (title, ladders, methods) in kinds.items():
        tuning = Tuning(kind, ladders)
        results = {name: backtests(ladders, method) for method, name in methods.items()}
        results["calibrated"] = held_out = tuning.held_out()
        for name, tests in results.items():
            figures = summary(tests[tests.source != SMALL], by_source=kind not in POOLED)
            print("| {} | {} | {} | {:.2%} | {:.0%} | {:.3f} |".format(title, name, *figures))
        errors = (
            "{} {:.1%} ({:.0%} covered)".format(source, *summary(tests)[1:3])
            for source, tests in held_out.groupby("source")
        )
        tuned = summary(
            backtests([ladder for ladder in ladders if ladder[0] != SMALL]), kind not in POOLED
        )
        details.append(
            f"{title}: {', '.join(errors)}. "
            f"Tuned on all: {tuning.on_all()}, erring by {tuned[1]:.2%}"
        )
    pairs = versus(runs)
    print("", *details, sep="\n")
    print(
        f"--versus gives a verdict on {pairs.verdict.sum()} of {len(pairs)} pairs, of which "
        f"{pairs.right[pairs.verdict].sum()} are right. Its interval covers {pairs.covered.sum()}, "
        f"and is {pairs.narrowing.median():.0%} as wide as the two separate ones together."
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", ranklaw.RanklawWarning)
    main(sys.argv[1])
    accuracy.main(sys.argv[2])
    planning.main(Path(sys.argv[1]).resolve().parents[1], read_runs(sys.argv[1]))
