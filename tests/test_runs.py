"""What is one run. A known ladder, however a tool writes and names it, gives the plain answer."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ranklaw
from ranklaw.errors import collected_notes

STEPS = [500, 1000, 1500, 2000]
SIZES = [1.6e8, 5.6e8, 1.1e9, 1.7e9, 7.1e9]
SPELLINGS = [
    ["160m", "560m", "1.1b", "1.7b", "7.1b"],
    ["160M", "560M", "1b1", "1b7", "7b1"],
    ["0.16B", "0.56B", "1_1B", "1_7B", "7_1B"],
    ["0p16b", "0p56b", "1p1b", "1p7b", "7p1b"],
    ["tiny", "small", "medium", "large", "xl"],
]
CHECKPOINTS = ["{}/checkpoint-{}", "{},revision=step{}", "{}-step{}", "{}/global_step{}/hf"]


def history(names, seed):
    """Each run's checkpoints. The sizes scatter, so that no wrong choice of rows fits by luck."""
    luck = np.random.default_rng(seed).normal(0, 0.03, len(names))
    rows = [
        (f"wren-{name}", size, step, 1.8 + 400 / size**0.33 + 9 / step**0.35 + own)
        for (name, size, own), step in product(zip(names, SIZES, luck, strict=True), STEPS)
    ]
    return pd.DataFrame(rows, columns=["run", "params", "step", "loss"])


def one_table(log, folder):
    return log.rename(columns={"loss": "eval_loss"})


def by_epoch(log, folder):
    return one_table(log, folder).assign(epoch=log.step / 2000).drop(columns="step")


def by_checkpoint_name(log, folder):
    names = log.run + "/checkpoint-" + log.step.astype(str)
    return pd.DataFrame({"model": names, "eval_loss": log.loss})


def by_revision(log, folder):
    revisions = ("step" + log.step.astype(str)).replace("step2000", "main")
    return pd.DataFrame({"model": log.run, "revision": revisions, "eval_loss": log.loss})


def wandb_histories(log, folder):
    for run, own in log.groupby("run"):
        (folder / run).mkdir()
        rows = pd.DataFrame({"_step": own.step, "eval_loss": own.loss, "_runtime": own.step * 3})
        rows.to_csv(folder / run / "history.csv")
        (folder / run / "config.json").write_text('{"lr": 0.001}')
    return folder


def wandb_chart(log, folder):
    wide = log.pivot(index="step", columns="run", values="loss").add_suffix(" - eval_loss")
    return wide.rename_axis("Step").reset_index().assign(note="")


def trainer_folders(log, folder):
    for (run, own), last in product(log.groupby("run"), (1000, 2000)):
        entries = [
            {"step": r.step, "eval_loss": r.loss} for r in own.itertuples() if r.step <= last
        ]
        checkpoint = folder / run / f"checkpoint-{last}"
        checkpoint.mkdir(parents=True)
        (checkpoint / "trainer_state.json").write_text(json.dumps({"log_history": entries}))
        (checkpoint / "config.json").write_text("{}")
    return folder


def mlflow_chart(log, folder):
    ids = {"Run": log.run, "Run ID": log.run.map(hash).astype(str), "step": log.step}
    curves = [
        pd.DataFrame(
            ids | {"metric": name, "timestamp": log.index + more, "value": log.loss + more}
        )
        for name, more in (("eval_loss", 0), ("train_loss", 1))
    ]
    pd.concat(curves).to_csv(folder / "chart.csv", index=False)
    return folder / "chart.csv"


def mlflow_search(log, folder):
    last = log[log.step == 2000]
    columns = {
        "tags.mlflow.runName": last.run,
        "metrics.eval_loss": last.loss,
        "status": "FINISHED",
    }
    runs = pd.DataFrame({"run_id": last.index.astype(str), **columns})
    return pd.concat(
        [runs, runs[:1].assign(run_id="x", status="KILLED", **{"metrics.eval_loss": 3})]
    )


def tensorboard_csv(log, folder):
    for (run, own), (tag, more) in product(log.groupby("run"), (("eval_loss", 0), ("loss", 1))):
        curve = pd.DataFrame({"Wall time": 1.7e9, "Step": own.step, "Value": own.loss + more})
        curve.to_csv(folder / f"run-{run}-tag-{tag}.csv", index=False)
    return folder


def tensorboard_json(log, folder):
    for run, own in log.groupby("run"):
        points = [[1.7e9, row.step, row.loss] for row in own.itertuples()]
        (folder / f"run-{run}-tag-eval_loss.json").write_text(json.dumps(points))
    return folder


LAYOUTS = [
    one_table, by_epoch, by_checkpoint_name, by_revision, wandb_histories, wandb_chart,
    trainer_folders, mlflow_chart, mlflow_search, tensorboard_csv, tensorboard_json,
]  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=3)
@given(names=st.sampled_from(SPELLINGS), seed=st.integers(0, 99))
def test_any_tools_histories_give_the_law_of_their_last_steps(
    layout, tmp_path_factory, names, seed
):
    log = history(names, seed)
    last = log[log.step == 2000]
    source = layout(log.sample(frac=1, random_state=seed), tmp_path_factory.mktemp("runs"))
    sizes = last[["run", "params"]].rename(columns={"run": "model"})
    (law,) = ranklaw.fit(source, columns={"cross_entropy": "eval_loss"}, axis_table=sizes)
    slope = np.polyfit(np.log(last.params), np.log(last.loss), 1)[0]
    assert (law.models, law.alpha) == (5, pytest.approx(-slope))


