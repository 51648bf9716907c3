"""The law over size and training tokens, on grids with a known answer."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar

import ranklaw
from ranklaw import RanklawError, RanklawWarning
from ranklaw.analysis.laws.fits import joint_law
from ranklaw.analysis.series.loading import load_series
from ranklaw.analysis.series.request import Request
from ranklaw.analysis.stats.joint import JointCalibration
from ranklaw.analysis.views.source import Source
from ranklaw.questions.forecast.forecaster import Forecaster, LadderLaws
from support import cli_json
from synthetic import lognormal_ranks, write_measurement

LAW = {"floor": 1.69, "a": 406, "alpha": 0.34, "b": 411, "beta": 0.28}
RUNS = pd.DataFrame(
    [
        {"params": size, "training_tokens": size * ratio}
        for size in np.geomspace(2e7, 6e8, 5)
        for ratio in (5, 16, 50, 160)
    ]
)


def loss(size, tokens, **changes):
    law = LAW | changes
    return law["floor"] + law["a"] / size ** law["alpha"] + law["b"] / tokens ** law["beta"]


def grid(noise=0, **changes):
    return RUNS.assign(
        cross_entropy=loss(RUNS.params, RUNS.training_tokens, **changes) * np.exp(noise)
    )


def best_size(compute):
    found = minimize_scalar(lambda x: loss(np.exp(x), compute / 6 / np.exp(x)), (18, 24))
    return np.exp(found.x)


@pytest.mark.parametrize("unit", [1, 1e9])
def test_a_known_law_is_recovered_in_any_unit_despite_a_failed_run(unit):
    runs = grid(np.eye(len(RUNS))[7] * 0.3)
    runs[["params", "training_tokens"]] /= unit
    (law,) = ranklaw.fit(runs, joint=True)
    found = law.floor, law.a * unit**law.alpha, law.alpha, law.b * unit**law.beta, law.beta
    assert found == pytest.approx(tuple(LAW.values()), rel=0.03)


def test_intervals_cover_the_law_and_the_best_split():
    rng, covered = np.random.default_rng(0), []
    noisy = [grid(rng.normal(0, 0.004, len(RUNS))).assign(family=str(n)) for n in range(40)]
    for series in load_series(Source.open(pd.concat(noisy)), Request(joint=True)):
        law = joint_law(series, JointCalibration())
        values, margins = law.coefficients()
        _, low, high = Forecaster(series, LadderLaws([series], "calibrated")).best_sizes(
            np.log([1e22])
        )[:, 0]
        errors = np.abs(values - [1.69, np.log(406), 0.34, np.log(411), 0.28])
        covered.append([*(errors <= margins), low <= np.log(best_size(1e22)) <= high])
    assert np.mean(covered, axis=0).min() >= 0.85
    assert 0.91 <= np.mean(covered) <= 0.99


def test_a_run_a_budget_and_their_inverses():
    (run,) = ranklaw.forecast(grid(), size="7B", training_tokens="138B")
    assert run.cross_entropy == pytest.approx(loss(7e9, 138e9), rel=1e-3)
    assert run.cross_entropy_low < loss(7e9, 138e9) < run.cross_entropy_high
    (size,) = ranklaw.forecast(grid(), target=run.cross_entropy, training_tokens="138B")
    (tokens,) = ranklaw.forecast(grid(), target=run.cross_entropy, size="7B", joint=True)
    assert (size.size, tokens.training_tokens) == pytest.approx((7e9, 138e9), rel=1e-3)

    (split,) = ranklaw.forecast(grid(), compute="1e22")
    assert split.size == pytest.approx(best_size(1e22), rel=1e-3)
    assert 6 * split.size * split.training_tokens == pytest.approx(1e22)
    (budget,) = ranklaw.forecast(grid(), target=split.cross_entropy, joint=True)
    assert budget.compute_low < budget.compute == pytest.approx(1e22, rel=1e-3)


def test_the_law_holds_for_ranks_and_is_backtested():
    runs = RUNS.assign(k=1, rbp=np.exp(-grid().cross_entropy / 4))
    (row,) = ranklaw.forecast(runs, size="7B", training_tokens="138B")
    assert row.rbp == pytest.approx(np.exp(-loss(7e9, 138e9) / 4), rel=1e-3)
    tests = ranklaw.backtest(runs, joint=True).to_frame()
    assert tests.training_tokens.tolist() == RUNS.training_tokens[-4:].tolist()
    assert (tests.models.max(), tests.error.abs().max()) == (12, pytest.approx(0, abs=1e-3))


@pytest.mark.parametrize(
    ("runs", "reason"),
    [
        (grid()[1::4], "in step with their size. Add a run of 20M parameters on 2.56B tokens"),
        (grid()[:8], "fewer than three sizes"),
        (grid().assign(training_tokens=1e9), "fewer than three token counts"),
    ],
)
def test_runs_that_cannot_separate_size_from_tokens_say_which_to_add(runs, reason):
    run = {"size": 1e9, "training_tokens": 1e13}
    for ask in lambda: ranklaw.fit(runs, joint=True), lambda: ranklaw.forecast(runs, **run):
        with pytest.raises(RanklawError, match=reason):
            ask()


def test_pooled_token_counts_get_a_note():
    with pytest.warns(RanklawWarning, match="differ in training tokens.*--joint"):
        ranklaw.fit(grid())


def test_what_two_recipes_share_cancels():
    rng = np.random.default_rng(0)
    shared, other = rng.normal(0, 0.01, len(RUNS)), {"floor": 1.6, "a": 520}
    runs = pd.concat(
        [
            grid(shared + rng.normal(0, 0.0003, len(RUNS)), **other).assign(family="new"),
            grid(shared).assign(family="old"),
        ]
    )
    run = {"size": 7e9, "training_tokens": 138e9}
    (row,) = ranklaw.forecast(runs, **run, versus="old")
    truth = loss(7e9, 138e9, **other) - loss(7e9, 138e9)
    assert (row.family, row.versus) == ("new", "old")
    assert row.difference_low < truth < row.difference_high
    assert (
        row.difference_high - row.difference_low
        < (row.cross_entropy_high - row.cross_entropy_low) / 2
    )
    assert np.log(row.crossover) == pytest.approx(np.log(114 / 0.09) / 0.34, abs=0.5)
    (far,) = ranklaw.forecast(
        pd.concat([runs[20:], grid(shared, floor=1.5).assign(family="new")]),
        compute=1e22,
        versus="old",
    )
    assert (far.standing, far.crossover) == ("better", None)


def test_across_tokenizers_bits_per_byte_are_compared(tmp_path):
    rng = np.random.default_rng(0)
    for family, step in product("ab", range(4)):
        ranks = lognormal_ranks(rng, (30, 200), 1 - step / 2 + (family == "b"), 2, 1000)
        write_measurement(tmp_path, ranks, model=f"{family}{step}", params=4**step, family=family)
    with pytest.warns(RanklawWarning, match="tokenizers differ"):
        (row,) = ranklaw.forecast(tmp_path, size=64, versus="a")
    bits = {m.model: m.bits_per_byte for m in ranklaw.metrics(tmp_path, 1)}
    assert (row.metric, row.standing) == ("bits_per_byte", "worse")
    assert row.difference == pytest.approx(bits["b3"] - bits["a3"])


def test_an_export_works_as_it_is(tmp_path):
    headers = {"params": "model.n", "training_tokens": "train/tokens", "cross_entropy": "eval/loss"}
    export = pd.concat([grid(), RUNS[:1]]).rename(columns=headers).assign(params="unused")
    export.to_csv(tmp_path / "export.csv", index=False)
    options = [part for pair in headers.items() for part in ("--column", "=".join(pair))]
    (law,) = cli_json("fit", tmp_path / "export.csv", "--joint", *options)
    assert (law["models"], law["beta"]) == (20, pytest.approx(0.28, abs=1e-4))


def test_pythias_revisions_know_their_tokens(tmp_path):
    for size, step in product([14, 70, 160], [1000, 8000, 64000]):
        share = loss(size * 1e6, step * 2**21) / 10
        ranks = np.tile(1 + (np.arange(20_000) >= 20_000 * np.exp(-share)), (3, 1))
        name = f"EleutherAI/pythia-{size}m@step{step}"
        write_measurement(tmp_path, ranks, model=name, params=size * 10**6)
    law = ranklaw.fit(tmp_path, 1, joint=True)[0]
    assert (law.metric, law.b, law.beta) == (
        "rbp",
        pytest.approx(41.1, rel=0.1),
        pytest.approx(0.28, abs=0.005),
    )
