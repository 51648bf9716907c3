"""Measuring while transformers' Trainer trains."""

import json
import math
import os
import socket
import subprocess
import sys
from itertools import product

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


def trainer_for(folder, *callbacks, lora=False, model=None, **arguments):
    torch.manual_seed(0)
    model = model or tiny_model("llama", attention_dropout=0.1)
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


EVALUATING = {"eval_strategy": "steps", "eval_steps": 2}
SAVING = {"save_strategy": "steps", "save_steps": 2}


def steps_by_run(store):
    found = {}
    for row in ranklaw.measurements(store):
        if row.status == "current":
            found.setdefault(row.family, []).append(row.step)
    return found


@pytest.mark.parametrize(
    ("options", "arguments", "cause"),
    [
        ({"corpus": "absent.jsonl"}, {}, r"absent\.jsonl"),
        ({"context": 4096}, {}, "Use context=512 or less"),
        ({"out": f"{__file__}/store"}, {}, "Cannot write"),
        ({}, {"metric_for_best_model": "texts_rbp_7"}, "Choose from eval_texts_rbp_1,"),
        ({}, {"metric_for_best_model": "texts_perplexity"}, "Choose from eval_texts_rbp_1,"),
    ],
)
def test_what_can_be_checked_stops_the_run_before_its_first_step(
    tmp_path, options, arguments, cause
):
    callback = ranklaw.TrainerCallback(**{"corpus": TEXTS, "out": tmp_path} | options)
    trainer = trainer_for(tmp_path, callback, **arguments)
    with pytest.raises(ranklaw.RanklawError, match=cause):
        trainer.train()
    assert trainer.state.global_step == 0


class Saboteur(transformers.TrainerCallback):
    def __init__(self, harm):
        self.harm = harm

    def on_optimizer_step(self, args, state, control, model, **_):
        if state.global_step == 2:
            self.harm(model)


@pytest.mark.parametrize("fault", ["weights", "store"])
def test_no_later_fault_ends_the_run(tmp_path, fault):
    def harm(model):
        if fault == "weights":
            model.lm_head.weight.data.fill_(torch.nan)
        else:
            (tmp_path / "store").rename(tmp_path / "moved")
            (tmp_path / "store").touch()

    logger, callback = Logger(), ranklaw.TrainerCallback(TEXTS, tmp_path / "store")
    best = {"metric_for_best_model": "texts_rbp_100", **EVALUATING, **SAVING}
    trainer = trainer_for(tmp_path / "run", Saboteur(harm), logger, callback, **best)
    with pytest.warns(ranklaw.RanklawWarning, match=r"could not \w+ step [46]") as caught:
        trainer.train()
    assert trainer.state.global_step == STEPS
    assert not any("--" in str(warning.message).split("/")[0] for warning in caught)
    assert math.isnan(last_logged(logger.logs, "rbp_100")) == (fault == "weights")


@pytest.mark.parametrize("every", [None, 5])
def test_its_figures_choose_the_best_model_and_stop_the_run(tmp_path, every):
    logger, stopper = Logger(), transformers.EarlyStoppingCallback(1)
    callback = ranklaw.TrainerCallback(TEXTS, tmp_path / "store", every=every)
    best = {"metric_for_best_model": "eval_texts_cross_entropy", "load_best_model_at_end": True}
    options = best | EVALUATING | SAVING | {"max_steps": 60, "learning_rate": 0.3}
    trainer = trainer_for(tmp_path / "run", logger, stopper, callback, **options)
    trainer.train()
    key = best["metric_for_best_model"]
    losses = [entry[key] for entry in logger.logs if key in entry]
    assert trainer.state.global_step < 60
    assert trainer.state.best_metric == min(losses) < losses[-1]
    assert -true_scores(trainer.model).logprob.mean() == pytest.approx(min(losses), abs=1e-4)
    stored = ranklaw.measurements(tmp_path / "store")
    assert trainer.evaluate()[key] == pytest.approx(min(losses))
    assert ranklaw.measurements(tmp_path / "store") == stored


class Halving(torch.optim.SGD):
    """As a schedule-free optimiser does, it evaluates other weights, and rounds on the way back."""

    scale = 1

    def eval(self):
        self.rescale(0.3)

    def train(self):
        self.rescale(1)

    def rescale(self, scale):
        for weight in self.param_groups[0]["params"]:
            weight.data.mul_(scale / self.scale)
        self.scale = scale


def test_the_weights_that_the_trainer_would_evaluate_are_measured(tmp_path):
    def trained(*callbacks):
        trainer = trainer_for(tmp_path, *callbacks)
        trainer.optimizer = Halving(trainer.model.parameters(), 0.1)
        trainer.train()
        return trainer

    trainer = trained(ranklaw.TrainerCallback(TEXTS, tmp_path / "store", every=2))
    torch.testing.assert_close(
        trainer.model.state_dict(), trained().model.state_dict(), rtol=0, atol=0
    )
    trainer.optimizer.eval()
    assert last_logged(trainer.state.log_history, "cross_entropy") == pytest.approx(
        -true_scores(trainer.model).logprob.mean(), abs=1e-4
    )


def test_one_key_never_stands_for_two_texts(tmp_path):
    def callback(texts):
        return ranklaw.TrainerCallback(texts, tmp_path / "store")

    with pytest.raises(ranklaw.RanklawError, match="Two callbacks would log eval_texts_"):
        trainer_for(tmp_path, callback(TEXTS), callback(TEXTS[:3])).train()
    best = {"metric_for_best_model": "texts_rbp_1", **EVALUATING, **SAVING}
    trainer_for(tmp_path, callback(TEXTS), **best, max_steps=2).train()
    with pytest.raises(ranklaw.RanklawError, match="texts has changed since the checkpoint"):
        trainer_for(tmp_path, callback(TEXTS[:3]), **best).train(resume_from_checkpoint=True)