def write_evaluation(folder, arguments, size, accuracy):
    document = {
        "results": {"piqa": {"acc,none": accuracy}},
        "versions": {"piqa": 1},
        "config": {"model_args": f"pretrained={arguments}", "model_num_parameters": int(size)},
    }
    (folder / f"{len(list(folder.iterdir()))}.json").write_text(json.dumps(document))


@pytest.mark.parametrize(("names", "checkpoint"), list(product(SPELLINGS, CHECKPOINTS)))
def test_any_names_of_evaluations_give_one_ladder(tmp_path, names, checkpoint):
    log = history(names, 0).assign(accuracy=lambda rows: 0.5 + 0.5 * np.exp(-rows.loss / 3))
    for row in log.itertuples():
        is_main = row.step == 2000 and "revision" in checkpoint
        name = f"lab/{row.run}" if is_main else checkpoint.format(f"lab/{row.run}", row.step)
        write_evaluation(tmp_path, name, row.params, row.accuracy)
    write_evaluation(tmp_path, f"{name},load_in_4bit=True", row.params, 0.6)
    (tmp_path / "manifest.json").write_text('{"files": 21}')
    last = log[log.step == 2000]
    (law,) = ranklaw.fit(tmp_path)
    slope = np.polyfit(np.log(last.params), np.log(last.loss), 1)[0]
    assert (law.models, law.alpha) == (5, pytest.approx(-slope))


def test_recipes_in_different_folders_stay_apart_and_their_seeds_together(tmp_path):
    for recipe, size, seed in product(["adam", "muon"], [1, 2, 4], [1, 2]):
        write_evaluation(tmp_path, f"{recipe}/wren-{size}b-seed{seed}", size * 1e9, 0.6 + size / 50)
    laws = ranklaw.fit(tmp_path)
    assert [(law.family, law.models) for law in laws] == [("adam/wren", 6), ("muon/wren", 6)]


def fitted_sizes(log):
    with collected_notes() as notes:
        (law,) = ranklaw.fit(log, columns={"cross_entropy": "loss"})
    return law.models, " ".join(notes)


@pytest.mark.parametrize(
    ("column", "cell"),
    [("loss", "NaN"), ("loss", None), ("loss", np.inf), ("loss", 11.0), ("State", "crashed"),
     ("Status", "FAILED"), ("status", "running"), ("diverged", True)],
)  # fmt: skip
def test_a_run_that_did_not_finish_is_left_out_and_named(column, cell):
    log = history(SPELLINGS[0], 0).astype({"loss": object})
    log.loc[(log.run == "wren-7.1b") & (log.step > 1000), column] = cell
    count, notes = fitted_sizes(log)
    assert count == 4
    assert "did not finish: wren-7.1b" in notes


def test_nothing_else_is_left_out():
    log = history(SPELLINGS[0], 0).replace({"wren-7.1b": "xl weight average"})
    between = log.assign(step=log.step + 100, loss="NaN")  # Steps without an evaluation.
    assert fitted_sizes(pd.concat([log, between]))[0] == 5
    assert fitted_sizes(log[log.step == 2000].drop(columns="step"))[0] == 5


def test_one_name_is_several_runs_if_their_ids_sizes_or_settings_differ():
    log = history(SPELLINGS[0], 0)
    assert fitted_sizes(log.assign(run="wren"))[0] == 5
    assert fitted_sizes(pd.concat([log.assign(run_id=log.run + end) for end in "ab"]))[0] == 10
    both = pd.concat(
        [log.assign(optimizer="adam"), log.assign(optimizer="muon", loss=log.loss - 0.1)]
    )
    laws = ranklaw.fit(both, columns={"cross_entropy": "loss"})
    assert [(law.family, law.models) for law in laws] == [
        ("optimizer=adam", 5),
        ("optimizer=muon", 5),
    ]


def test_the_word_for_a_step_does_not_change_the_joint_law():
    logs = [history(SPELLINGS[0], 0).assign(length=length) for length in (1, 3, 9)]
    log = pd.concat(logs).assign(
        run=lambda rows: rows.run + rows.length.astype(str),
        training_tokens=lambda rows: 1e6 * rows.step * rows.length,
        cross_entropy=lambda rows: rows.loss + 1 / rows.length**0.3,
    )
    plain = ranklaw.fit(log[log.step == 2000].drop(columns="step"), joint=True)
    assert ranklaw.fit(log, joint=True) == plain
    assert ranklaw.fit(log.rename(columns={"step": "_step"}), joint=True) == plain


@pytest.mark.parametrize("said", [{}, {"max_steps": 2000}])
def test_a_run_that_is_still_going_does_not_count_as_finished(said):
    log = history(SPELLINGS[0], 0).query("run != 'wren-7.1b' or step < 1500").assign(**said)
    count, notes = fitted_sizes(log)
    assert (count, "wren-7.1b (short" in notes) == (4, True)


def test_a_final_loss_far_above_smaller_runs_has_diverged():
    last = history(SPELLINGS[0], 0).query("step == 2000").drop(columns="step")
    assert fitted_sizes(last.assign(loss=last.loss.where(last.params < 7e9, 10.8)))[0] == 4
