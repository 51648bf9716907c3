"""A store as 0.1.0 wrote it, with every engine, a task and the callback. Never rewrite it."""

import shutil

import pandas as pd
import pytest

import ranklaw
from ranklaw import Corpus
from ranklaw.scoring.engines.hf.scorer import Scorer
from support import ROOT, stored_tokens


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/data/release-0.1.0", tmp_path / "copy"))


def test_it_opens_whole():
    entries = ranklaw.measurements("store")
    assert [entry.status for entry in entries] == ["current"] * 7
    assert {entry.engine for entry in entries} == {"transformers", "llama.cpp", "vllm"}
    assert [e.training_tokens for e in entries.where(family="run1")] == [265, 396, 658]
    for entry in entries.where(corpus="notes"):
        (row,), tokens = ranklaw.metrics(entry.folder, 100), stored_tokens(entry)
        assert row.rbp == (tokens["rank"] <= 100).mean()
        assert row.cross_entropy == pytest.approx(-tokens.logprob.mean())
    tokens = stored_tokens(*entries.where(corpus="quiz"))
    chosen = tokens.groupby(["document", "choice"]).logprob.sum().unstack().idxmax(axis=1)
    assert ranklaw.choices("store")[0].accuracy == (chosen == chosen.index % 2).mean()


@pytest.mark.parametrize("source", ["notes.jsonl", "task:quiz.yaml"])
def test_a_larger_limit_scores_only_the_new_documents(source, monkeypatch):
    if source.startswith("task:"):
        pytest.importorskip("lm_eval")
    (fresh,) = ranklaw.score("tiny", source, "fresh", context=512)
    read, run = set(), Scorer._run

    def watched(self, batch, windows):
        read.update(window.document for window in windows)
        return run(self, batch, windows)

    monkeypatch.setattr(Scorer, "_run", watched)
    (extended,) = ranklaw.score("tiny", Corpus(source, limit=12), "store", context=512)
    assert read == {8, 9, 10, 11}
    pd.testing.assert_frame_equal(stored_tokens(extended), stored_tokens(fresh), atol=1e-4)


def test_its_report_has_every_measurement():
    tables = ranklaw.report("store").with_name("tables")
    assert len(pd.read_csv(tables / "metrics.csv").query("k == 1")) == 7
    assert len(pd.read_csv(tables / "choices.csv")) == 1
