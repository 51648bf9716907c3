"""Models and logits that are already in memory."""

import copy
import subprocess
import sys

import pytest
import torch

import ranklaw
from ranklaw import RanklawError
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
