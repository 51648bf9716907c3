"""The GPU's fast paths: their arithmetic, their compiled code, and each way of falling back."""

import os
import subprocess
import sys
import warnings

import pytest
import torch

from ranklaw import RanklawWarning
from ranklaw.scoring.engines.hf.checkpoint import Checkpoint
from ranklaw.scoring.engines.hf.loading import Loader
from ranklaw.scoring.engines.hf.precision import full_float32
from ranklaw.scoring.kernels.matmul import split_error
from ranklaw.store import Settings
from support import ROOT, TEXTS, assert_same_scores, naive_scores, score_tokens
from tiny import save, tiny_model, tiny_tokenizer

pytest.importorskip("triton")
from ranklaw.scoring.kernels import gpu as kernels
from ranklaw.scoring.kernels import programs, split

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Of the interpreter's numpy.
TEXT = TEXTS[0][:24]


def assert_own_scores(folder, device, model=None, **options):
    expected = naive_scores(model or tiny_model(), tiny_tokenizer()(TEXT).input_ids)
    assert_same_scores(score_tokens(folder, [TEXT], device=device, **options), expected)


def scorer_of(folder, device, dtype="float32", plain=False):
    settings = Settings(64, 64, False, dtype, plain)
    return Loader("m", Checkpoint.locate(folder), settings, False).scorer(device)


@pytest.mark.parametrize("saved", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("size", [1e-4, 1e3])
def test_split_products_are_as_close_to_float64_as_float32s(gpu, saved, size):
    weight = (size * torch.randn(37, 2100, device=gpu)).to(saved).float()
    inputs = torch.randn(2, 4, 2100, device=gpu) * torch.logspace(-12, 12, 4, device=gpu)[:, None]
    inputs[0, :, 5] *= 1e3  # Real activations have such outliers.
    linear, exact = split.SplitLinear(weight, None), inputs.double() @ weight.double().T
    ours, plain = (
        ((x - exact).norm(dim=-1) / exact.norm(dim=-1)).max()
        for x in (linear(inputs), inputs @ weight.T)
    )
    assert ours < (2 * plain if gpu == "cpu" else split_error(2100))
    assert linear(0 * inputs).count_nonzero() == 0


@pytest.mark.parametrize("width", [2048, 14_336])
def test_the_limit_lets_tensor_cores_round_towards_zero_and_still_catches_tf32(width):
    rows, weights = torch.randn(2, 256, width).double()
    exact, total = (rows * weights).sum(1), torch.zeros(256)
    # Both 16-bit parts of each input go through, sixteen products at a time.
    for products in (rows * weights / 2).repeat(1, 2).split(16, dim=1):
        wide = total + products.sum(1)
        nearest = wide.float()
        total = torch.where(nearest.abs() > wide.abs(), nearest.nextafter(0 * nearest), nearest)
    in_tf32 = (rows.half().double() * weights.half().double()).sum(1)
    errors = [(ours - exact).norm() / exact.norm() for ours in (total, in_tf32)]
    assert errors[0] < split_error(width) < errors[1]


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["llama", "gpt2", "phi", "gemma2"])
def test_the_fast_paths_give_the_models_own_scores(gpu, tmp_path, architecture):
    model = tiny_model(architecture)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RanklawWarning)  # A fallback would give a note.
        assert_own_scores(save(tmp_path, model), gpu, model)


def test_split_layers_keep_no_float32_weights_and_plain_turns_all_off(gpu, model):
    fast, plain = scorer_of(model, gpu), scorer_of(model, gpu, plain=True)
    kept = [
        s._model.model.layers[0].mlp.up_proj.weight.untyped_storage().size() for s in (fast, plain)
    ]
    assert kept == [4, 4 * 16 * 32]
    assert (type(fast.kernel), plain.kernel) == (kernels.SplitKernel, None)


@pytest.mark.parametrize(("offset", "kind"), [(0, "DirectKernel"), (2e4, "SplitKernel")])
def test_a_16_bit_head_is_centred_only_if_it_must_be(gpu, tmp_path, offset, kind):
    model = tiny_model()
    model.lm_head.weight.data[:, 0] = offset
    assert type(scorer_of(save(tmp_path, model), gpu, "bfloat16").kernel).__name__ == kind


class Uncompilable:
    def __getitem__(self, grid):
        raise RuntimeError("ptxas failed")


def in_half_precision(inputs, weight):
    return (inputs.float() @ weight.float().T).bfloat16().float()


def miscounting(logits, targets, real=kernels.SplitKernel.reduce):
    return real(logits, targets) | {"rank": targets * 0 + 1}


@pytest.mark.parametrize(
    ("owner", "name", "fault", "cause"),
    [
        (programs, "reduce_row", Uncompilable(), "GPU head .ptxas failed"),
        (programs, "compare_rows", Uncompilable(), "GPU head .ptxas failed"),
        (programs, "split_row", Uncompilable(), "faster layers .ptxas failed"),
        (split, "wide_product", in_half_precision, "do not add up to float32"),
        (kernels.SplitKernel, "reduce", staticmethod(miscounting), "differs from the portable"),
        (torch.cuda, "get_device_capability", lambda device: (7, 5), "older than an A100"),
    ],
)
def test_a_fault_gives_a_note_and_the_right_scores(
    gpu, model, monkeypatch, owner, name, fault, cause
):
    monkeypatch.setattr(owner, name, fault)
    with pytest.warns(RanklawWarning, match=cause):
        assert_own_scores(model, gpu)


def test_without_triton(gpu, model, monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.warns(RanklawWarning, match="Triton is not installed"):
        assert_own_scores(model, gpu)


def test_the_programs_compile_for_a100_and_h100_without_spills(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, ROOT / "benchmarks/registers.py"]
    table = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    spilled = [line.split("|")[-2].strip() for line in table.stdout.splitlines()[2:]]
    assert spilled == ["0"] * 6


def test_convolutions_keep_float32_too_and_the_switch_is_restored():
    before = torch.backends.cudnn.conv.fp32_precision
    with full_float32():
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"
    assert torch.backends.cudnn.conv.fp32_precision == before == "tf32"
