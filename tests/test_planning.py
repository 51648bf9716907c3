"""Planning a run from sweeps, settings, compute-optimal ladders and runs in progress."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import planning
import ranklaw
from ranklaw import RanklawError
from ranklaw.analysis.laws.methods import CALIBRATED
from ranklaw.errors import collected_notes
from ranklaw.questions import headline

SIZES = [2e7, 6e7, 2e8, 6e8]
RATES = 3e-4 * 2.0 ** np.arange(8)


def law(size, tokens):
    return 1.7 + 400 * size**-0.34 + 400 * tokens**-0.28


def table(**columns):
    return pd.DataFrame(product(*columns.values()), columns=list(columns))


def seeds(count=3, draw=0):
    runs = table(params=SIZES, number=range(count))
    luck = np.random.default_rng(draw).normal(0, 0.01, len(runs))
    return runs.assign(cross_entropy=law(runs.params, 1e10) + luck)


def best_rate(size, tokens):
    return 0.003 * (size / 1e8) ** -0.4 * (tokens / 1e9) ** 0.2


def sweep(rates=RATES):
    runs = table(
        params=SIZES, training_tokens=[1e9, 4e9, 2e10], lr=rates, batch_size=[32, 64, 128, 256, 512]
    )
    misses = np.log([runs.lr / best_rate(runs.params, runs.training_tokens), runs.batch_size / 128])
    loss = law(runs.params, runs.training_tokens) * (1 + 0.02 * (misses**2).sum(axis=0))
    return runs.assign(cross_entropy=loss, steps=runs.training_tokens / runs.batch_size)


@pytest.mark.parametrize("metric", ["cross_entropy", "neg_log_rbp"])
def test_a_sweep_counts_by_its_best_and_gives_the_settings_to_train_with(metric):
    rows = ranklaw.forecast(
        sweep().rename(columns={"cross_entropy": metric}), 1, size=2e9, training_tokens=1e11
    )
    (row,) = rows
    assert (row.cross_entropy or -np.log(row.rbp)) == pytest.approx(law(2e9, 1e11), rel=0.01)
    assert row.learning_rate == pytest.approx(best_rate(2e9, 1e11), rel=0.1)
    assert row.batch_size == pytest.approx(128, rel=0.01)
    assert "train it with a learning rate of" in headline(rows)


def test_a_best_setting_at_the_edge_is_noted():
    def notes_on(runs):
        with collected_notes() as notes:
            ranklaw.forecast(runs, compute=1e21)
        return " ".join(notes)

    assert "learning rate is at the edge of the sweep, the highest" in notes_on(sweep([1e-4, 2e-4]))
    assert "edge" not in notes_on(sweep())


def test_a_sweep_has_a_figure():
    figure = ranklaw.figures(sweep(), size=2e9, training_tokens=1e11)["best_settings"]
    assert [panel.get_ylabel() for panel in figure.axes] == ["learning rate", "batch size"]


def test_recipes_with_rates_of_their_own_are_families_and_not_one_sweep():
    adam = sweep()
    muon = adam.assign(lr=adam.lr * 300, cross_entropy=adam.cross_entropy - 0.05)
    runs = pd.concat([adam.assign(optimizer="adam"), muon.assign(optimizer="muon")])
    (row,) = ranklaw.forecast(runs, size=1e9, training_tokens=4e10, versus="adam")
    assert (row.family, row.difference) == ("optimizer=muon", pytest.approx(-0.05, abs=0.005))


def test_columns_that_explain_nothing_leave_seeds_as_seeds():
    split = 0
    for draw in range(30):
        runs, generator = seeds(draw=draw), np.random.default_rng(100 + draw)
        runs = runs.rename(columns={"number": "seed"}).assign(
            name=lambda rows: "run-" + rows.index.astype(str),
            date=lambda rows: "2026-01-0" + rows.seed.astype(str),
            train_loss=runs.cross_entropy - 0.02,
            perplexity=np.exp(runs.cross_entropy).round(1),
            rack=generator.choice(["east", "west"], len(runs)),
            power=generator.normal(size=len(runs)),
        )
        split += len(ranklaw.fit(runs)) > 1
    assert split <= 2


def test_a_column_with_too_many_values_is_refused_by_name():
    runs = seeds(8)
    runs["dropout"] = np.random.default_rng(0).uniform(0, 0.5, len(runs))
    runs = runs.assign(cross_entropy=runs.cross_entropy + runs.dropout).drop(columns="number")
    with pytest.raises(RanklawError, match="differ by the column dropout"):
        ranklaw.fit(runs)
    assert ranklaw.fit(runs, repeats="mean")[0].models == len(runs)


def test_a_diverged_seed_is_left_out():
    runs = seeds().drop(columns="number")
    diverged = pd.concat([runs, runs[:1].assign(cross_entropy=10.8)])
    assert ranklaw.fit(diverged) == ranklaw.fit(runs)


def optimal_ladder(worth=1):
    runs = pd.DataFrame({"params": [*SIZES, 1e9]}).assign(training_tokens=lambda r: 20 * r.params)
    return runs.assign(
        cross_entropy=1.7 + 1000 * (worth * 6 * runs.params * runs.training_tokens) ** -0.155
    )


def test_a_compute_optimal_ladder_is_answered_along_compute():
    runs, compute = optimal_ladder(), 120 * 7e9**2
    asked = [{"compute": compute}, {"size": 7e9}, {"size": 7e9, "training_tokens": 1.4e11}]
    for (row,) in (ranklaw.forecast(runs, **goal) for goal in asked):
        assert (row.size, row.training_tokens, row.compute) == pytest.approx((7e9, 1.4e11, compute))
        assert row.cross_entropy == pytest.approx(1.7 + 1000 * compute**-0.155, rel=0.01)
    with pytest.raises(RanklawError, match="grow in step"):
        ranklaw.forecast(runs, size=7e9, training_tokens=2e12)


def test_versus_says_how_much_compute_a_recipe_is_worth():
    runs = pd.concat(
        [optimal_ladder().assign(family="old"), optimal_ladder(2).assign(family="new")]
    )
    (row,) = ranklaw.forecast(runs, compute=1e21, versus="old")
    assert row.compute_multiplier == pytest.approx(2, rel=0.05)
    assert row.compute_multiplier_low < 2 < row.compute_multiplier_high


def test_no_verdict_against_a_rival_that_is_carried_too_far():
    runs = pd.DataFrame({"family": list("aaabbb"), "params": [1e6, 2e6, 4e6, 1e9, 3e9, 1e10]})
    (row,) = ranklaw.forecast(
        runs.assign(cross_entropy=law(runs.params, 1e11)), size=7e10, versus="a"
    )
    assert (row.verdict, row.standing) == ("unsupported", None)


def grid():
    runs = table(params=SIZES, ratio=[5, 20, 80])
    runs = runs.assign(training_tokens=runs.params * runs.pop("ratio"))
    return runs.assign(cross_entropy=law(runs.params, runs.training_tokens))


def test_runs_of_unequal_length_are_never_pooled():
    (row,) = ranklaw.forecast(grid(), size=7e9)
    assert row.training_tokens == 80 * 7e9
    assert row.cross_entropy == pytest.approx(law(7e9, 80 * 7e9), rel=0.005)
    assert ranklaw.fit(grid()) == ranklaw.fit(grid().query("training_tokens == 80 * params"))


def test_a_budget_pays_for_active_parameters_only():
    dense = grid()
    sparse = dense.assign(active_params=dense.params, params=8 * dense.params)
    (ours,), (theirs,) = (ranklaw.forecast(runs, compute=1e21) for runs in (sparse, dense))
    assert (ours.size, ours.params) == pytest.approx((theirs.size, 8 * theirs.size))
    (row,) = ranklaw.forecast(sparse, size=8e9, training_tokens=1e10)
    assert row.compute == pytest.approx(6 * 1e9 * 1e10)


def test_the_figure_of_a_budget_has_the_exponent_of_its_sentence():
    runs = grid().assign(total_params=lambda r: r.params + 1e5 * r.params ** (1 / 3))
    (row,) = rows = ranklaw.forecast(runs, compute=1e21)
    assert row.size == pytest.approx(
        ranklaw.forecast(runs, compute=1e21, axis="total_params")[0].size
    )
    assert row.size == pytest.approx(row.params + 1e5 * row.params ** (1 / 3), rel=1e-3)
    legend = ranklaw.figures(runs, compute=1e21)["frontier"].axes[1].get_legend()
    assert legend.texts[0].get_text().endswith(f"FLOPs^{row.size_exponent:.2f}")
    assert f"to the power {row.size_exponent:.2f}" in headline(rows)


def cosine_run():
    steps = np.arange(0, 10_001)
    rates = 0.1 + 0.9 * np.cos(steps / 10_000 * np.pi / 2) ** 2
    loss = 2.6 + 18 * rates.cumsum() ** -0.45 + 0.14 * rates**0.8
    run = {"training_tokens": 1e6 * steps, "learning_rate": 3e-4 * rates, "cross_entropy": loss}
    return pd.DataFrame(run)[100::100]


def test_a_plan_in_rows_says_what_a_schedule_says():
    run = cosine_run()
    end, so_far = run.cross_entropy.iloc[-1], run[:30]
    (planned,) = ranklaw.forecast(run.assign(cross_entropy=so_far.cross_entropy))
    (named,) = ranklaw.forecast(so_far, training_tokens=1e10, schedule="cosine:0.1")
    (constant,) = ranklaw.forecast(so_far, training_tokens=1e10, schedule="constant")
    assert planned.training_tokens == pytest.approx(1e10)
    assert planned.cross_entropy == pytest.approx(named.cross_entropy, rel=1e-3)
    assert planned.cross_entropy == pytest.approx(end, rel=0.003)
    assert constant.cross_entropy > end + 0.02
    rows = ranklaw.forecast(so_far, training_tokens=1e10)
    assert rows[0].cross_entropy_low < end < constant.cross_entropy < rows[0].cross_entropy_high
    assert "assumes the schedule cosine:0.1" in headline(rows)


@pytest.mark.parametrize("schedule", ["cosine", "wsd:0.2", "linear:2", "step:0.1", "wsd:0:0"])
def test_a_malformed_schedule_is_refused(schedule):
    with pytest.raises(RanklawError, match="is no schedule"):
        ranklaw.forecast(cosine_run()[:30], training_tokens=1e10, schedule=schedule)


@pytest.mark.parametrize("knows", ["plan", "past", "nothing"])
def test_published_runs_end_where_they_are_forecast_to(shared, knows):
    runs = [run for run in planning.histories(shared) if run[0] != "other text"]
    tests = planning.run_ends(runs, CALIBRATED.annealing, knows)
    assert tests.covered.mean() >= 0.9
    assert tests.error.mean() < (0.009 if knows == "plan" else 0.012)


@pytest.mark.slow
def test_published_sweeps_experts_and_ladders(shared):
    steplaw, experts, delphi, epochs = (
        pd.read_csv(shared / "ladders" / f"{name}.csv")
        for name in ("sweep", "experts", "delphi", "epochs")
    )
    assert planning.loss_given_up(steplaw, "params < 2.7e8", "params > 5e8") < 0.002
    assert planning.experts_error(experts) < 0.012
    assert planning.delphi_error(delphi) < 0.005
    assert planning.delphi_error(delphi.drop(columns="compute")) < 0.025
    with pytest.raises(RanklawError, match="column unique_tokens"):
        ranklaw.forecast(epochs, compute=1e22)


@pytest.mark.parametrize("column", ["arch", "dataset_name", "optimizer.name", "data_path"])
@pytest.mark.parametrize("larger", [1, 1.03])
def test_a_setting_makes_families_even_of_ladders_that_share_no_size(column, larger):
    ours = seeds().assign(**{column: "a"}).rename(columns={"number": "seed"})
    theirs = ours.assign(
        params=larger * ours.params, cross_entropy=ours.cross_entropy - 0.1, **{column: "b"}
    )
    assert [law.family for law in ranklaw.fit(pd.concat([ours, theirs]))] == [
        f"{column}=a",
        f"{column}=b",
    ]


def test_a_column_that_only_repeats_the_length_makes_no_families():
    runs = grid().assign(multiplier=lambda rows: rows.training_tokens / rows.params)
    assert ranklaw.fit(runs, joint=True) == ranklaw.fit(grid(), joint=True)


@pytest.mark.parametrize(
    "written",
    [
        lambda runs: runs.rename(
            columns={"lr": "optim/lr", "batch_size": "data.global_batch_size"}
        ),
        lambda runs: runs.assign(max_lr=runs.lr, lr=runs.lr / 10),
        lambda runs: runs.assign(global_batch_size=runs.batch_size, batch_size=8),
        lambda runs: runs.assign(grad_accum=runs.batch_size / 8, batch_size=8),
    ],
)
def test_the_peak_rate_and_the_whole_batch_count_however_they_are_written(written):
    ours, plain = (
        ranklaw.forecast(runs, 1, compute=1e21)[0] for runs in (written(sweep()), sweep())
    )
    assert (ours.learning_rate, ours.batch_size) == pytest.approx(
        (plain.learning_rate, plain.batch_size)
    )


def test_a_spike_or_a_few_more_logged_rates_do_not_mislead():
    so_far, goal = cosine_run()[:30], {"training_tokens": 1e10, "schedule": "cosine:0.1"}
    spiked = so_far.assign(
        cross_entropy=so_far.cross_entropy * np.where(so_far.index == 2700, 1.3, 1)
    )
    ends = [ranklaw.forecast(run, **goal)[0].cross_entropy for run in (so_far, spiked)]
    assert ends[0] == pytest.approx(ends[1], rel=1e-3)
    logged = so_far.assign(cross_entropy=so_far.cross_entropy[4::7])
    with pytest.raises(RanklawError, match="--training-tokens"):
        ranklaw.forecast(logged)


def test_a_stray_cell_neither_hides_a_sweep_nor_makes_a_family():
    runs = sweep().astype({"lr": object})
    runs.loc[0, "remarks"] = "check this"
    assert ranklaw.fit(runs) == ranklaw.fit(sweep())
    runs.loc[3, "lr"] = "about 0.1"
    with pytest.raises(RanklawError, match="row 4, column learning_rate"):
        ranklaw.fit(runs)


def test_a_grid_is_no_run_in_progress():
    with pytest.raises(RanklawError, match="needs --size and --training-tokens"):
        ranklaw.forecast(grid(), training_tokens=1e12)
