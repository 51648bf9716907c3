"""A verdict accounts for all that it rests on, and rows that differ say so."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import ranklaw
from ranklaw import Corpus, RanklawWarning
from ranklaw.models.training import progress_of
from ranklaw.questions import headline
from support import TEXTS, cli, score_tokens
from tiny import save, tiny_model

ROWS = [{"q": t[:20], "c": ["the", "a", "1"], "a": n % 3} for n, t in enumerate(TEXTS * 3)]


def quiz(**options):
    return Corpus(
        ROWS, prompt_field="q", choices_field="c", answer_field="a", name="quiz", **options
    )


def test_accuracy_is_compared_example_by_example(model, tmp_path):
    models = {"a": model, "b": save(tmp_path / "b", tiny_model(seed=1))}
    right = {}
    for entry in ranklaw.score(models, quiz(), tmp_path):
        tokens = pd.read_parquet(f"{entry.folder}/tokens")
        sums = tokens.groupby(["document", "choice"]).logprob.sum().unstack()
        right[entry.model] = (
            sums.idxmax(axis=1) == tokens[tokens.is_answer].groupby("document").choice.first()
        )
    (row,) = ranklaw.compare("a", "b", store=tmp_path).differences.where(metric="accuracy")
    assert (row.gained, row.lost) == (
        (right["b"] & ~right["a"]).sum(),
        (right["a"] & ~right["b"]).sum(),
    )
    assert row.gained + row.lost > 0
    assert row.difference_low < right["b"].mean() - right["a"].mean() < row.difference_high


def test_stores_with_other_shots_stay_apart_when_copied_together(model, tmp_path):
    for shots in 0, 2:
        ranklaw.score(model, quiz(shots=shots), tmp_path / str(shots))
        shutil.copytree(tmp_path / str(shots), tmp_path / "both", dirs_exist_ok=True)
    assert len({row.corpus for row in ranklaw.choices(tmp_path / "both")}) == 2


@pytest.mark.parametrize(("architecture", "is_reused"), [("llama", True), ("phi", False)])
def test_choices_that_may_have_leaked_open_but_are_not_reused(
    tmp_path, monkeypatch, architecture, is_reused
):
    model = save(tmp_path / "m", tiny_model(architecture))
    with monkeypatch.context() as patch:
        patch.setattr("ranklaw.scoring.run.job._SCORING_VERSION", 2)
        (old,) = ranklaw.score(model, quiz(), tmp_path)
    (new,) = ranklaw.score(model, quiz(), tmp_path)
    assert (new.folder == old.folder) == is_reused
    assert ranklaw.choices(old.folder)[0].examples == len(ROWS)


def test_one_document_gives_no_verdict(model, tmp_path):
    ranklaw.score({"a": model, "b": save(tmp_path / "b", tiny_model(seed=1))}, TEXTS[:1], tmp_path)
    assert "no interval" in headline(ranklaw.compare("a", "b", store=tmp_path).differences)


def test_a_gate_fails_while_a_candidate_is_missing(model, corpus, tmp_path):
    cli(
        "divergence",
        model,
        f"copy={model}",
        tmp_path / "absent",
        "--corpus",
        corpus,
        "--out",
        tmp_path / "s",
    )
    assert cli("divergence", tmp_path / "s", "--require", "kl<1").exit_code == 3


def test_reach_counts_training_tokens_too():
    runs = pd.DataFrame(
        [{"params": n, "training_tokens": d} for n in (1e8, 3e8, 1e9) for d in (2e9, 2e10, 2e11)]
    )
    runs["cross_entropy"] = 1.7 + 400 * runs.params**-0.34 + 400 * runs.training_tokens**-0.28
    (row,) = ranklaw.forecast(runs, size=1e9, training_tokens=1e14)
    assert row.extrapolation == pytest.approx(500)


def test_a_count_of_tokens_that_starts_again_is_unknown(tmp_path):
    log = [{"step": 10 * n, "num_tokens": count} for n, count in enumerate([240, 480, 240, 480], 1)]
    (tmp_path / "trainer_state.json").write_text(
        json.dumps({"global_step": 40, "log_history": log})
    )
    with pytest.warns(RanklawWarning, match="began again"):
        assert progress_of(tmp_path) == (40, None)


@pytest.mark.hub
def test_smollm2_reads_the_tokens_that_it_was_trained_on():
    text = "Sailings" + "".join(f"\n\n{day} May" for day in range(1, 6))
    tokens = score_tokens("SmolLM2-135M", [text])
    assert len(tokens) == 17
    assert -tokens.logprob.sum() / np.log(2) / tokens["bytes"].sum() == pytest.approx(
        1.454, abs=0.002
    )
