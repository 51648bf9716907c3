import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import ranklaw
from synthetic import lognormal_ranks, write_measurement


def test_known_parameters_are_recovered_and_covered(tmp_path):
    rng = np.random.default_rng(0)
    for trial in range(100):
        # Each rank comes four times over, so tokens are far from independent.
        ranks = lognormal_ranks(rng, (100, 100), 1.2, 2.5, 1000).repeat(4, axis=1)
        write_measurement(tmp_path, ranks, model=str(trial))
    fits = ranklaw.lognormal(tmp_path).to_frame()
    assert (fits.mu.mean(), fits.sigma.mean()) == pytest.approx((1.2, 2.5), abs=0.02)
    assert 0.9 <= ((fits.mu_low <= 1.2) & (fits.mu_high >= 1.2)).mean() < 1
    assert 0.9 <= ((fits.sigma_low <= 2.5) & (fits.sigma_high >= 2.5)).mean() < 1
    assert fits.neg_log_rbp_error.mean() == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_zipfs_law_is_the_power_law_limit(tmp_path, seed):
    ranks = stats.zipfian.rvs(1.3, 1000, size=(50, 200), random_state=seed)
    write_measurement(tmp_path, ranks)
    (fit,) = ranklaw.lognormal(tmp_path)
    assert (fit.verdict, fit.mu, fit.sigma) == ("power-law limit", None, None)
    best = optimize.minimize_scalar(
        lambda a: -stats.zipfian.logpmf(ranks, a, 1000).sum(), bounds=(1, 2)
    )
    assert fit.power_law_exponent == pytest.approx(best.x, abs=1e-4)
    assert fit.cross_entropy_predicted == pytest.approx(stats.zipfian.entropy(best.x, 1000), 1e-3)


def test_ranks_that_are_all_one_cannot_be_fitted(tmp_path):
    write_measurement(tmp_path, np.ones((5, 20)))
    (fit,) = ranklaw.lognormal(tmp_path)
    assert (fit.verdict, fit.mu) == ("cannot be fitted", None)


def test_simulation_from_the_papers_parameters():
    given = pd.DataFrame(
        {
            "params": [1189888, 85056000, 1208602624, 11327027200],
            "mu": [1.19, -3.49, -9.32, -14.29],
            "sigma": [3.69, 4.43, 5.18, 5.76],
        }
    )
    for row in ranklaw.simulate(given):
        density = stats.lognorm.pdf(np.arange(1, 50_305), row.sigma, scale=np.exp(row.mu))
        assert row.neg_log_rbp == pytest.approx(-np.log(density[0] / density.sum()))
        assert row.cross_entropy == pytest.approx(stats.entropy(density))
        assert 0 < row.alpha_cross_entropy < row.alpha_rbp < 0.12


@pytest.mark.parametrize(("mu", "sigma"), [(1, 1e-300), (1e300, 1)])
def test_absurd_parameters_get_a_message(mu, sigma):
    with pytest.raises(ranklaw.RanklawError, match="no model has such ranks"):
        ranklaw.simulate(pd.DataFrame({"params": [1], "mu": mu, "sigma": sigma}))


def shifted_ranks(rng, shape, mu, sigma, shift, vocabulary):
    """From the formula itself, by scipy's distribution function."""
    rbp = stats.lognorm.cdf(np.arange(vocabulary) + shift, sigma, scale=np.exp(mu))
    return 1 + np.searchsorted(rbp / rbp[-1], rng.random(shape))


def test_the_shifted_form_recovers_and_covers_known_parameters(tmp_path):
    rng, truth = np.random.default_rng(0), {"mu": 0.4, "sigma": 3.0, "shift": 0.6}
    for trial in range(60):
        ranks = shifted_ranks(rng, (100, 300), *truth.values(), 5000).repeat(2, axis=1)
        write_measurement(tmp_path, ranks, model=str(trial), vocab_size=5000)
    fits = ranklaw.lognormal(tmp_path, form="shifted").to_frame()
    for name, value in truth.items():
        assert fits[name].mean() == pytest.approx(value, abs=0.02)
        assert ((fits[f"{name}_low"] <= value) & (fits[f"{name}_high"] >= value)).mean() >= 0.88
    assert fits.neg_log_rbp_error.abs().max() < 0.01


def test_a_surface_gives_every_exponent_of_its_own_distribution(tmp_path):
    rng = np.random.default_rng(0)
    for step in range(4):
        ranks = shifted_ranks(rng, (100, 2000), 1 - 0.5 * step, 3 * 0.95**step, 0.6, 5000)
        write_measurement(tmp_path, ranks, model=str(step), params=4**step, vocab_size=5000)
    rows = ranklaw.surface(tmp_path).to_frame().query("k <= 100")
    np.testing.assert_allclose(rows.alpha_predicted, rows.alpha, rtol=0.03)
    assert rows.alpha_predicted.is_monotonic_increasing
    assert rows.backtest_error.max() < 0.06
