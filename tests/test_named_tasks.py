"""lm-eval's tasks, against lm-eval's own run of them on the same model."""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ranklaw
from ranklaw import Corpus, RanklawError
from support import TEXTS, cli, cli_json
from tiny import save, tiny_tokenizer

lm_eval = pytest.importorskip("lm_eval")

CHAT = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant:{% endif %}"
)
ROWS = [
    {
        "q": f"{n} {text[:15].strip()}",
        "options": ["the value", "a name", "1"],
        "a": n % 3,
        "t": text,
    }
    for n, text in enumerate(TEXTS)
]
CHOOSING = {
    "output_type": "multiple_choice",
    "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
}
KINDS = {
    "choices": CHOOSING
    | {"doc_to_text": "Q: {{q}}\nA:", "doc_to_choice": "options", "doc_to_target": "a"},
    "contexts": CHOOSING | {"doc_to_text": "a", "doc_to_choice": "options", "doc_to_target": "q"},
    "bare": CHOOSING | {"doc_to_text": "", "doc_to_choice": "options", "doc_to_target": "a"},
    "cloze": {"output_type": "loglikelihood", "doc_to_text": "{{q}}", "doc_to_target": " the"},
    "rolling": {"output_type": "loglikelihood_rolling", "doc_to_text": "", "doc_to_target": "t"},
    "merging": CHOOSING
    | {"doc_to_text": "{{q}} th", "doc_to_choice": ["e value", "at is"], "doc_to_target": 0}
    | {"target_delimiter": "", "description": "<s>"},
    "several": CHOOSING
    | {"doc_to_text": "q", "doc_to_choice": "options", "doc_to_target": "[0, {{a}}]"},
    "many": {
        **{"doc_to_text": "q", "doc_to_choice": ["a", "b"], "doc_to_target": "{{a % 2}}"},
        "output_type": "multiple_choice",
        "metric_list": [
            {"metric": name} for name in ("f1", "mcc", "acc_mutual_info", "brier_score")
        ],
    },
    "writing": {"output_type": "generate_until", "doc_to_text": "q", "doc_to_target": "t"},
}

