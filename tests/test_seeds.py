"""Two recipes, each with a few seeds."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

import ranklaw
from ranklaw.analysis.stats.seeds import TwoGroups
from ranklaw.questions import headline
from support import cli_json
from synthetic import write_measurement


def runs(old, new, **others):
    families = ["old"] * len(old) + ["new"] * len(new)
    return pd.DataFrame({"family": families, "cross_entropy": [*old, *new], **others})


def test_the_interval_is_welchs_at_each_size_that_both_have(tmp_path):
    old, new = [3.01, 3.03, 2.98], [2.90, 2.93, 2.91]
    table = pd.concat([runs(old, new, params=1e8), runs([2.5], [], params=1e9)])
    table.to_csv(tmp_path / "runs.csv")
    (row,) = cli_json("compare", "old", "new", "--store", tmp_path / "runs.csv")
    expected = ttest_ind(new, old, equal_var=False).confidence_interval()
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(expected)
    assert (row["params"], row["runs_a"], row["runs_b"], row["verdict"]) == (1e8, 3, 3, "better")


@pytest.mark.parametrize("counts", [(2, 2), (2, 3), (2, 5), (3, 3), (5, 2), (5, 5)])
@pytest.mark.parametrize("scatter", [1, 2])
def test_it_covers_with_two_to_five_seeds(counts, scatter):
    generator = np.random.default_rng(0)
    trials = [
        TwoGroups(generator.normal(0, scatter, counts[0]), generator.normal(0, 1, counts[1]))
        for _ in range(1500)
    ]
    assert 0.93 <= np.mean([abs(trial.difference) <= trial.margin() for trial in trials]) < 0.995


def test_a_close_call_says_how_many_seeds_would_settle_it():
    old, new = np.array([3.0, 3.02]), np.array([2.98, 3.0])
    rows = ranklaw.compare("old", "new", store=runs(old, new)).differences
    # With a standard deviation of 0.014, t · √(2/n) · 0.014 first falls below 0.02 at n = 6.
    assert rows[0].runs_needed == 4
    assert "4 more seeds" in headline(rows)


def test_one_seed_a_side_gives_no_verdict():
    rows = ranklaw.compare("old", "new", store=runs([3.0], [2.0])).differences
    assert rows[0].verdict is rows[0].difference_low is None
    assert "One seed a side" in headline(rows)


def test_checkpoints_are_not_seeds():
    steps = [1000, 1001, 1000, 1001]
    table = runs(
        [3, 2.9], [2.8, 2.7], step=steps, training_tokens=steps, model=["a", "a", "b", "b"]
    )
    rows = ranklaw.compare("old", "new", store=table, checkpoints=True).differences
    assert [(row.training_tokens, row.runs_a) for row in rows] == [(1000, 1), (1001, 1)]


def test_a_store_adds_the_doubt_that_its_documents_leave(tmp_path):
    generator = np.random.default_rng(0)
    hits = {family: generator.uniform(0.2, 0.8, (30, 1)) for family in ("old", "new")}
    for family, rates in hits.items():
        for seed in range(4):
            ranks = 1 + (generator.random((30, 2000)) > rates)
            write_measurement(
                tmp_path, ranks, model=f"{family}{seed}", family=family, tokenizer="one"
            )
    (row,) = ranklaw.compare("old", "new", 1, store=tmp_path).differences.where(metric="rbp")
    of_documents = 1.96 * (hits["new"] - hits["old"]).std(ddof=1) / 30**0.5
    assert row.difference_high - row.difference == pytest.approx(of_documents, rel=0.2)
    assert (row.runs_a, row.runs_b) == (4, 4)
