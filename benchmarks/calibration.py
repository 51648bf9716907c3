"""How well each forecast predicts the largest models of the paper's ladders.

    python benchmarks/calibration.py

The calibrated forecast has two constants. Here they are tuned without the family, or without the
corpus, that is being predicted.
"""

import numpy as np

from ranklaw.analysis.laws import published
from ranklaw.analysis.laws.backtest import calibrate, trials


def ladders():
    return [series for series in published.points() if 0 < (series.quantity.k or 0) <= 100]


def held_out(attribute):
    for value in sorted({getattr(series, attribute) for series in ladders()}):
        calibration = calibrate([s for s in ladders() if getattr(s, attribute) != value])
        for series in ladders():
            if getattr(series, attribute) == value:
                yield from trials(series, "calibrated", calibration)


def summary(tests):
    """The count, the mean error, the coverage, and the median half-width in log(loss)."""
    rows = np.array(
        [
            (abs(t.error), t.covered, np.log((t.predicted_high or np.inf) / t.predicted))
            for t in tests
        ]
    )
    return len(rows), rows[:, 0].mean(), rows[:, 1].mean(), np.median(rows[:, 2])


def plain(method):
    return [test for series in ladders() for test in trials(series, method)]


if __name__ == "__main__":
    print(f"Tuned on all ladders: {calibrate(ladders())}\n")
    print("| Forecast | Backtests | Mean error | Coverage | Median half-width |")
    print("| --- " * 5 + "|")
    for name, tests in {
        "The paper's line": plain("line"),
        "With a floor": plain("floor"),
        "Calibrated, family left out": held_out("family"),
        "Calibrated, corpus left out": held_out("corpus"),
    }.items():
        print("| {} | {} | {:.1%} | {:.0%} | {:.2f} |".format(name, *summary(tests)))
