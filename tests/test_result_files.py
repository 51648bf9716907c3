"""Results as lm-eval, trackers and spreadsheets write them. Each must equal the tidy table."""

import json
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest

import ranklaw
from ranklaw import RanklawError, RanklawWarning
from ranklaw.errors import collected_notes

SIZES = {"10M": 1e7, "30M": 3e7, "100M": 1e8, "300M": 3e8}
ALPHA = 0.07


def loss(size, step=3):
    return 10 * size**-ALPHA + (3 - step)


def fitted(source, **options):
    """The exponents, and all notes as one text."""
    with collected_notes() as notes:
        return [law.alpha for law in ranklaw.fit(source, **options)], " ".join(notes)


@pytest.fixture
def tidy():
    return pd.DataFrame({"model": SIZES.keys(), "params": SIZES.values()}).assign(
        cross_entropy=lambda rows: loss(rows.params)
    )


@pytest.fixture
def log():
    """Three evaluations of each run, with training steps between and after them."""
    rows = [
        {"run": f"base-{name}", "_step": 100 * step + later, "tokens": 1e6 * step}
        | (
            {"train/loss": 9}
            if later
            else {"eval/c4/loss": loss(size, step), "eval/wiki/loss": loss(size, step) ** 2}
        )
        for name, size in SIZES.items()
        for step in (1, 2, 3)
        for later in (0, 50)
    ]
    return pd.DataFrame(rows)


def as_folder(log, path):
    path.mkdir()
    for run, rows in log.groupby("run"):
        rows.drop(columns="run").to_csv(path / f"{run}.csv", index=False)
    return path


def as_json_lines(log, path):
    lines = (json.dumps(row.dropna().to_dict()) for _, row in log.iterrows())
    path.with_suffix(".jsonl").write_text("\n".join(lines))
    return path.with_suffix(".jsonl")


def as_chart(log, path):
    wide = log.pivot(index="_step", columns="run", values=["eval/c4/loss", "eval/wiki/loss"])
    columns = {
        f"{run} - {metric}{band}": wide[metric, run] + bool(band)
        for metric, run in wide
        for band in ("", "__MIN", "__MAX")
    }
    pd.DataFrame(columns).rename_axis("Step").to_csv(path.with_suffix(".csv"))
    return path.with_suffix(".csv")


def as_long(log, path):
    return log.melt(["run", "_step"], var_name="metric").dropna().sample(frac=1, random_state=0)


def as_resumed(log, path):
    return pd.concat([log.assign(**{"eval/c4/loss": log["eval/c4/loss"] + 1}), log])


@pytest.mark.parametrize("layout", [as_folder, as_json_lines, as_chart, as_long, as_resumed])
def test_a_history_gives_its_last_evaluated_step(log, tidy, tmp_path, layout):
    source = layout(log, tmp_path / "runs")
    options = {"columns": {"cross_entropy": "eval/*/loss"}, "axis_table": tidy[["model", "params"]]}
    with collected_notes() as notes:
        laws = ranklaw.fit(source, **options)
        everything = ranklaw.fit(source, checkpoints=True, repeats="mean", **options)
    assert {law.corpus: law.alpha for law in laws} == pytest.approx(
        {"c4": ALPHA, "wiki": 2 * ALPHA}
    )
    assert [law.models for law in everything] == [12, 12]
    assert any("more than once" in note for note in notes) == (layout is as_resumed)


def test_a_missing_role_is_told_with_the_option_to_type(log, tidy):
    wide = log.assign(**{f"system/gpu{n}": 0 for n in range(50)})
    with pytest.raises(RanklawError, match="--column cross_entropy=eval/c4/loss") as error:
        ranklaw.fit(wide, axis_table=tidy[["model", "params"]])
    assert "gpu" not in str(error.value)


def test_a_size_is_not_taken_from_a_name_that_only_ends_alike():
    runs = pd.DataFrame({"model": ["x-1.4b", "x-14b"], "cross_entropy": [3, 2]})
    with pytest.raises(RanklawError, match="no row for the model"):
        ranklaw.fit(runs, axis_table=pd.DataFrame({"model": ["4b"], "params": [4e9]}))


@pytest.mark.parametrize("label", ["Total", "Average", "Grand total", "mean", None])
@pytest.mark.parametrize("column", ["model", "Run label"])
def test_a_row_that_sums_up_is_no_run(tidy, label, column):
    tidy.loc[4] = [
        label,
        *tidy[["params", "cross_entropy"]].agg("mean" if label == "mean" else "sum"),
    ]
    alphas, notes = fitted(tidy.rename(columns={"model": column}))
    assert alphas == pytest.approx([ALPHA])
    assert "left out row 5" in notes


def test_a_setting_called_mean_is_no_summary(tidy):
    assert fitted(tidy.assign(pooling="mean")[["pooling", "params", "cross_entropy"]]) == (
        pytest.approx([ALPHA]),
        "",
    )


