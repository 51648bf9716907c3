"""The backtest of accuracy forecasts, which calibration.py runs.

The targets are each ladder's runs with at least a third of its greatest compute. Each is predicted
from the runs of up to a quarter, or a sixteenth, of its size, if those have three sizes.
"""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from ranklaw.analysis.laws.methods import CALIBRATED, Run, predictor, with_runs_below_chance
from ranklaw.analysis.series.loading import load_series
from ranklaw.analysis.series.request import Request
from ranklaw.analysis.stats.accuracy import AccuracyCalibration
from ranklaw.analysis.views.source import Source

STEPS = {"a quarter": 3.9, "a sixteenth": 15.6}  # A little less, since sizes are not round.
USUAL_SLOPES, DOUBTS = [0.15, 0.2, 0.25, 0.3, 0.35], [0.05, 0.1, 0.15, 0.2, 0.25]
MISSES = 0.02  # Aimed at on the sources at hand, so that 5% may hold on others.


def cases(tasks, step):
    """The source, the smaller runs, the run to predict and its accuracy."""
    for source, rows in tasks.rename(columns={"task": "corpus"}).groupby("source"):
        for series in load_series(
            Source.open(rows),
            Request(metric="accuracy", repeats="mean"),
            for_its_law=lambda series: series,
        ):
            series = with_runs_below_chance(series, "calibrated")
            most = max(point.size * point.training_tokens for point in series.points)
            for target in series.points:
                smaller = series.up_to(target.size / step)
                if target.size * target.training_tokens >= most / 3 and smaller.distinct_sizes > 2:
                    yield source, smaller, Run(target.size, target.training_tokens), target.rate


def is_above_chance(series):
    """Whether the two largest runs beat chance by two points and two standard errors."""
    error = np.sqrt(series.chance * (1 - series.chance) / series.points[-1].examples)
    return all(point.rate > series.chance + max(0.02, 2 * error) for point in series.points[-2:])


def backtests(all_cases, calibration):
    rows, known = [], replace(CALIBRATED, accuracy=calibration)
    for source, series, run, truth in all_cases:
        losses = predictor(series, "calibrated", known).predict(*run.place).losses()
        rate, high, low = series.value_of(losses[:, 0])
        beyond = max(low - truth, truth - high, 0)
        rows.append((source, is_above_chance(series), abs(rate - truth), beyond, (high - low) / 2))
    tests = pd.DataFrame(rows, columns=["source", "above", "error", "beyond", "margin"])
    return tests.assign(covered=tests.beyond < 1e-9, cost=tests.margin + tests.beyond / MISSES)


def summary(tests):
    """The count, the mean error, the coverage, and the median half-width. Sources count alike."""
    weights = 1 / tests.groupby("source").error.transform("size")
    margin = np.quantile(tests.margin, 0.5, weights=weights, method="inverted_cdf")
    error, coverage = np.average(tests[["error", "covered"]].astype(float), 0, weights)
    return len(tests), 100 * error, coverage, 100 * margin


def choose(tests, without=None):
    """The slope with the least error, then the doubt with the best interval score."""

    def mean(column, usual, doubt):
        seen = tests[usual, doubt][tests[usual, doubt].source != without]
        return seen.groupby("source")[column].mean().mean()

    usual = min(USUAL_SLOPES, key=lambda usual: mean("error", usual, DOUBTS[0]))
    return usual, min(DOUBTS, key=lambda doubt: mean("cost", usual, doubt))


def main(path):
    tasks = pd.read_csv(path)
    all_cases = {name: list(cases(tasks, step)) for name, step in STEPS.items()}
    tests = {
        constants: backtests(all_cases["a quarter"], AccuracyCalibration(*constants))
        for constants in product(USUAL_SLOPES, DOUBTS)
    }
    chosen = {
        source: AccuracyCalibration(*choose(tests, source)) for source in tasks.source.unique()
    }
    print("\n| From | Ladder | Backtests | Error, points | Coverage | Median half-width |")
    print("| --- " * 6 + "|")
    for name, own in all_cases.items():
        held_out = pd.concat(
            backtests([case for case in own if case[0] == source], calibration)
            for source, calibration in chosen.items()
        )
        for title, above in {"Above chance": True, "At chance": False}.items():
            figures = summary(held_out[held_out.above == above])
            print("| {} | {} | {} | {:.2f} | {:.0%} | {:.1f} |".format(name, title, *figures))
    unknown = [
        (source, replace(s, is_chance_known=False), *rest)
        for source, s, *rest in all_cases["a quarter"]
    ]
    figures = summary(backtests(unknown, CALIBRATED.accuracy))
    print("| a quarter | Chance not given | {} | {:.2f} | {:.0%} | {:.1f} |".format(*figures))
    print(f"\nTuned on all: {AccuracyCalibration(*choose(tests))}")
