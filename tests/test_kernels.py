"""Each kernel, against the naive code that it equals, in float64."""

import importlib

import numpy as np
import pytest
import torch

from ranklaw.scoring.kernels import portable
from ranklaw.scoring.kernels.head import Head
from ranklaw.scoring.kernels.rows import score_rows


def kind_named(path):
    module, name = path.split(".")
    return getattr(importlib.import_module(f"ranklaw.scoring.kernels.{module}"), name)


def ranks_of(logits, targets):
    return (logits >= logits.gather(1, targets[:, None])).sum(1)


class Cases:
    """`kernel` is a kernel's class and its device."""

    @staticmethod
    def score(kernel, head, hidden, targets):
        kind, device = kernel
        scores = kind(head.to(device)).score(hidden.to(device), targets.to(device))
        return {name: column.cpu() for name, column in scores.items()}

    @pytest.mark.parametrize(
        ("tokens", "width", "scale", "cap"),
        [(1, 24, 1, None), (48, 7, 0.25, None), (53, 24, 2, 20)],
    )
    def test_equals_the_float64_formula(self, kernel, tokens, width, scale, cap):
        weight, bias, hidden = (
            torch.randn(2277, width),
            torch.randn(2277),
            torch.randn(tokens, width),
        )
        targets = torch.randint(2277, (tokens,))
        logits = scale * (hidden.double() @ weight.double().T + bias)
        logits = cap * torch.tanh(logits / cap) if cap else logits
        scores = self.score(kernel, Head(weight, bias, scale, cap), hidden, targets)
        assert torch.equal(scores["rank"], ranks_of(logits, targets))
        assert torch.equal(scores["top_token_id"], logits.argmax(1))
        expected = logits.log_softmax(1).gather(1, targets[:, None])[:, 0]
        np.testing.assert_allclose(scores["logprob"], expected, atol=2e-5)
        p, is_above = logits.softmax(1), logits > logits.gather(1, targets[:, None])
        np.testing.assert_allclose(scores["top_logprob"], p.amax(1).log(), atol=2e-5)
        np.testing.assert_allclose(scores["mass_above"], (p * is_above).sum(1), atol=2e-5)
        np.testing.assert_allclose(scores["entropy"], torch.special.entr(p).sum(1), atol=2e-5)

    def test_a_large_offset_costs_fewer_ranks_than_in_plain_float32(self, kernel):
        weight, hidden = torch.randn(4000, 64) * 0.05 + 4, torch.randn(100, 64) + 4
        targets = torch.randint(4000, (100,))
        truth = ranks_of(hidden.double() @ weight.double().T, targets)
        plain_errors = (ranks_of(hidden @ weight.T, targets) != truth).sum()
        ours = self.score(kernel, Head(weight, None), hidden, targets)["rank"]
        assert (ours != truth).sum() < plain_errors / 5

    @pytest.mark.parametrize("offset", [0, 1e6, -1e6])
    def test_ties_count_against_the_model(self, kernel, offset):
        kind, device = kernel
        logits = torch.tensor([[2.0, 2.0, 1.0, -torch.inf]], device=device) + offset
        scores = kind.reduce(logits, torch.tensor([1], device=device))
        assert [scores[name].item() for name in ("rank", "ties", "top_token_id")] == [2, 1, 0]
        assert scores["logprob"].item() == pytest.approx(-np.log(2 + 1 / np.e))

    def test_a_nan_is_not_hidden(self, kernel):
        kind, device = kernel
        logits = torch.tensor([[2.0, torch.nan, 1.0]], device=device)
        assert kind.reduce(logits, torch.tensor([0], device=device))["logprob"].isnan().all()

    def test_identical_rows_tie_across_tiles(self, kernel):
        head = Head(torch.randn(256, 64).repeat(2, 1), None)
        scores = self.score(kernel, head, torch.randn(64, 64), torch.randint(512, (64,)))
        assert (scores["ties"] == 1).all()
        assert (scores["rank"] % 2 == 0).all()

    def test_the_top_token_never_outranks_itself(self, kernel):
        weight, hidden = torch.randn(1000, 300), torch.randn(60, 300)
        best = (hidden.double() @ weight.double().T).argmax(1)
        assert (self.score(kernel, Head(weight, None), hidden, best)["rank"] == 1).all()

    def test_a_bfloat16_head_compares_in_float32(self, kernel):
        weight, hidden = ((torch.randn(rows, 32) + 8).bfloat16() for rows in (500, 50))
        targets = torch.randint(500, (50,))
        truth = ranks_of(hidden.double() @ weight.double().T, targets)
        assert torch.equal(self.score(kernel, Head(weight, None), hidden, targets)["rank"], truth)

    @pytest.mark.parametrize("extra", [0, 9, -9])
    def test_divergence_is_over_the_rows_that_both_have(self, kernel, extra):
        kind, device = kernel
        base, other = 3 * torch.randn(5, 2100) + 100, 3 * torch.randn(5, 2100 + extra)
        targets, shared = torch.randint(2000, (5,)), min(2100, 2100 + extra)
        scores = score_rows(kind, other.to(device), targets.to(device), base.to(device), keep_top=3)
        p, q = (logits[:, :shared].double().softmax(1) for logits in (base, other))
        expected = {
            "kl": (p * (p / q).log()).sum(1),
            "acceptance": torch.minimum(p, q).sum(1),
            "delta_p": (q - p)[range(5), targets],
            "base_p_of_top": p[range(5), q.argmax(1)],
            "top_logprobs": other.double().log_softmax(1).sort(descending=True).values[:, :3],
        }
        for name, column in expected.items():
            np.testing.assert_allclose(scores[name].cpu(), column, rtol=1e-4, err_msg=name)


class TestOnACpu(Cases):
    @pytest.fixture(params=["portable.Kernel", "cpu.CpuKernel"])
    def kernel(self, request, monkeypatch, either_library):
        monkeypatch.setattr(portable, "CPU_TILE", (48, 128))
        return kind_named(request.param), "cpu"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # The interpreter computes with numpy.
class TestOnAGpu(Cases):
    @pytest.fixture
    def kernel(self, gpu):
        return kind_named("gpu.SplitKernel"), gpu
