"""One verdict over many corpora, and verdicts on single ones that allow for their number."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import ranklaw
from ranklaw.analysis.stats.verdicts import Flips
from ranklaw.questions import headline
from support import cli
from synthetic import write_measurement

CLEAR = ("better", "worse")


def suite(draw, sizes=(1e8,), seeds=3, corpora=12):
    """No real difference. Each run has luck on all corpora, and as much again on each."""
    generator = np.random.default_rng(draw)
    runs = pd.DataFrame(
        product(["old", "new"], sizes, range(seeds)), columns=["family", "params", "seed"]
    )
    runs["luck"] = generator.normal(0, 0.01, len(runs))
    rows = runs.merge(pd.DataFrame({"corpus": [f"set {n}" for n in range(corpora)]}), how="cross")
    loss = 2 + 400 * rows.params**-0.34 + rows.pop("luck") + generator.normal(0, 0.01, len(rows))
    return rows.assign(cross_entropy=loss)


@pytest.mark.parametrize(
    "verdicts",
    [
        lambda draw: [
            (r.corpus, r.verdict)
            for r in ranklaw.compare("old", "new", store=suite(draw)).differences
        ],
        lambda draw: [
            (r.corpus, r.standing)
            for r in ranklaw.forecast(
                suite(draw, [1e7, 3e7, 1e8, 3e8], 1, 6), size=1e9, versus="old"
            )
        ],
    ],
    ids=["compare", "versus"],
)
@pytest.mark.slow
def test_suites_with_no_real_difference_seldom_get_a_verdict(verdicts):
    called = [
        {corpus for corpus, verdict in verdicts(draw) if verdict in CLEAR} for draw in range(150)
    ]
    assert np.mean(["all" in corpora for corpora in called]) < 0.06
    assert np.mean([bool(corpora - {"all"}) for corpora in called]) < 0.06


def test_the_verdict_on_all_is_that_on_each_runs_mean():
    runs = suite(0).sample(frac=1, random_state=0)
    runs.loc[(runs.family == "new") & (runs.corpus == "set 7"), "cross_entropy"] += 0.5
    overall, clearest, *_ = rows = ranklaw.compare("old", "new", store=runs).differences
    means = runs.groupby(["family", "seed"], as_index=False).cross_entropy.mean()
    (expected,) = ranklaw.compare("old", "new", store=means).differences
    assert (overall.corpus, overall.corpora, clearest.corpus) == ("all", 12, "set 7")
    assert overall.difference_low == pytest.approx(expected.difference_low)
    assert headline(rows).startswith("Over all 12 corpora")


def test_a_tasks_subjects_count_as_one_task():
    gains = {"piqa": 0.1, "mmlu_anatomy": -0.02, "mmlu_astronomy": -0.04, "mmlu_virology": 0}
    runs = pd.DataFrame(product(["old", "new"], gains), columns=["family", "corpus"])
    runs["accuracy"] = 0.5 + runs.corpus.map(gains) * (runs.family == "new")
    rows = ranklaw.compare("old", "new", store=runs).differences
    assert rows[0].difference == pytest.approx((0.1 - 0.02) / 2)
    assert "+4.0 points" in headline(rows)


def test_versus_on_all_is_the_mean_of_the_corpora():
    runs = suite(0, [1e7, 3e7, 1e8, 3e8], 1, 4)
    runs.loc[runs.family == "new", "cross_entropy"] *= 0.9
    overall, *singles = ranklaw.forecast(runs, size=1e9, versus="old")
    assert (overall.corpus, overall.standing) == ("all", "better")
    assert overall.difference == pytest.approx(np.mean([row.difference for row in singles]))


@pytest.fixture(scope="module")
def many_corpora(tmp_path_factory):
    """b is better on each. They differ in length, and must still weigh the same."""
    store, generator = tmp_path_factory.mktemp("suite"), np.random.default_rng(0)
    for number, (model, worst) in product(range(24), [("a", 60), ("b", 40)]):
        ranks = generator.integers(1, worst + number, (10 + number, 50))
        write_measurement(store, ranks, model=model, corpus=f"a_corpus_with_a_long_name_{number}")
    return store


def test_models_get_a_short_answer_for_a_suite(many_corpora):
    overall, *singles = ranklaw.compare(
        "a", "b", store=many_corpora, metric="cross_entropy"
    ).differences
    assert overall.difference == pytest.approx(np.mean([row.difference for row in singles]))
    margins = np.array([row.difference_high - row.difference for row in singles])
    assert overall.difference_high - overall.difference == pytest.approx(
        np.linalg.norm(margins) / 24, rel=0.1
    )
    short, full = (
        cli("compare", "a", "b", "--store", many_corpora, *more).stdout for more in ([], ["--full"])
    )
    assert len(short.splitlines()) < 50 < len(full.splitlines())
    assert short.count("─\n") == 1
    assert "--full" in short
    assert singles[0].corpus in short


def test_a_gate_on_a_difference_is_on_cross_entropy(many_corpora):
    gate = "--store", many_corpora, "--require", "difference_high<0.02"
    assert [cli("compare", *pair, *gate).exit_code for pair in ("ab", "ba")] == [0, 3]


@pytest.mark.parametrize(
    ("gained", "lost"), [(4, 0), (5, 0), (6, 0), (8, 1), (7, 1), (30, 15), (0, 0)]
)
def test_a_few_flips_get_an_exact_test(gained, lost):
    flips = Flips.count(gained, lost, 200)
    p = binomtest(gained, gained + lost).pvalue if gained else 1
    assert flips.p == pytest.approx(p)
    assert (flips.interval()[0] > 0) == (p < 0.05)


@pytest.mark.slow
def test_short_and_noisy_ladders_seldom_get_a_false_verdict():
    def is_called(draw):
        runs = pd.DataFrame(product("ab", np.geomspace(1e7, 1e9, 5)), columns=["family", "params"])
        luck = np.random.default_rng(draw).normal(0, 0.03, len(runs))
        runs["cross_entropy"] = 3 * (runs.params / 1e8) ** -0.08 + luck
        return ranklaw.forecast(runs, size=2e9, versus="a")[0].standing in CLEAR

    assert np.mean([is_called(draw) for draw in range(200)]) < 0.06


def test_a_gate_shows_what_broke_it_and_fails_without_a_corpus(tmp_path):
    runs = suite(0, corpora=40)
    runs.cross_entropy += (runs.family == "new") * np.where(runs.corpus == "set 7", 0.3, -0.5)
    gate = "compare", "old", "new", "--store", tmp_path / "runs.csv", "--require", "verdict!=worse"
    runs.to_csv(tmp_path / "runs.csv", index=False)
    printed = cli(*gate, "--markdown").stdout
    assert "| set 7 |" in printed
    assert "**Failed:** 1 of 41 rows" in printed
    runs.query("family == 'old' or corpus != 'set 7'").to_csv(tmp_path / "runs.csv", index=False)
    assert cli(*gate).exit_code == 3
    assert cli(*gate, "--corpus", "set 1", "--corpus", "set 2").exit_code == 0
