"""Tasks on which no model of the ladder succeeds yet."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import ranklaw
from ranklaw.quantities import format_size
from ranklaw.questions import headline
from synthetic import write_measurement


def ranks_at(size, answer_tokens, loss):
    """A larger model divides each token's rank, so one size's ranks tell any other's."""
    rbp = np.exp(-loss * (size / 1e6) ** -0.2)
    difficulty = np.random.default_rng(0).normal(-2 * ndtri(rbp), 2, (1500, answer_tokens))
    return np.ceil(np.exp(difficulty)).clip(1, 50_000)


@pytest.fixture(scope="module")
def hard_task(tmp_path_factory):
    store = tmp_path_factory.mktemp("task")
    for size in 1e6, 3e6, 1e7, 3e7:
        options = {"model": str(size), "params": int(size), "vocab_size": 50_000, "is_task": True}
        write_measurement(store, ranks_at(size, 8, loss=2), **options)
    return store


def test_success_is_forecast_before_there_is_any(hard_task):
    assert {row.rate for row in ranklaw.answers(hard_task, 1)} == {0}
    assert "no model ranks any of 1,500" in headline(ranklaw.answers(hard_task, 1))
    for size in 1e8, 1e9, 1e10:
        (row,) = ranklaw.forecast(hard_task, 1, size=size, answers=True).where(answer_length="all")
        truth = (ranks_at(size, 8, loss=2).max(1) == 1).mean()
        assert row.success_low <= truth <= row.success_high < 8 * truth + 0.03
    assert row.success > 0


def test_the_size_at_which_a_task_reaches_a_rate(hard_task):
    (row,) = ranklaw.forecast(hard_task, 1, target=0.02, answers=True).where(answer_length="all")
    sizes = np.geomspace(1e8, 1e11, 100)
    truth = next(size for size in sizes if (ranks_at(size, 8, loss=2).max(1) == 1).mean() >= 0.02)
    assert truth / 20 < row.size_low < truth <= (row.size_high or np.inf)
    assert truth < row.size < 20 * truth  # It expects a bend, and this ladder has none.
    assert row.success == pytest.approx(0.02, abs=0.001)


def test_a_task_far_out_of_reach_gets_a_bound(tmp_path):
    for size in 1e6, 3e6, 1e7:
        options = {"model": str(size), "params": int(size), "vocab_size": 50_000, "is_task": True}
        write_measurement(tmp_path, ranks_at(size, 3, loss=12), **options)
    (row,) = ranklaw.forecast(tmp_path, 1, size=1e8, answers=True).where(answer_length="all")
    assert row.success == row.success_low == 0 < row.success_high < 0.005


def test_answers_that_are_often_right_are_forecast_as_an_accuracy(tmp_path):
    shares = {1e6: 0.05, 3e6: 0.2, 1e7: 0.25, 3e7: 0.45}
    for size, share in shares.items():
        ranks = np.full((1000, 4), 2)
        ranks[:, 0] = ranks[: int(1000 * share)] = 1
        write_measurement(tmp_path, ranks, model=str(size), params=int(size), is_task=True)
    table = pd.DataFrame({"params": shares.keys(), "accuracy": shares.values(), "chance": 0})
    (expected,) = ranklaw.forecast(table.assign(examples=1000), size=1e8)
    row = ranklaw.forecast(tmp_path, 1, size=1e8, answers=True)[0]
    line = ranklaw.forecast(tmp_path, 1, size=1e8, answers=True, method="line")[0]
    assert (row.success, row.success_low) == pytest.approx((expected.success, expected.success_low))
    assert row.success_high == pytest.approx(max(line.success_high, expected.success_high))
    assert 0.45 < row.success < 0.7


def test_a_ladder_at_chance_gets_an_answer():
    table = pd.DataFrame({"params": [1e7, 3e7, 1e8], "accuracy": [0.24, 0.26, 0.245]})
    (row,) = ranklaw.forecast(table.assign(chance=0.25, examples=2000), size=4e8)
    assert 0.2 < row.success_low < 0.25 < row.success_high < 0.35
    assert row.success == pytest.approx(0.25, abs=0.02)


def test_a_target_beyond_the_forecast_names_the_least_size_that_its_interval_allows(hard_task):
    with pytest.warns(ranklaw.RanklawWarning, match="not forecast to reach"):
        rows = ranklaw.forecast(hard_task, 1, target=0.1, answers=True)
    assert rows[0].size is None
    assert f"allows that from {format_size(rows[0].size_low)} " in headline(rows)


def accuracy_at(size):
    return 0.25 + 0.75 * np.exp(-50 * size**-0.2)


@pytest.fixture
def quiz():
    sizes = np.array([1e6, 1e7, 1e8, 1e9])
    return pd.DataFrame({"params": sizes, "accuracy": accuracy_at(sizes), "chance": 0.25})


def test_accuracy_is_forecast_from_chance_upwards(quiz):
    quiz.loc[0, "accuracy"] = 0.24
    options = {"metric": "accuracy", "method": "line"}
    with pytest.warns(ranklaw.RanklawWarning, match="no better than chance"):
        (row,) = ranklaw.forecast(quiz, size=1e10, **options)
    assert row.success == pytest.approx(accuracy_at(1e10))
    (row,) = ranklaw.forecast(quiz, target=accuracy_at(3e10), **options)
    assert row.size == pytest.approx(3e10, rel=0.01)


def test_only_the_answers_of_very_small_models_may_take_off(tmp_path):
    def reaches(smallest, is_task):
        """How far the interval of −log RBP goes below the forecast, and above it."""
        store = tmp_path / f"{smallest}{is_task}"
        for times in 1, 3, 10:
            options = {"model": str(times), "params": smallest * times, "is_task": is_task}
            write_measurement(store, ranks_at(times * 1e6, 1, loss=1), vocab_size=50_000, **options)
        (row,) = ranklaw.forecast(store, 1, size=100 * smallest)
        return np.abs(np.log(np.log([row.rbp_high, row.rbp_low]) / np.log(row.rbp)))

    assert reaches(10**6, True) - reaches(10**6, False) == pytest.approx(
        [0.38 * 10**0.181, 0], abs=0.01
    )
    assert reaches(10**8, True) == pytest.approx(reaches(10**8, False))
