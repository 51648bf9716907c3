import numpy as np
import pandas as pd
import pytest

import accuracy
import calibration
import ranklaw
from ranklaw import RanklawError, RanklawWarning
from ranklaw.analysis.laws.methods import CALIBRATED
from ranklaw.options.defaults import SWEEP_KS
from ranklaw.paper import FOLDER as PAPER

SIZES = 1e6 * 4.0 ** np.arange(5)
GRID = pd.DataFrame([{"params": size, "k": k} for size in SIZES for k in (1, 10, 100)])
EXACT = GRID.assign(neg_log_rbp=4 * GRID.params**-0.1 * GRID.k**-0.4)


def test_the_papers_line_errs_as_it_is_known_to():
    tests = ranklaw.backtest(PAPER / "points.csv", [1, 10, 50, 100], method="line").to_frame()
    found = len(tests), tests.error.abs().mean(), tests.covered.mean()
    assert found == pytest.approx((96, 0.104, 0.667), abs=0.001)


@pytest.mark.parametrize(("kind", "share_of_error"), [("rates", 3 / 4), ("rbp", 1 / 2)])
def test_the_calibrated_forecast_beats_the_line_on_what_it_was_not_tuned_on(kind, share_of_error):
    ladders = calibration.rate_ladders()
    tuning = calibration.Tuning(kind, ladders)
    (_, line_error, _, line_width), (count, error, coverage, half_width) = (
        calibration.summary(tests.query("source != @calibration.SMALL"), by_source=False)
        for tests in (calibration.backtests(ladders, "line"), tuning.held_out())
    )
    assert (count, tuning.on_all()) == (96, getattr(CALIBRATED, kind))
    assert error < share_of_error * line_error
    assert coverage >= 0.9
    assert half_width < 1.5 * line_width


def test_the_usual_slope_does_no_harm_on_the_small_pythias():
    small = [ladder for ladder in calibration.rate_ladders() if ladder[0] == calibration.SMALL]
    (_, before, covered_before, _), (_, after, covered, _) = (
        calibration.summary(calibration.backtests(small, known=known))
        for known in (calibration.NO_USUAL_SLOPE, CALIBRATED)
    )
    assert after < before
    assert covered >= covered_before


@pytest.mark.slow
def test_the_joint_laws_constants_beat_the_plain_law_on_the_published_runs(shared):
    grids = list(calibration.grids(calibration.read_runs(shared / "ladders/runs.csv")))
    (_, plain_error, _, plain_width), (_, error, coverage, half_width) = (
        calibration.summary(calibration.backtests(grids, method))
        for method in ("line", "calibrated")
    )
    assert error < 0.75 * plain_error
    assert coverage >= 0.95
    assert half_width < plain_width


def test_accuracy_is_forecast_within_its_stated_error_on_the_published_runs(shared):
    cases = accuracy.cases(pd.read_csv(shared / "ladders/tasks.csv"), accuracy.STEPS["a quarter"])
    for _, tests in accuracy.backtests(cases, CALIBRATED.accuracy).groupby("above"):
        _, error, coverage, half_width = accuracy.summary(tests)
        assert error <= 3.1
        assert coverage >= 0.93
        assert half_width <= 9


@pytest.mark.slow
def test_the_constants_for_losses_are_those_of_the_published_runs(shared):
    ladders = list(calibration.loss_ladders(calibration.read_runs(shared / "ladders/runs.csv")))
    assert calibration.Tuning("losses", ladders).on_all() == CALIBRATED.losses


@pytest.mark.parametrize("floor", [0, 1.7])
def test_a_ladders_own_evidence_sets_its_bend(floor):
    def loss(size):
        return floor + 400 * size**-0.34 if floor else 12 * size**-0.07

    sizes = np.geomspace(1e6, 1e9, 8)
    (row,) = ranklaw.forecast(
        pd.DataFrame({"params": sizes, "cross_entropy": loss(sizes)}), size=1e10
    )
    assert row.cross_entropy == pytest.approx(loss(1e10), rel=0.012)


def test_a_backtest_does_not_depend_on_the_order_of_rows():
    runs = pd.DataFrame({"params": [*SIZES, SIZES[-1]], "cross_entropy": [5, 4, 3.5, 3, 2.7, 3.2]})
    tests = ranklaw.backtest(runs)
    assert tests == ranklaw.backtest(runs[::-1])
    assert tests[0].measured == pytest.approx((2.7 * 3.2) ** 0.5)


def test_a_target_may_be_a_loss(lawful_store):
    (ahead,) = ranklaw.forecast(lawful_store, 1, size="500M")
    (back,) = ranklaw.forecast(lawful_store, target=ahead.cross_entropy, metric="cross_entropy")
    assert back.size == pytest.approx(5e8, rel=1e-4)
    (row,) = ranklaw.forecast(lawful_store, target=1.2)
    assert (row.metric, row.cross_entropy) == ("cross_entropy", pytest.approx(1.2, rel=1e-4))
    with pytest.raises(RanklawError, match="write 90%"):
        ranklaw.forecast(lawful_store, target=90)


def test_rbp_never_falls_as_k_grows():
    crossing = GRID.assign(neg_log_rbp=np.where(GRID.k == 1, 40 * GRID.params**-0.25, 0.3))
    rates = [ranklaw.forecast(crossing, k, size="10B")[0].rbp for k in (1, 10, 100)]
    assert np.exp(-0.3) < rates[0] <= rates[1] <= rates[2]


def test_the_k_for_a_target_has_the_backtest_of_that_k(lawful_store):
    (row,) = ranklaw.forecast(lawful_store, size="500M", target=0.99)
    errors = {
        r.k: r.backtest_error for r in ranklaw.forecast(lawful_store, SWEEP_KS[:9], size="500M")
    }
    nearest = min(errors, key=lambda k: abs(np.log(k / row.k)))
    assert row.backtest_error == errors[nearest] != errors[1]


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
