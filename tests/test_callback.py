"""Measuring while transformers' Trainer trains."""

import json
import os
import socket
import subprocess
import sys

import pandas as pd
import peft
import pytest
import torch
import transformers

import ranklaw
from ranklaw.scoring.text.cut_sample import CutSample
from support import ROOT, TEXTS, naive_scores
from tiny import tiny_model, tiny_tokenizer

STEPS, BATCH, LENGTH = 6, 2, 16


class Logger(transformers.TrainerCallback):
    def __init__(self):
        self.logs = []

    def on_log(self, args, state, control, logs, **_):
        self.logs.append({**logs, "step": state.global_step})


def trainer_for(folder, *callbacks, lora=False, **arguments):
    torch.manual_seed(0)
    model = tiny_model("llama", attention_dropout=0.1)
    if lora:
        model = peft.get_peft_model(
            model, peft.LoraConfig(target_modules=["q_proj"], task_type="CAUSAL_LM")
        )
    rows = [
        {"input_ids": ids, "labels": ids} for ids in torch.randint(3, 200, (64, LENGTH)).tolist()
    ]
    settings = {"max_steps": STEPS, "per_device_train_batch_size": BATCH, "learning_rate": 1e-2}
    settings |= {"save_strategy": "no", "logging_steps": 1, "use_cpu": True, "disable_tqdm": True}
    return transformers.Trainer(
        model,
        transformers.TrainingArguments(str(folder), **settings | arguments),
        data_collator=transformers.default_data_collator,
        train_dataset=rows,
        eval_dataset=rows[:2],
        processing_class=tiny_tokenizer(),
        callbacks=list(callbacks),
    )


def true_scores(model):
    return pd.concat(naive_scores(model.eval(), tiny_tokenizer()(text).input_ids) for text in TEXTS)


def last_logged(logs, key):
    return [value for entry in logs for name, value in entry.items() if name.endswith(key)][-1]


@pytest.mark.parametrize("options", [{}, {"bf16": True}, {"lora": True}], ids=str)
def test_training_is_measured_and_not_affected(tmp_path, options, monkeypatch):
    plain = trainer_for(tmp_path / "plain", **options)
    plain.train()
    cuts, cut = [], CutSample.__init__
    monkeypatch.setattr(CutSample, "__init__", lambda *parts: cuts.append(cut(*parts)))
    logger = Logger()
    callback = ranklaw.TrainerCallback(TEXTS, tmp_path / "store", 10, every=4)
    trainer = trainer_for(tmp_path / "run", logger, callback, **options)
    trainer.train()
    torch.testing.assert_close(trainer.model.state_dict(), plain.model.state_dict(), rtol=0, atol=0)
    assert len(cuts) == 1
    assert [entry["step"] for entry in logger.logs if "loss" in entry] == list(range(1, STEPS + 1))
    truth = true_scores(trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False))
    assert last_logged(logger.logs, "cross_entropy") == pytest.approx(
        -truth.logprob.mean(), abs=1e-4
    )
    assert last_logged(logger.logs, "rbp_10") == pytest.approx(
        (truth["rank"] <= 10).mean(), abs=2e-3
    )
    stored = {(row.step, row.training_tokens) for row in ranklaw.measurements(tmp_path / "store")}
    assert stored == {(step, step * BATCH * LENGTH) for step in (4, STEPS)}


def test_a_resumed_run_goes_on_counting_and_can_be_forecast(tmp_path):
    def train(**how):
        callback = ranklaw.TrainerCallback(TEXTS, tmp_path / "store", 100)
        arguments = {
            "save_strategy": "steps",
            "save_steps": 2,
            "eval_strategy": "steps",
            "eval_steps": 2,
        }
        trainer_for(tmp_path / "run", callback, **arguments).train(**how)
        return [(row.step, row.training_tokens) for row in ranklaw.measurements(tmp_path / "store")]

    assert train() == [(step, step * BATCH * LENGTH) for step in (2, 4, 6)]
    (tmp_path / "store").rename(tmp_path / "first")
    resumed = train(resume_from_checkpoint=str(tmp_path / "run" / "checkpoint-2"))
    assert resumed == [(step, step * BATCH * LENGTH) for step in (4, 6)]
    with ranklaw.errors.collected_notes():
        (row,) = ranklaw.forecast(tmp_path / "first", training_tokens=1000, metric="cross_entropy")
    assert (row.axis, row.size) == ("training_tokens", 1000)


def test_a_wrong_corpus_stops_the_run_before_its_first_step(tmp_path):
    trainer = trainer_for(tmp_path, ranklaw.TrainerCallback(tmp_path / "absent.jsonl", tmp_path))
    with pytest.raises(ranklaw.RanklawError, match=r"absent\.jsonl"):
        trainer.train()
    assert trainer.state.global_step == 0


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_two_ranks_share_the_work(tmp_path, strategy):
    shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    shared |= {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "OMP_NUM_THREADS": "1"}
    shared["PYTHONPATH"] = os.pathsep.join(sys.path)
    command = [sys.executable, ROOT / "tests" / "train_on_two_ranks.py", tmp_path, strategy]
    ranks = [
        subprocess.Popen(command, env=os.environ | shared | {"RANK": n, "LOCAL_RANK": n})
        for n in "01"
    ]
    try:
        assert [rank.wait(240) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    found = [json.loads((tmp_path / f"rank{n}.json").read_text()) for n in "01"]
    model = tiny_model("llama")
    model.load_state_dict(torch.load(tmp_path / "weights.pt"))
    truth = true_scores(model)
    assert sum(rank["tokens"] for rank in found) == 3 * len(truth)
    for rank in found:
        assert rank["tokens"] > len(truth)
        assert rank["evaluated"] == pytest.approx(-truth.logprob.mean(), abs=1e-4)
        assert last_logged(rank["log"], "cross_entropy") == pytest.approx(rank["evaluated"])
    tokens = [row.training_tokens for row in ranklaw.measurements(tmp_path / "store")]
    assert tokens == [step * 2 * BATCH * LENGTH for step in (2, 4, 6)]
