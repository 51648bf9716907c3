"""Models and logits that are already in memory."""

import copy
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import peft
import pytest
import torch
import transformers
from accelerate import Accelerator

import ranklaw
from ranklaw import RanklawError, RanklawWarning
from support import TEXTS
from tiny import save, tiny_model, tiny_tokenizer


def condition(model):
    return [
        (m.training, list(m._forward_hooks), list(m._forward_pre_hooks), "forward" in vars(m))
        for m in model.modules()
    ], [parameter.requires_grad for parameter in model.parameters()]


def test_a_model_in_training_is_left_as_it_was(tmp_path):
    model, tokenizer = tiny_model("gpt2").train(), tiny_tokenizer()
    model.transformer.h[0].eval()
    model.lm_head.register_forward_pre_hook(lambda *_: None)
    before, weights = condition(model), copy.deepcopy(model.state_dict())
    randomness, threads = torch.get_rng_state(), torch.get_num_threads()
    (live,) = ranklaw.evaluate(model, tokenizer, TEXTS, 100)
    assert condition(model) == before
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), randomness)
    assert torch.get_num_threads() == threads
    model(torch.tensor([[3, 4]]), labels=torch.tensor([[3, 4]])).loss.backward()

    ranklaw.score(save(tmp_path / "m", model), TEXTS, tmp_path)
    (saved,) = ranklaw.metrics(tmp_path, 100)
    assert (live.params, live.rbp) == (saved.params, saved.rbp)
    assert live.cross_entropy == pytest.approx(saved.cross_entropy)


def test_a_failure_also_restores_the_model():
    model = tiny_model().train()
    model.model.embed_tokens.weight.data[tiny_tokenizer()("3").input_ids] = torch.nan
    before = condition(model)
    with pytest.raises(RanklawError, match="NaN"):
        ranklaw.evaluate(model, tiny_tokenizer(), ["12345"])
    assert condition(model) == before


def test_new_weights_are_scored_anew(tmp_path):
    model = tiny_model()
    first = ranklaw.evaluate(model, tiny_tokenizer(), TEXTS, out=tmp_path)
    model.lm_head.weight.data *= 2
    assert ranklaw.evaluate(model, tiny_tokenizer(), TEXTS, out=tmp_path) != first


def test_token_ranks_honour_ignored_labels():
    logits = torch.tensor([[[2.0, 2.0, 1.0], [torch.nan, 0, 0], [3.0, 2.0, 1.0], [0.0, 1.0, 2.0]]])
    assert ranklaw.token_ranks(logits, torch.tensor([[0, 1, -100, 2]])).tolist() == [
        [-100, 2, -100, 3]
    ]
    unshifted = ranklaw.token_ranks(logits[0], torch.tensor([2, -100, 0, 0]), shift=False)
    assert unshifted.tolist() == [3, -100, 1, 3]
    assert ranklaw.token_ranks(logits, torch.full((1, 4), -100)).tolist() == [[-100] * 4]
    for labels, cause in ([[0, 0, 0, 0]], "NaN"), ([[0, 3, -100, 0]], "outside"), ([[0]], "shape"):
        with pytest.raises(RanklawError, match=cause):
            ranklaw.token_ranks(logits, torch.tensor(labels))


def test_the_library_leaves_its_host_alone():
    program = """
import ctypes, os, sys, warnings
import torch

def host():
    return dict(os.environ), warnings.showwarning, warnings.formatwarning

looked_up = []
sys.addaudithook(lambda event, args: event == "ctypes.dlsym" and looked_up.append(args[1]))
before = host()
import ranklaw
ranklaw.token_ranks(torch.zeros(1, 2, 3), torch.zeros(1, 2))
assert host() == before
assert "mallopt" not in looked_up and "numba" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def offset_model():
    """Its logits share a large offset, as Pythia's do, so 16 bits cannot tell them apart."""
    model = tiny_model("phi")
    model.lm_head.bias.data += 300
    return model


