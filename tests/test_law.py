"""Fits, against the paper's tables and against simulations with a known answer."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ranklaw
from ranklaw import Corpus, RanklawError, RanklawWarning
from ranklaw.analysis.series.points import Point, Series
from ranklaw.analysis.stats.resampling import positive_ratio, ratio, share
from ranklaw.paper import FOLDER as PAPER
from ranklaw.questions.fit.over_size import fit_series
from ranklaw.traits import Quantity
from support import TEXTS, cli_json
from synthetic import write_measurement
from tiny import piece_tokenizer, save, tiny_model

SIZES = 1e6 * 4.0 ** np.arange(6)


def table(loss, sizes=SIZES):
    return pd.DataFrame({"params": sizes, "k": 1, "neg_log_rbp": loss})


def correlated_hits(rng, rates, documents=60, tokens=200):
    """[models, documents]: hits. A hard document is hard for all models, and `rates` are exact."""
    difficulty = rng.beta(2, 2, documents) - 0.5
    return np.array([rng.binomial(tokens, r + 2 * r * (1 - r) * difficulty) for r in rates])


def test_the_published_points_give_table_2():
    laws = pd.DataFrame(cli_json("fit", PAPER / "points.csv", "-k", "1,10,100"))
    both = laws.merge(pd.read_csv(PAPER / "table2.csv"), on=["corpus", "family", "metric", "k"])
    assert len(both) == 24
    np.testing.assert_allclose(both.alpha, -both.slope, atol=0.001)
    np.testing.assert_allclose(both.r2_x, both.r2_y, atol=0.001)
    (law,) = ranklaw.fit(PAPER / "cross_entropy.csv")
    assert (law.metric, round(law.alpha, 3)) == ("cross_entropy", 0.087)


def test_the_published_points_give_table_1():
    ours = ranklaw.tradeoff(PAPER / "points.csv").to_frame()
    both = ours.merge(pd.read_csv(PAPER / "table1.csv"), on=["corpus", "model"])
    assert len(both) > 30
    assert (both.alpha_k + both.slope).abs().max() < 0.04


def test_the_exchange_rate_holds_rbp_constant():
    grid = pd.DataFrame([{"params": s, "k": k} for s in SIZES for k in (1, 10, 100)])
    (row, *_) = ranklaw.tradeoff(grid.assign(neg_log_rbp=3 * grid.params**-0.1 * grid.k**-0.3))
    assert (row.alpha_k, row.exchange_rate, row.size_per_doubling) == pytest.approx((0.3, 3, 8))


def test_a_tables_intervals_are_the_textbook_ones():
    loss = 5 * SIZES**-0.1 * np.exp(np.random.default_rng(0).normal(0, 0.03, 6))
    line = stats.linregress(np.log(SIZES), np.log(loss))
    (law,), t = ranklaw.fit(table(loss)), stats.t.ppf(0.975, 4)
    assert (law.alpha, law.r2) == pytest.approx((-line.slope, line.rvalue**2))
    assert law.alpha_high - law.alpha == pytest.approx(t * line.stderr)
    assert np.log(law.c_high / law.c) == pytest.approx(t * line.intercept_stderr)


@pytest.mark.parametrize("documents", [10, 100])
def test_rbp_intervals_cover_correlated_tokens(documents):
    rng, covered, binomial = np.random.default_rng(0), [], []
    for _ in range(600):
        (hits,) = correlated_hits(rng, [0.4], documents)
        estimate = share(hits, np.full(documents, 200))
        low, high = estimate.interval()
        covered.append(low <= 0.4 <= high)
        binomial.append(abs(estimate.value - 0.4) < 1.96 * np.sqrt(0.24 / (200 * documents)))
    assert 0.92 < np.mean(covered) < 0.98
    assert np.mean(binomial) < 0.6


@pytest.mark.parametrize("spread", [0.5, 1.2])
@pytest.mark.parametrize("documents", [2, 3, 4, 5, 7, 10, 30, 200])
def test_documents_of_unequal_length_give_95_percent_or_no_interval(documents, spread):
    rng, rates, losses = np.random.default_rng(0), [], []
    for _ in range(3000):
        tokens = np.ceil(rng.lognormal(5, spread, documents)).astype(int)
        hits = rng.binomial(tokens, rng.beta(12, 18, documents))
        nats = rng.gamma(tokens) * rng.gamma(30, 0.1, documents)
        low, high = share(hits, tokens).interval()
        if low is not None:
            rates.append(low <= 0.4 <= high)
            low, high = positive_ratio(nats, tokens).interval()
            losses.append(low <= 3 <= high)
    assert bool(rates) == (documents > 3)
    for covered in filter(None, [rates, losses]):
        assert 0.93 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize("scatter", [0, 0.01, 0.05])
def test_intervals_on_the_law_cover_the_truth(scatter):
    rng, laws = np.random.default_rng(1), []
    for _ in range(400):
        rates = np.exp(-4 * SIZES**-0.1 * np.exp(rng.normal(0, scatter, 6)))
        points = [
            Point.of_rate(str(size), size, ratio(hits, np.full(60, 200)))
            for size, hits in zip(SIZES, correlated_hits(rng, rates), strict=True)
        ]
        laws += fit_series([Series("c", "f", "params", Quantity("rbp", 1), points)])
    assert np.mean([law.alpha for law in laws]) == pytest.approx(0.1, abs=0.001)
    assert 0.92 < np.mean([law.alpha_low <= 0.1 <= law.alpha_high for law in laws]) < 0.99
    assert 0.92 < np.mean([law.c_low <= 4 <= law.c_high for law in laws]) < 0.99


def test_models_are_resampled_together(tmp_path):
    """Documents that differ wildly, but alike for every model, leave α nearly certain."""
    difficulty = np.random.default_rng(0).uniform(0.1, 2, (50, 1))
    for size in SIZES[:4]:
        ranks = 1 + (np.arange(4000) < 4000 * 0.2 * difficulty * size**-0.1)
        write_measurement(tmp_path, ranks, model=str(size), params=int(size))
    (law, _), metrics = ranklaw.fit(tmp_path, 1), ranklaw.metrics(tmp_path, 1)[0]
    assert (metrics.rbp_high - metrics.rbp_low) / (1 - metrics.rbp) > 0.2
    assert law.alpha_high - law.alpha_low < 0.004


def test_the_gap_to_the_cross_entropy_exponent():
    wobble = np.exp(np.random.default_rng(0).normal(0, 0.1, 6))
    rbp, nats = ranklaw.fit(table(wobble * SIZES**-0.1).assign(cross_entropy=wobble * SIZES**-0.07))
    assert (rbp.gap_low, rbp.gap_high) == pytest.approx((0.03, 0.03))
    assert rbp.alpha_low < nats.alpha_high  # Apart, the two could not be told from each other.


@pytest.mark.parametrize("unit", [1, 1e9])
def test_a_floor_is_recovered_in_any_unit(unit):
    losses = pd.DataFrame({"params": SIZES / unit, "cross_entropy": 1.7 + 400 * SIZES**-0.34})
    (law,) = ranklaw.fit(losses, floor=True)
    assert (law.floor, law.c * unit**law.alpha, law.alpha) == pytest.approx((1.7, 400, 0.34), 1e-5)


def test_two_sizes_give_a_line_and_say_why_no_more():
    with pytest.warns(RanklawWarning, match="two sizes"):
        (law,) = ranklaw.fit(table([1, 0.5], [1e6, 1e7]))
    assert law.alpha == pytest.approx(np.log10(2))
    assert law.r2 is law.alpha_low is law.c_high is None


def test_rates_of_0_and_1_are_left_out_and_bounded(tmp_path):
    rates = pd.DataFrame({"params": SIZES, "k": 1, "rbp": [0, *np.exp(-(SIZES[1:5] ** -0.1)), 1]})
    with pytest.warns(RanklawWarning, match="exactly 0 or 1"):
        (law,) = ranklaw.fit(rates)
    assert (law.models, law.alpha) == (4, pytest.approx(0.1))
    write_measurement(tmp_path, np.full((100, 10), 2))
    never, always = ranklaw.metrics(tmp_path, [1, 2])
    bound = stats.binomtest(0, 100).proportion_ci().high
    assert (never.rbp, never.rbp_high, always.rbp_low) == pytest.approx((0, bound, 1 - bound))


def models_by_family(store, **options):
    return sorted(law.models for law in ranklaw.fit(store, metric="cross_entropy", **options))


def test_the_same_weights_under_two_names_count_once(ladder, tmp_path):
    ranklaw.score({"a": ladder[0], "b": ladder[0], "c": ladder[1]}, TEXTS, tmp_path)
    assert models_by_family(tmp_path) == [2]


def test_a_fine_tune_is_kept_off_its_bases_line(ladder, tmp_path):
    tuned = save(tmp_path / "tuned", tiny_model(hidden_size=8, seed=1))
    sizes = dict(zip(["s", "m", "l"], ladder, strict=False))
    ranklaw.score({"s-sft": tuned} | sizes, TEXTS, tmp_path / "clear")
    ranklaw.score(sizes, TEXTS, tmp_path / "alone")
    assert ranklaw.fit(tmp_path / "clear") == ranklaw.fit(tmp_path / "alone")
    ranklaw.score({"other": tuned} | sizes, TEXTS, tmp_path / "unclear")
    with pytest.raises(ranklaw.RanklawError, match="may be seeds, or a model and its fine-tune"):
        ranklaw.fit(tmp_path / "unclear")
    assert models_by_family(tmp_path / "unclear", repeats="mean") == [4]


def test_figures_per_token_are_not_fitted_across_tokenizers(ladder, tmp_path):
    other = save(tmp_path / "m", tiny_model(hidden_size=40), piece_tokenizer("byte fallback"))
    ranklaw.score([*ladder[:3], other], TEXTS, tmp_path, family="mine")
    assert models_by_family(tmp_path) == [3]
    assert [law.models for law in ranklaw.fit(tmp_path, metric="bits_per_byte")] == [4]


def test_different_documents_are_cut_to_the_common_ones(ladder, tmp_path):
    ranklaw.score(ladder[:3], Corpus(TEXTS, limit=8), tmp_path / "same")
    ranklaw.score(ladder[:2], Corpus(TEXTS, limit=8), tmp_path / "mixed")
    ranklaw.score(ladder[2], Corpus(TEXTS, seed=7), tmp_path / "mixed")
    with pytest.warns(RanklawWarning, match="only the 8 that all share"):
        mixed = ranklaw.fit(tmp_path / "mixed", 100).to_frame()
    pd.testing.assert_frame_equal(mixed, ranklaw.fit(tmp_path / "same", 100).to_frame(), atol=1e-4)


def test_different_settings_are_never_fitted_together(ladder, tmp_path):
    ranklaw.score(ladder[0], TEXTS, tmp_path)
    ranklaw.score(ladder[1], TEXTS, tmp_path, context=16)
    with pytest.raises(RanklawError, match="same documents and settings"):
        ranklaw.fit(tmp_path)


def test_other_axes(lawful_store):
    (by_params, _), (by_total, _) = (
        ranklaw.fit(lawful_store, 1, axis=a) for a in ("params", "total_params")
    )
    assert by_total.c == pytest.approx(by_params.c * 2**by_params.alpha)
    flops = pd.DataFrame(
        {"model": [f"m{step}" for step in range(5)], "flops": 16.0 ** np.arange(5)}
    )
    by_flops, _ = ranklaw.fit(lawful_store, 1, axis="flops", axis_table=flops)
    assert by_flops.alpha == pytest.approx(by_params.alpha / 2)
    with pytest.raises(RanklawError, match="no row for the model m4"):
        ranklaw.fit(lawful_store, axis="flops", axis_table=flops[:4])


def test_the_sweep_finds_where_the_law_stops(tmp_path):
    rng = np.random.default_rng(0)
    for size, far_misses in zip(SIZES, [0.01, 0.03, 0.005, 0.02, 0.01, 0.02], strict=True):
        draws = rng.random((50, 1000))
        ranks = np.select([draws < far_misses, draws < 2 * size**-0.1], [900, 150], 1)
        write_measurement(tmp_path, ranks, model=str(size), params=int(size))
    points = ranklaw.sweep(tmp_path)
    assert {point.k_limit for point in points} == {100}
    regimes = {point.k: point.regime for point in points}
    assert [regimes[k] for k in (1, 100, 200)] == ["greedy", "moderate", "breakdown"]
    assert (points[-1].k, points[-1].alpha) == (1000, None)


def test_a_repeated_size_gets_a_note(tmp_path):
    for model, size in ("small", 1), ("large", 2), ("tuned", 2):
        write_measurement(tmp_path, np.tile([1, 2], (3, 5)), model=model, params=size)
    with pytest.warns(RanklawWarning, match="large, tuned repeat a size"):
        ranklaw.fit(tmp_path)


def test_a_flat_ladder_has_no_slope():
    (law,) = ranklaw.fit(pd.DataFrame({"params": [1e7, 7e7, 4e8, 3e9], "cross_entropy": 1.37}))
    assert law.alpha == 0


def test_a_ladder_that_steepens_has_no_floor():
    runs = pd.DataFrame(
        {"params": np.geomspace(1e7, 1e9, 5), "cross_entropy": [5, 4.8, 4.4, 3.8, 3]}
    )
    assert ranklaw.fit(runs, floor=True)[0].floor == 0


def test_the_sentence_is_about_the_k_that_was_asked_for():
    sizes = np.repeat([1e7, 1e8, 1e9], 2)
    runs = pd.DataFrame({"params": sizes, "k": [1, 5] * 3, "cross_entropy": 20 * sizes**-0.1})
    runs["rbp"] = np.exp(-5 * sizes**-0.1 / runs.k)
    assert "RBP at k = 5" in ranklaw.markdown(ranklaw.fit(runs, 5)).splitlines()[0]


def test_the_floor_of_a_flat_ladder_has_no_interval():
    runs = pd.DataFrame({"params": np.geomspace(1e7, 1e9, 5), "cross_entropy": 3})
    (law,) = ranklaw.fit(runs, floor=True)
    assert (law.floor_low, law.floor_high) == (None, None)
