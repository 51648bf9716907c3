import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

import ranklaw
from ranklaw.store import measurement
from synthetic import write_measurement


def test_windows_are_counted_as_by_brute_force_across_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(measurement, "_CHUNK_ROWS", 1)
    rng = np.random.default_rng(0)
    documents = [rng.geometric(0.8, length) for length in rng.integers(1, 60, 30)]
    write_measurement(tmp_path, documents, shard_tokens=7)
    for row in ranklaw.emergence(tmp_path, [1, 2], [1, 3, 10, 25]):
        windows = [sliding_window_view(d, row.n).max(1) for d in documents if len(d) >= row.n]
        worst = np.concatenate(windows)
        assert (row.windows, row.successes) == (len(worst), (worst <= row.k).sum())
        assert row.independent == pytest.approx(
            (np.concatenate(documents) <= row.k).mean() ** row.n
        )


def test_no_success_gives_a_bound_and_no_window_gives_nothing(tmp_path):
    write_measurement(tmp_path, np.tile([1, 2], (50, 10)))
    never, too_long = ranklaw.emergence(tmp_path, 1, [2, 21])
    assert never.measured == 0 < never.measured_high < 0.1
    assert (too_long.windows, too_long.measured) == (0, None)


def test_correlated_hits_predict_long_streaks_where_independence_fails(tmp_path):
    rng = np.random.default_rng(0)
    ease = expit(rng.normal(0.5, 1.5, (3000, 1)))
    write_measurement(tmp_path, 1 + (rng.random((3000, 100)) > ease))
    (row,) = ranklaw.emergence(tmp_path, 1, 32)
    assert np.log(row.correlated) == pytest.approx(np.log(np.mean(ease**32)), rel=0.05)
    assert np.log(row.independent) < 3 * np.log(row.measured)


def test_the_joint_fit_recovers_independent_hits(tmp_path):
    rng = np.random.default_rng(0)
    for size in 10**6, 10**7, 10**8, 10**9:
        hits = rng.random((100, 1000)) < np.exp(-5 * size**-0.2)
        write_measurement(tmp_path, 2 - hits, model=str(size), params=size)
    for law in ranklaw.emergence_laws(tmp_path, 1, [1, 4, 8], target=0.5).where(n=8):
        assert law.alpha == pytest.approx(0.2, abs=0.005)
        assert law.params == pytest.approx((5 * 8 / np.log(2)) ** 5, rel=0.15)
        assert law.params == pytest.approx(ranklaw.forecast(tmp_path, 1, n=8, target=0.5)[0].size)


def test_no_verdict_contradicts_the_measurements(tmp_path):
    rng = np.random.default_rng(0)
    for step in range(4):  # Hits cluster, so one law for all N overrates short streaks.
        ease = expit(rng.normal(-0.9 + 0.1 * step, 1.2, (400, 1)))
        write_measurement(
            tmp_path, 1 + (rng.random((400, 100)) > ease), model=str(step), params=10 ** (6 + step)
        )
    laws = ranklaw.emergence_laws(tmp_path, 1, [1, 2, 8, 16], target=0.25)
    smallest = {row.n: row.measured for row in ranklaw.emergence(tmp_path, 1, [1, 2])[:2]}
    assert smallest[2] < 0.25 < smallest[1]
    assert {law.n for law in laws.where(verdict="already met")} == {1}
