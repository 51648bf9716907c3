import numpy as np
import pandas as pd
import pytest

import calibration
import ranklaw
from ranklaw import RanklawError, RanklawWarning
from ranklaw.analysis.laws.backtest import calibrate
from ranklaw.analysis.laws.extrapolation import PUBLISHED
from ranklaw.analysis.laws.published import FOLDER as PAPER

SIZES = 1e6 * 4.0 ** np.arange(5)
GRID = pd.DataFrame([{"params": size, "k": k} for size in SIZES for k in (1, 10, 100)])
EXACT = GRID.assign(neg_log_rbp=4 * GRID.params**-0.1 * GRID.k**-0.4)


def test_the_papers_line_errs_as_it_is_known_to():
    tests = ranklaw.backtest(PAPER / "points.csv", [1, 10, 50, 100], method="line")
    assert calibration.summary(tests)[:3] == pytest.approx((96, 0.104, 0.667), abs=0.001)


@pytest.mark.parametrize("left_out", ["family", "corpus"])
def test_the_calibrated_forecast_is_honest_on_what_it_was_not_tuned_on(left_out):
    count, error, coverage, half_width = calibration.summary(calibration.held_out(left_out))
    assert count == 96
    assert error < 0.085
    assert coverage >= 0.9
    assert half_width <= 0.25


def test_the_constants_are_those_of_the_published_ladders():
    assert calibrate(calibration.ladders()) == PUBLISHED


def test_the_line_continues_an_exact_law_and_the_calibrated_interval_holds_it():
    truth = np.exp(-4 * 12e9**-0.1)
    (line,), (bent,) = (
        ranklaw.forecast(EXACT, 1, size="12B", method=m) for m in ("line", "calibrated")
    )
    assert line.rbp == pytest.approx(truth)
    assert bent.rbp < truth < bent.rbp_high
    assert (bent.verdict, bent.extrapolation, bent.backtests) == ("extrapolation", 12e9 / 256e6, 2)


def test_uncertainty_grows_with_distance():
    rows = [ranklaw.forecast(EXACT, 1, size=size)[0] for size in (256e6, 1e9, 1e10, 1e11)]
    widths = [np.log(np.log(row.rbp_low) / np.log(row.rbp_high)) for row in rows]
    assert np.diff(widths).min() > 0
    assert rows[0].rbp == pytest.approx(np.exp(-4 * 256e6**-0.1))


@pytest.mark.parametrize("method", ["calibrated", "line", "floor"])
def test_the_size_for_a_target_inverts_the_forecast(lawful_store, method):
    (ahead,) = ranklaw.forecast(lawful_store, 1, size="500M", method=method)
    (back,) = ranklaw.forecast(lawful_store, 1, target=ahead.rbp, method=method)
    assert back.params == pytest.approx(5e8, rel=1e-4)
    (hopeful,) = ranklaw.forecast(lawful_store, 1, size=back.size_low, method=method)
    assert hopeful.rbp_high == pytest.approx(ahead.rbp, rel=1e-4)


def test_the_k_for_a_target():
    (row,) = ranklaw.forecast(EXACT, size=1e9, target=0.85, method="line")
    assert row.k == np.ceil((4 * 1e9**-0.1 / -np.log(0.85)) ** 2.5) == 17
    assert row.rbp == pytest.approx(np.exp(-4 * 1e9**-0.1 * 17**-0.4))


def test_what_cannot_be_supported_is_called_that():
    with pytest.warns(RanklawWarning, match="not forecast to reach"):
        (row,) = ranklaw.forecast(EXACT, 1, target=0.99)
    assert (row.verdict, row.params) == ("unsupported", None)
    assert ranklaw.forecast(EXACT, 1, size="100T")[0].verdict == "unsupported"
    assert ranklaw.forecast(EXACT, size="1B", target=0.999)[0].k is None
    assert ranklaw.forecast(EXACT, 1, target=0.1)[0].verdict == "already met"


def test_success_and_cross_entropy_pass_through_the_measured_ones(lawful_store):
    (row,) = ranklaw.forecast(lawful_store, 1, size=256e6, n=4)
    assert row.success == pytest.approx(ranklaw.emergence(lawful_store, 1, 4)[-1].measured)
    assert row.cross_entropy == pytest.approx(ranklaw.metrics(lawful_store, 1)[-1].cross_entropy)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--size, --target"),
        ({"target": 90}, "between 0 and 1"),
        ({"size": "huge"}, "not a number"),
    ],
)
def test_bad_questions(options, message):
    with pytest.raises(RanklawError, match=message):
        ranklaw.forecast(EXACT, **options)
