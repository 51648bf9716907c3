"""The whole CUDA path, offline and without a GPU, against the same work on the CPU."""

import pytest
import torch
import transformers

import ranklaw
from ranklaw.scoring.engines.hf import devices
from ranklaw.scoring.engines.hf.loading import Loader
from support import assert_same_scores, stored_tokens
from tiny import tiny_model

pytest.importorskip("triton")
from pretend_gpu import Machine, pretend

pytestmark = [
    pytest.mark.skipif(torch.cuda.is_available(), reason="a real GPU runs the tests marked gpu"),
    pytest.mark.filterwarnings("error::ranklaw.RanklawWarning"),  # A fallback would give a note.
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),  # Of the interpreter's numpy.
]
ROOM = 1 << 30  # What placement keeps free on each GPU.
SIZE = 4 * tiny_model().num_parameters()
MACHINES = {
    "one": ([80 << 30], {0}),
    "the roomier": ([10 << 30, 80 << 30], {1}),
    "spread": ([ROOM + SIZE * 9 // 10] * 2, {0, 1}),
}
TEXT = ["The cat", "is a"]  # Triton's interpreter takes a second for each token.
TASK = ranklaw.Corpus(
    [{"q": "It is", "a": "the"}], prompt_field="q", choices="a,the", answer_field="a"
)


def scored(work, model, other, store, device):
    if work == "divergence":
        ranklaw.divergence(model, {"other": other}, TEXT, store, device=device)
    else:
        options = {"plain": {"plain": True}, "top": {"keep_top": 3}}.get(work, {})
        ranklaw.score(model, TASK if work == "choices" else TEXT, store, device=device, **options)
    return stored_tokens(ranklaw.measurements(store)[-1])


@pytest.mark.parametrize(
    ("setup", "work"),
    [
        pytest.param("spread", "choices", marks=pytest.mark.slow),
        pytest.param("one", "divergence", marks=pytest.mark.slow),
        pytest.param("the roomier", "top", marks=pytest.mark.slow),
        ("spread", "plain"),
    ],
)
def test_the_cuda_path_gives_the_cpus_scores(model, ladder, tmp_path, monkeypatch, setup, work):
    expected = scored(work, model, ladder[1], tmp_path / "cpu", "cpu")
    free, wanted = MACHINES[setup]
    machine, used, load = Machine(free), set(), Loader._load

    def watched(loader, device):
        loaded = load(loader, device)
        used.update(weight.device.index for weight in loaded.parameters())
        return loaded

    def refuse_kernels(model, wanted, *_, **__):
        assert not wanted, "it would fetch code from the Hub"

    monkeypatch.setattr(Loader, "_load", watched)
    monkeypatch.setattr("ranklaw.scoring.engines.hf.probing._PROBE_TOKENS", 4)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(transformers.PreTrainedModel, "set_use_kernels", refuse_kernels)
    with pretend(monkeypatch, machine):
        ours = scored(work, model, ladder[1], tmp_path / "gpu", "cuda")
    assert_same_scores(ours, expected)
    assert used == wanted
    assert {device.index for device in machine.launches} == (set() if work == "plain" else wanted)


def test_tensors_on_two_pretended_gpus_do_not_mix(monkeypatch):
    with (
        pretend(monkeypatch, Machine([ROOM, ROOM])),
        pytest.raises(RuntimeError, match="one device"),
    ):
        torch.ones(2, device="cuda:0") + torch.ones(2).to("cuda:1")


def test_what_torch_keeps_from_an_earlier_model_counts_as_free(monkeypatch):
    pretend(monkeypatch, Machine([20 << 30, 20 << 30], cached=58 << 30))
    assert devices.placement("cuda", 56 << 30) == {"device_map": "cuda:0"}