def test_mixed_precision_training_changes_no_later_measurement():
    model, tokenizer = offset_model(), tiny_tokenizer()
    before = ranklaw.evaluate(model, tokenizer, TEXTS)
    Accelerator(mixed_precision="bf16", cpu=True).prepare(model)
    wrapper = model.forward
    with torch.autocast("cpu"):
        assert ranklaw.evaluate(torch.nn.DataParallel(model), tokenizer, TEXTS) == before
    assert model.forward is wrapper
    ids = torch.tensor([tokenizer(TEXTS[3]).input_ids])
    with pytest.warns(RanklawWarning, match="tie.*autocast"):
        ranklaw.token_ranks(model(ids).logits, ids)

    model = offset_model()
    model.forward = torch.autocast("cpu")(model.forward)
    with pytest.raises(RanklawError, match="without autocast"):
        ranklaw.evaluate(model, tokenizer, TEXTS)


def test_the_head_is_float32_on_every_path(tmp_path):
    folder = save(tmp_path / "m", offset_model())
    load = partial(transformers.AutoModelForCausalLM.from_pretrained, folder, dtype=torch.bfloat16)
    on_disk = load(device_map={"model": "cpu", "lm_head": "disk"}, offload_folder=tmp_path)
    all_on_disk = load(device_map={"": "disk"}, offload_folder=tmp_path)
    (tiled,) = ranklaw.evaluate(load(), tiny_tokenizer(), TEXTS, 100)
    for model, plain in (load(), True), (on_disk, False), (all_on_disk, False):
        (row,) = ranklaw.evaluate(model, tiny_tokenizer(), TEXTS, 100, plain=plain)
        assert row.rbp == pytest.approx(tiled.rbp, abs=0.003)


def test_tf32_is_off_while_scoring_and_then_restored():
    model, seen = tiny_model(), set()
    model.register_forward_pre_hook(lambda *_: seen.add(torch.get_float32_matmul_precision()))
    torch.set_float32_matmul_precision("high")
    try:
        ranklaw.evaluate(model, tiny_tokenizer(), TEXTS)
        assert (seen, torch.get_float32_matmul_precision()) == ({"highest"}, "high")
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_disabled_adapter_is_another_model(tmp_path):
    config = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
    model = peft.get_peft_model(tiny_model(), config)
    adapted = ranklaw.evaluate(model, tiny_tokenizer(), TEXTS, out=tmp_path)
    with model.disable_adapter():
        assert ranklaw.evaluate(model, tiny_tokenizer(), TEXTS, out=tmp_path) != adapted


def test_several_corpora_at_once():
    corpora = [ranklaw.Corpus(TEXTS[:3], name="a"), ranklaw.Corpus(TEXTS[3:], name="b")]
    rows = ranklaw.evaluate(tiny_model(), tiny_tokenizer(), corpora, 1)
    assert [(row.corpus, row.documents) for row in rows] == [("a", 3), ("b", 9)]


def test_a_training_folder_gives_its_checkpoints_in_step_order(tmp_path):
    run = tmp_path / "lr=3e-4"
    for step in 1000, 20, 300:
        folder = Path(save(run / f"checkpoint-{step}", tiny_model(seed=step)))
        state = {
            "global_step": step,
            "num_input_tokens_seen": 512 * step,
            "best_metric": float("nan"),
        }
        (folder / "trainer_state.json").write_text(json.dumps(state))
    entries = ranklaw.score(f"a=b={run}", TEXTS, tmp_path)
    assert [(entry.model, entry.step, entry.training_tokens) for entry in entries] == [
        (f"a=b/checkpoint-{step}", step, 512 * step) for step in (20, 300, 1000)
    ]
    assert ranklaw.fit(tmp_path, 300, axis="training_tokens")[0].models == 3
    assert str(tmp_path) not in Path(entries[0].folder, "manifest.json").read_text()