def test_runs_are_never_spliced(tmp_path):
    def train(folder, resume=None, **arguments):
        callback = ranklaw.TrainerCallback(TEXTS, tmp_path / "store", every=2)
        trainer = trainer_for(tmp_path / folder, callback, **SAVING, **arguments)
        trainer.train(resume and str(tmp_path / folder / resume))

    train("a/out")
    train("b/out", max_steps=2, learning_rate=0.1)
    train("a/out", learning_rate=0.2)
    assert steps_by_run(tmp_path / "store") == {"out": [2, 4, 6], "out-2": [2], "out-3": [2, 4, 6]}
    train("a/out", "checkpoint-2", max_steps=4)
    assert steps_by_run(tmp_path / "store") == {"out": [2, 4, 6], "out-2": [2], "out-3": [2, 4]}


@pytest.mark.parametrize(("mask", "counted"), [(None, 4), ([1, 1, 1, 0], 3)])
def test_an_end_of_text_counts_as_trained_on_even_if_it_pads_too(tmp_path, mask, counted):
    callback = ranklaw.TrainerCallback(TEXTS, tmp_path / "store")
    short = tiny_model(max_position_embeddings=32)
    trainer = trainer_for(tmp_path, callback, model=short, eval_on_start=True, **EVALUATING)
    trainer.processing_class.pad_token = trainer.processing_class.eos_token
    row = {"input_ids": [5, 0, 6, 0], "labels": [5, 0, 6, 0]}
    trainer.train_dataset = [row | ({"attention_mask": mask} if mask else {})] * 64
    trainer.train()
    stored = [(row.step, row.training_tokens) for row in ranklaw.measurements(tmp_path / "store")]
    assert stored == [(step, step * BATCH * counted) for step in (0, 2, 4, 6)]
    assert (
        ranklaw.fit(tmp_path / "store", metric="cross_entropy", axis="training_tokens")[0].models
        == 3
    )


@pytest.fixture(scope="module")
def trained_on_two_ranks(tmp_path_factory):
    """A folder with one for each strategy."""
    folder = tmp_path_factory.mktemp("ranks")
    shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    shared |= {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "OMP_NUM_THREADS": "1"}
    shared["PYTHONPATH"] = os.pathsep.join(sys.path)
    command = [sys.executable, ROOT / "tests" / "train_on_two_ranks.py", folder]
    ranks = [
        subprocess.Popen(command, env=os.environ | shared | {"RANK": n, "LOCAL_RANK": n})
        for n in "01"
    ]
    try:
        assert [rank.wait(240) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_two_ranks_share_the_work(trained_on_two_ranks, strategy):
    folder = trained_on_two_ranks / strategy
    found = [json.loads((folder / f"rank{n}.json").read_text()) for n in "01"]
    model = tiny_model("llama")
    model.load_state_dict(torch.load(folder / "weights.pt"))
    truth = true_scores(model)
    assert sum(rank["tokens"] for rank in found) > 3 * len(truth)
    for rank in found:
        assert rank["tokens"] > len(truth)
        assert rank["evaluated"] == pytest.approx(-truth.logprob.mean(), abs=1e-4)
        assert last_logged(rank["log"], "cross_entropy") == pytest.approx(rank["evaluated"])
    tokens = [row.training_tokens for row in ranklaw.measurements(folder / "store")]
    assert tokens == [step * 2 * BATCH * LENGTH for step in (2, 4, 6)]


def test_a_live_store_knows_its_plan_and_needs_no_option(tmp_path):
    class Crash(transformers.TrainerCallback):
        def on_step_begin(self, args, state, control, **_):
            if state.global_step == 8:
                raise KeyboardInterrupt

    logger, store = Logger(), tmp_path / "store"
    plan = {"max_steps": 20, "warmup_steps": 2, "lr_scheduler_type": "cosine"}
    trainer_for(tmp_path / "whole", logger, **plan).train()
    callback = ranklaw.TrainerCallback(TEXTS, store, every=2)
    with pytest.raises(KeyboardInterrupt):
        trainer_for(tmp_path / "run", callback, Crash(), **plan).train()
    (row,) = ranklaw.forecast(store, 1)
    assert (row.schedule, row.training_tokens) == ("planned", pytest.approx(20 * BATCH * LENGTH))
    model = json.loads(next(store.glob("*/manifest.json")).read_text())["model"]
    # The trainer logs the rate that a step used, which is the one planned after the step before.
    used = [entry["learning_rate"] for entry in logger.logs if "learning_rate" in entry]
    assert [rate for _, rate in model["learning_rates"][:-1]] == pytest.approx(used)


def test_runs_at_several_learning_rates_are_a_sweep(tmp_path):
    store = tmp_path / "store"
    for width, rate in product((8, 16, 32), (1e-4, 1e-2)):
        callback = ranklaw.TrainerCallback(TEXTS, store, every=3, family="ours")
        model = tiny_model("llama", hidden_size=width)
        trainer_for(tmp_path / f"{width}-{rate}", callback, model=model, learning_rate=rate).train()
    last = ranklaw.metrics(store, 1, where=f"step=={STEPS}").to_frame()
    best = last.groupby("params", as_index=False).cross_entropy.min()
    assert ranklaw.fit(store, metric="cross_entropy")[0].alpha == pytest.approx(
        ranklaw.fit(best)[0].alpha
    )
    assert ranklaw.forecast(store, 1, size=1e5)[0].learning_rate is not None