OWN_CODE = """
import math

def share(row, replies):
    likelihoods = [math.exp(reply[0] / 10) for reply in replies]
    return {"share": likelihoods[row["a"]] / sum(likelihoods)}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    (folder / "rows.json").write_text(json.dumps(ROWS))
    data = {"dataset_path": "json", "test_split": "test", "metadata": {"version": 7}}
    data["dataset_kwargs"] = {
        "data_files": {"test": f"{folder}/rows.json"},
        "cache_dir": str(folder),
    }
    for name, kind in KINDS.items():
        (folder / f"{name}.yaml").write_text(json.dumps({"task": name, **data, **kind}))
    save(folder / "model", tokenizer=tiny_tokenizer(chat_template=CHAT))
    save(folder / "with_bos", tokenizer=tiny_tokenizer("<s> $A", chat_template=CHAT))
    (folder / "own.py").write_text(OWN_CODE)
    rule = "process_results: !function own.share\nmetric_list: [{metric: share, aggregation: mean, "
    rule += "higher_is_better: true}]"
    (folder / "own.yaml").write_text(f"include: choices.yaml\ntask: own\n{rule}")
    return folder


@pytest.mark.parametrize(
    ("name", "shots", "chat", "model"),
    [
        ("choices", 0, False, "model"),
        ("choices", 4, False, "with_bos"),
        ("choices", 1, True, "with_bos"),
        ("contexts", 2, False, "model"),
        ("bare", 0, False, "with_bos"),
        ("cloze", 1, False, "model"),
        ("rolling", 0, False, "model"),
        ("rolling", 0, False, "with_bos"),
        ("merging", 0, False, "with_bos"),
        ("several", 0, False, "model"),
        ("many", 0, True, "model"),
        ("own", 0, False, "model"),
    ],
)
def test_every_request_and_metric_is_as_in_lm_eval(folder, tmp_path, name, shots, chat, model):
    theirs = lm_eval.simple_evaluate(
        "hf",
        {"pretrained": f"{folder}/{model}", "max_length": 64, "dtype": "float32"},
        [f"{folder}/{name}.yaml"],
        num_fewshot=shots,
        device="cpu",
        limit=9,
        apply_chat_template=chat,
        bootstrap_iters=0,
        task_manager=lm_eval.tasks.TaskManager(include_defaults=False),
    )
    corpus = Corpus(f"task:{folder}/{name}.yaml", shots=shots, chat=chat, limit=9)
    (entry,) = ranklaw.score(f"{folder}/{model}", corpus, tmp_path, context=64)
    tokens = pd.read_parquet(f"{entry.folder}/tokens")
    ours = tokens.groupby([key for key in ("document", "choice") if key in tokens]).logprob.sum()
    replies = [reply for sample in theirs["samples"][name] for reply in sample["filtered_resps"]]
    np.testing.assert_allclose(ours, [np.ravel(reply)[0] for reply in replies], rtol=1e-5)
    for key, value in theirs["results"][name].items():
        if key.endswith(",none") and "stderr" not in key:
            (row,) = ranklaw.metrics(tmp_path, metric=key.removesuffix(",none"))
            assert row.score == pytest.approx(value, rel=1e-4)
    usual = {
        "acc": lambda: (
            ranklaw.choices(tmp_path)[0].accuracy
            if "choice" in tokens
            else ranklaw.answers(tmp_path, 1)[0].rate
        ),
        "bits_per_byte": lambda: ranklaw.metrics(tmp_path)[0].bits_per_byte,
    }
    for metric in usual:
        if (value := theirs["results"][name].get(f"{metric},none")) is not None:
            assert usual[metric]() == pytest.approx(value, rel=1e-5)
    manifest = json.loads(Path(entry.folder, "manifest.json").read_text())
    assert manifest["corpus"]["task_versions"] == {name: "7"}


@pytest.mark.slow
def test_a_group_is_one_corpus_that_weighs_its_tasks_as_it_says(folder, tmp_path):
    (folder / "few.json").write_text(json.dumps(ROWS[:4]))
    files = {"data_files": {"test": f"{folder}/few.json"}, "cache_dir": str(folder)}
    few = {"include": "several.yaml", "task": "few", "dataset_kwargs": files}
    (folder / "few.yaml").write_text(json.dumps(few))
    rules = [{"metric": "acc", "weight_by_size": False}, {"metric": "acc_norm"}]
    group = {"group": "both", "task": ["choices", "few"], "aggregate_metric_list": rules}
    (folder / "both.yaml").write_text(json.dumps(group))
    cli_json("score", folder / "model", "--task", folder / "both.yaml", "--out", tmp_path)
    rows = pd.DataFrame(cli_json("choices", tmp_path, "--by", "group"))
    assert rows[["corpus", "group", "examples"]].to_numpy().tolist() == [
        ["both", "choices", 12],
        ["both", "few", 4],
    ]
    assert rows.chance.tolist() == pytest.approx([1 / 3, 1 / 2])
    (whole,) = ranklaw.choices(tmp_path)
    assert whole.accuracy == pytest.approx(rows.accuracy.mean())
    assert whole.accuracy_norm == pytest.approx(np.average(rows.accuracy_norm, weights=[12, 4]))


def test_precision_takes_a_random_share_of_each_task_in_a_group(folder, tmp_path, monkeypatch):
    only_ours = partial(lm_eval.tasks.TaskManager, include_defaults=False)  # The rest take seconds.
    monkeypatch.setattr(lm_eval.tasks, "TaskManager", only_ours)
    for name, copies in ("long", 20), ("short", 10):
        (folder / f"{name}.json").write_text(json.dumps(ROWS * copies))
        files = {"data_files": {"test": f"{folder}/{name}.json"}, "cache_dir": str(folder)}
        task = {"include": "choices.yaml", "task": name, "dataset_kwargs": files}
        (folder / f"{name}.yaml").write_text(json.dumps(task))
    (folder / "pair.yaml").write_text(json.dumps({"group": "pair", "task": ["long", "short"]}))
    (entry,) = ranklaw.score(
        folder / "model", out=tmp_path, task=folder / "pair.yaml", precision=0.12
    )
    long, short = ranklaw.choices(tmp_path, by="group")
    assert 50 < entry.documents < 120
    assert long.examples == pytest.approx(2 * short.examples, abs=2)
    tokens = pd.read_parquet(f"{entry.folder}/tokens")
    sums = tokens.groupby(["document_id", "choice"]).logprob.sum().unstack()
    rows = sums.index.str.partition(":").get_level_values(2).astype(int)
    assert rows.max() > 200
    accuracy = np.mean(sums.idxmax(axis=1) == rows % 3)
    assert ranklaw.choices(tmp_path)[0].accuracy == pytest.approx(accuracy)


def test_a_tasks_own_metric_is_compared_and_forecast_without_lm_eval(
    folder, ladder, tmp_path, monkeypatch
):
    entries = ranklaw.score(ladder, out=tmp_path, task=folder / "own.yaml")
    monkeypatch.setitem(sys.modules, "lm_eval", None)
    a, b = (
        np.array(json.loads(Path(entry.folder, "grades.json").read_text())["grades"][0]["results"])
        for entry in entries[:2]
    )
    row = ranklaw.compare(*ladder[:2], store=tmp_path).differences[0]
    bounds = stats.ttest_rel(b, a).confidence_interval()
    assert (row.metric, row.difference_low, row.difference_high) == pytest.approx(
        ("share", *bounds)
    )
    assert ranklaw.choices(tmp_path)[0].accuracy is None
    assert ranklaw.metrics(tmp_path, metric="all")[0].chance == pytest.approx(1 / 3)
    (forecast,) = ranklaw.forecast(tmp_path, size="1M")
    assert (forecast.metric, 0 < forecast.success < 1) == ("share", True)
    assert "in share" in cli("choices", tmp_path).stdout
    assert "share" in ranklaw.report(tmp_path).read_text("utf-8")


def test_an_aggregation_of_its_own_gets_the_interval_that_a_mean_would(folder, tmp_path):
    (folder / "mine.py").write_text("def mean(values):\n    return sum(values) / len(values)")
    own = (folder / "own.yaml").read_text().replace("task: own", "task: mine")
    (folder / "mine.yaml").write_text(own.replace("n: mean", "n: !function mine.mean"))
    ranklaw.score(folder / "model", out=tmp_path, task=[folder / "own.yaml", folder / "mine.yaml"])
    jackknifed, plain = (
        row.score_high - row.score_low for row in ranklaw.metrics(tmp_path, metric="all")
    )
    assert jackknifed == pytest.approx(plain, rel=0.03)


def test_accuracies_of_different_meanings_are_not_compared(folder, tmp_path):
    a, b = ranklaw.score(
        folder / "model", out=tmp_path, task=[folder / "choices.yaml", folder / "own.yaml"]
    )
    with pytest.raises(RanklawError, match="graded by different metrics"):
        ranklaw.compare(a.folder, b.folder)


def test_lost_or_damaged_grades_are_redone_without_the_model(folder, tmp_path):
    def score():
        return ranklaw.score(folder / "model", out=tmp_path, task=folder / "own.yaml")[0]

    path, before = Path(score().folder, "grades.json"), ranklaw.metrics(tmp_path, metric="all")
    path.write_text(path.read_text().replace('"results":[0.', '"results":[1.'))
    with pytest.raises(RanklawError, match="damaged"):
        ranklaw.metrics(tmp_path, metric="all")
    path.unlink()
    assert ranklaw.measurements(tmp_path)[0].status == "unfinished"
    score()
    assert ranklaw.metrics(tmp_path, metric="all") == before


def test_what_cannot_be_scored_is_explained(folder, tmp_path, monkeypatch):
    lost = json.loads((folder / "cloze.yaml").read_text())
    lost["dataset_kwargs"]["data_files"]["test"] = f"{folder}/gone.json"
    (tmp_path / "lost.yaml").write_text(json.dumps(lost))
    for task, cause in [
        (folder / "writing.yaml", "generates text.*ranklaw answers"),
        (tmp_path / "lost.yaml", "data cannot be loaded"),
        (tmp_path / "absent.yaml", "does not exist"),
    ]:
        with pytest.raises(RanklawError, match=cause):
            ranklaw.score(f"{folder}/model", out=tmp_path, task=task)
    closing = save(tmp_path / "m", tokenizer=tiny_tokenizer("$A </s>"))
    with pytest.raises(RanklawError, match="add_eos_token=False"):
        ranklaw.score(closing, out=tmp_path, task=folder / "cloze.yaml")
    with pytest.raises(RanklawError, match="--split does not apply"):
        Corpus("task:piqa", split="train")
    monkeypatch.setitem(sys.modules, "lm_eval", None)
    with pytest.raises(RanklawError, match="pip install"):
        ranklaw.score(f"{folder}/model", "task:piqa", tmp_path)
