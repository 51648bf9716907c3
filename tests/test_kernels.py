"""The tiled head, against the naive code that it equals."""

import numpy as np
import pytest
import torch

from ranklaw.scoring.kernels import ranks as kernel
from ranklaw.scoring.kernels.ranks import Head, Tally, score_hidden, score_logits


@pytest.fixture(autouse=True, params=["compiled", "portable"])
def path(request, monkeypatch, either_library):
    """The portable path is the one that GPUs take."""
    monkeypatch.setattr(kernel, "CPU_TILE", (48, 128))
    if request.param == "portable":
        monkeypatch.setattr(Tally, "fold", Tally.fold_portably)


def ranks_of(logits, targets):
    return (logits >= logits.gather(1, targets[:, None])).sum(1)


@pytest.mark.parametrize(("scale", "cap"), [(1, None), (0.25, None), (2, 20.0)])
@pytest.mark.parametrize("tokens", [1, 48, 101])
def test_equals_the_float64_formula(tokens, scale, cap):
    weight, bias, hidden = torch.randn(777, 24), torch.randn(777), torch.randn(tokens, 24)
    targets = torch.randint(777, (tokens,))
    logits = scale * (hidden.double() @ weight.double().T + bias)
    logits = cap * torch.tanh(logits / cap) if cap else logits
    scores = score_hidden(Head(weight, bias, scale, cap), hidden, targets)
    assert torch.equal(scores["rank"], ranks_of(logits, targets))
    assert torch.equal(scores["top_token_id"], logits.argmax(1))
    expected = logits.log_softmax(1).gather(1, targets[:, None])[:, 0]
    np.testing.assert_allclose(scores["logprob"], expected, atol=2e-5)
    p, is_above = logits.softmax(1), logits > logits.gather(1, targets[:, None])
    np.testing.assert_allclose(scores["top_logprob"], p.amax(1).log(), atol=2e-5)
    np.testing.assert_allclose(scores["mass_above"], (p * is_above).sum(1), atol=2e-5)
    np.testing.assert_allclose(scores["entropy"], torch.special.entr(p).sum(1), atol=2e-5)


def test_a_large_offset_costs_fewer_ranks_than_in_plain_float32():
    weight, hidden = torch.randn(4000, 64) * 0.05 + 4, torch.randn(500, 64) + 4
    targets = torch.randint(4000, (500,))
    truth = ranks_of(hidden.double() @ weight.double().T, targets)
    plain_errors = (ranks_of(hidden @ weight.T, targets) != truth).sum()
    our_errors = (score_hidden(Head(weight, None), hidden, targets)["rank"] != truth).sum()
    assert our_errors < plain_errors / 5


def test_ties_count_against_the_model():
    scores = score_logits(torch.tensor([[2.0, 2.0, 1.0]]), torch.tensor([1]))
    assert (scores["rank"].item(), scores["ties"].item(), scores["top_token_id"].item()) == (
        2,
        1,
        0,
    )


def test_identical_rows_tie_across_tiles():
    weight = torch.randn(256, 64).repeat(2, 1)
    scores = score_hidden(Head(weight, None), torch.randn(96, 64), torch.randint(512, (96,)))
    assert (scores["ties"] == 1).all()
    assert (scores["rank"] % 2 == 0).all()


def test_the_top_token_never_outranks_itself():
    weight, hidden = torch.randn(1000, 300), torch.randn(200, 300)
    best = (hidden.double() @ weight.double().T).argmax(1)
    assert (score_hidden(Head(weight, None), hidden, best)["rank"] == 1).all()


def test_a_bfloat16_head_compares_in_float32():
    weight, hidden = (torch.randn(500, 32) + 8).bfloat16(), (torch.randn(50, 32) + 8).bfloat16()
    targets = torch.randint(500, (50,))
    truth = ranks_of(hidden.double() @ weight.double().T, targets)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(score_hidden(Head(weight, None), hidden, targets)["rank"], truth)
