"""lm-eval's tasks, against lm-eval's own run of them on the same model."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ranklaw
from ranklaw import Corpus, RanklawError
from support import TEXTS, cli_json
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
    "writing": {"output_type": "generate_until", "doc_to_text": "q", "doc_to_target": "t"},
}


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
    return folder


@pytest.mark.parametrize(
    ("name", "shots", "chat"),
    [
        ("choices", 0, False),
        ("choices", 2, False),
        ("choices", 1, True),
        ("contexts", 2, False),
        ("bare", 0, False),
        ("cloze", 1, False),
        ("rolling", 0, False),
    ],
)
def test_every_request_scores_as_in_lm_eval(folder, tmp_path, name, shots, chat):
    theirs = lm_eval.simple_evaluate(
        "hf",
        {"pretrained": f"{folder}/model", "max_length": 64, "dtype": "float32"},
        [f"{folder}/{name}.yaml"],
        num_fewshot=shots,
        device="cpu",
        limit=9,
        apply_chat_template=chat,
        bootstrap_iters=0,
        task_manager=lm_eval.tasks.TaskManager(include_defaults=False),
    )
    corpus = Corpus(f"task:{folder}/{name}.yaml", shots=shots, chat=chat, limit=9)
    (entry,) = ranklaw.score(f"{folder}/model", corpus, tmp_path, context=64)
    tokens = pd.read_parquet(f"{entry.folder}/tokens")
    ours = tokens.groupby([key for key in ("document", "choice") if key in tokens]).logprob.sum()
    replies = [reply for sample in theirs["samples"][name] for reply in sample["filtered_resps"]]
    np.testing.assert_allclose(ours, [np.ravel(reply)[0] for reply in replies], rtol=1e-5)
    if "choice" in tokens:
        (row,), results = ranklaw.choices(tmp_path), theirs["results"][name]
        assert (row.accuracy, row.accuracy_norm) == (results["acc,none"], results["acc_norm,none"])
    manifest = json.loads(Path(entry.folder, "manifest.json").read_text())
    assert manifest["corpus"]["task_versions"] == {name: "7"}


def test_a_group_is_one_corpus_whose_tasks_are_its_groups(folder, tmp_path):
    (folder / "both.yaml").write_text("group: both\ntask: [choices, contexts]")
    cli_json("score", folder / "model", "--task", folder / "both.yaml", "--out", tmp_path)
    rows = cli_json("choices", tmp_path, "--by", "group")
    assert [(row["corpus"], row["group"], row["examples"]) for row in rows] == [
        ("both", "choices", 12),
        ("both", "contexts", 12),
    ]
    assert np.mean([row["accuracy"] for row in rows]) == pytest.approx(
        ranklaw.choices(tmp_path)[0].accuracy
    )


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
    with pytest.raises(RanklawError, match="--split does not apply"):
        Corpus("task:piqa", split="train")
    monkeypatch.setitem(sys.modules, "lm_eval", None)
    with pytest.raises(RanklawError, match="pip install"):
        ranklaw.score(f"{folder}/model", "task:piqa", tmp_path)