def test_a_family_named_once_per_block(tidy, tmp_path):
    both = pd.concat(
        [tidy.assign(family="a"), tidy.assign(family="b", cross_entropy=tidy.cross_entropy**2)]
    )
    both.set_index(["family", "model"]).to_excel(tmp_path / "runs.xlsx")
    assert fitted(tmp_path / "runs.xlsx")[0] == pytest.approx([ALPHA, 2 * ALPHA])


def test_hidden_sheets_and_stray_cells(tidy, tmp_path):
    path = tmp_path / "runs.xlsx"
    with pd.ExcelWriter(path) as writer:
        tidy.assign(cross_entropy=3.0).to_excel(writer, sheet_name="old", index=False)
        tidy.to_excel(writer, sheet_name="new", index=False)
        writer.book.active, writer.book["old"].sheet_state = 1, "hidden"
    assert fitted(path)[0] == pytest.approx([ALPHA])
    book = openpyxl.load_workbook(path)
    book["new"]["Z1048576"] = "x"
    book.save(path)
    with pytest.raises(RanklawError, match="column Z and row 1048576"):
        ranklaw.fit(path)


def test_unexplained_repeats_are_seeds_unless_called_a_sweep(tidy):
    runs = pd.concat([tidy, tidy.assign(cross_entropy=tidy.cross_entropy + 0.1)])
    assert "count as seeds" in fitted(runs)[1]
    assert fitted(runs, repeats="best") == (pytest.approx([ALPHA]), "")


def accuracy_at(size):
    return 0.25 + 0.75 * np.exp(-50 * size**-0.2)


def test_chance_is_written_once_or_given_or_noted(tidy):
    quiz = tidy[["params"]].assign(accuracy=accuracy_at(tidy.params))
    once = quiz.assign(chance=[0.25, None, None, None])
    assert fitted(once, metric="accuracy") == (pytest.approx([0.2]), "")
    assert fitted(quiz, metric="accuracy", columns={"chance": "0.25"}) == (pytest.approx([0.2]), "")
    assert "takes it as 0" in fitted(quiz, metric="accuracy")[1]


def write_results(folder, name, size, shots):
    """As lm-eval 0.4 lays them out."""
    results = {
        "alias": "quiz",
        "acc,none": accuracy_at(size) + 0.01 * shots,
        "acc_stderr,none": "N/A",
    }
    document = {
        "results": {"quiz": results},
        "versions": {"quiz": 1.0},
        "n-shot": {"quiz": shots},
        "n-samples": {"quiz": {"original": 900, "effective": 900}},
        "configs": {"quiz": {"doc_to_choice": list("ABCD"), "output_type": "multiple_choice"}},
        "config": {"model_args": f"pretrained=lab/own-{name}", "model_num_parameters": int(size)},
    }
    (folder / name).mkdir(exist_ok=True)
    (folder / name / f"results_2026-01-0{shots + 1}T00-00-00.json").write_text(
        json.dumps(document, indent=2)
    )
    (folder / name / "samples_quiz_2026-01-01T00-00-00.jsonl").write_text('{"doc_id": 0}\n')


def test_lm_eval_results_keep_their_shots_apart_and_say_what_was_assumed(tmp_path):
    for name, size in SIZES.items():
        for shots in 0, 5:
            write_results(tmp_path, name, size, shots)
    with collected_notes() as notes:
        rows = ranklaw.forecast(tmp_path, size=3e8)
    expected = {f"quiz ({shots}-shot)": accuracy_at(3e8) + 0.01 * shots for shots in (0, 5)}
    assert {row.corpus: row.success for row in rows} == pytest.approx(expected)
    assert {row.axis for row in rows} == {"total_params"}
    assert "with embeddings" in notes[0]
    assert "the choices that the file lists" in notes[1]


def test_arc_easy_at_12b_from_pythias_own_result_files(shared):
    folder = shared / "results" / "lm-eval-pythia"
    with pytest.warns(RanklawWarning):
        (row,) = ranklaw.forecast(folder, size=11.3e9, where=["corpus==arc_easy", "params<3B"])
    truth = json.loads((folder / "12b_step143000.json").read_text())["results"]["arc_easy"]["acc"]
    assert row.success_low < truth < row.success_high < row.success_low + 0.18
    assert row.success == pytest.approx(truth, abs=0.031)


def test_olmos_histories_give_the_law_of_their_last_rows(shared):
    folder, sizes = (
        shared / "results" / "olmo-histories",
        {"190M": 1.13e8, "370M": 2.69e8, "760M": 6.04e8},
    )
    columns = {
        "cross_entropy": "eval/c4_en-validation/CrossEntropyLoss",
        "training_tokens": "throughput/total_tokens",
    }
    last = [
        pd.read_csv(path).assign(params=sizes[path.name[:4]]).tail(1) for path in folder.iterdir()
    ]
    last = pd.concat(last)[["params", *columns.values()]]
    with warnings.catch_warnings(action="ignore"):
        axes = pd.DataFrame({"model": sizes.keys(), "params": sizes.values()})
        (law,) = ranklaw.fit(folder, joint=True, columns=columns, axis_table=axes)
        (expected,) = ranklaw.fit(last, joint=True, columns=columns)
    assert (law.alpha, law.beta) == pytest.approx((expected.alpha, expected.beta), rel=1e-4)
