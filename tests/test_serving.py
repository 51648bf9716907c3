"""Samplers, divergence and drafts, against transformers' filters and float64."""

import copy
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import MinPLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

import gpu
import ranklaw
from ranklaw import RanklawError, RanklawWarning
from ranklaw.questions.sampling.chains import Chain
from ranklaw.scoring.engines import ENGINES
from ranklaw.scoring.engines.hf.loading import Loader
from ranklaw.scoring.kernels import rows as whole_rows
from support import ROOT, TEXTS, assert_same_scores, cli, cli_json, expected_scores, stored_tokens
from tiny import VOCABULARY, piece_tokenizer, save, tiny_model, tiny_tokenizer

WARPERS = {"top_k": TopKLogitsWarper, "top_p": TopPLogitsWarper, "min_p": MinPLogitsWarper}
IDS = [torch.tensor(tiny_tokenizer()(text).input_ids) for text in TEXTS]
TRUE = torch.cat([ids[1:] for ids in IDS])[:, None]


@torch.no_grad()
def logits_of(model):
    return torch.cat([model(ids[None, :-1]).logits[0] for ids in IDS]).double()


def kept_by_transformers(sampler, value, temperature=1):
    filtered = WARPERS[sampler](value)(None, logits_of(tiny_model()) / temperature)
    return filtered.gather(1, TRUE).isfinite().double().mean().item()


@pytest.fixture(scope="module")
def store(model, tmp_path_factory):
    return Path(ranklaw.score(model, TEXTS, tmp_path_factory.mktemp("sampled"))[0].folder).parent


@pytest.mark.parametrize("temperature", [1, 0.6])
def test_coverage_is_what_transformers_keeps(store, temperature):
    settings = {"top_k": [1, 200], "top_p": [0, 0.5, 0.95, 1], "min_p": [0, 0.05, 1]}
    rows = ranklaw.sampling(store, **settings, temperature=temperature)
    assert len(rows) == 9
    for row in rows:
        kept = kept_by_transformers(row.sampler, row.value, temperature)
        if row.sampler == "top_p" and temperature != 1:
            assert row.coverage_low <= kept <= row.coverage_high
        else:
            assert row.coverage == pytest.approx(kept)


@pytest.mark.parametrize("temperature", [0.3, 0.7, 1, 1.6])
@pytest.mark.parametrize("stored", [1, 20, VOCABULARY])
@pytest.mark.parametrize("engine", ENGINES.values(), ids=list(ENGINES))
def test_the_bounds_hold_for_every_token_and_meet_where_all_is_stored(engine, stored, temperature):
    logits = 3 * torch.randn(500, VOCABULARY).double()
    true, logprobs = logits.softmax(1).sqrt().multinomial(1), logits.log_softmax(1)
    is_above = logits > logits.gather(1, true)
    chunk = {
        "rank": is_above.sum(1) + 1,
        "logprob": logprobs.gather(1, true)[:, 0],
        "top_logprob": logprobs.amax(1),
        "top_logprobs": logprobs.topk(stored).values,
        "mass_above": (logprobs.exp() * is_above).sum(1),
    }
    for top_k, min_p, lacking in product([VOCABULARY, 30], [0, 0.02], ["", "mass_above"]):
        values = {"top_k": top_k, "top_p": 0.9, "min_p": min_p, "temperature": temperature}
        left = logits
        for name in engine.sampler_order:
            left = (
                left / temperature
                if name == "temperature"
                else WARPERS[name](values[name])(None, left)
            )
        kept = left.gather(1, true)[:, 0].isfinite().numpy()
        known = {name: column.numpy() for name, column in chunk.items() if name != lacking}
        chain = Chain.of(engine, values | {"top_k": top_k % VOCABULARY})
        surely, possibly = chain.survives(known, VOCABULARY)
        assert (surely <= kept).all()
        assert (kept <= possibly).all()
        assert (possibly & ~surely).mean() <= {1: 0.8, 20: 0.5, VOCABULARY: 0}[stored]


@pytest.mark.parametrize(("engine", "top_k"), [("transformers", 50), ("vllm", 0)])
def test_samplers_default_to_the_models_own_settings(tmp_path, engine, top_k):
    model = tiny_model()
    model.generation_config.update(do_sample=True, temperature=0.6, top_p=0.9)
    ranklaw.score(save(tmp_path / "m", model), TEXTS, tmp_path, keep_top=VOCABULARY)
    (row,) = ranklaw.sampling(tmp_path, engine=engine, min_p=0.01)
    assert (row.top_k, row.top_p, row.min_p, row.temperature) == (top_k, 0.9, 0.01, 0.6)
    assert "top-p 0.9" in " ".join(cli("sampling", tmp_path, "--engine", engine).stdout.split())
    (row,) = ranklaw.sampling(tmp_path, engine=engine, top_k=0)
    assert row.coverage == pytest.approx(kept_by_transformers("top_p", 0.9, 0.6))


def test_a_target_gives_the_tightest_settings(store):
    for row in ranklaw.sampling(store, target=0.8):
        tighter = {"top_k": row.value - 1, "top_p": row.value - 1e-4, "min_p": row.value * 1.001}
        assert kept_by_transformers(row.sampler, tighter[row.sampler]) < 0.8 <= row.coverage


@pytest.mark.parametrize("temperature", [0.6, 1, 1.5])
@pytest.mark.parametrize(
    ("engine", "order"), [("transformers", "top_k top_p min_p"), ("vllm", "min_p top_k top_p")]
)
def test_a_chain_keeps_what_transformers_filters_keep_in_turn(
    model, tmp_path, engine, order, temperature
):
    ranklaw.score(model, TEXTS, tmp_path, keep_top=120)
    values, logits = (
        {"top_k": 120, "top_p": 0.8, "min_p": 0.1},
        logits_of(tiny_model()) / temperature,
    )
    for sampler in order.split():
        logits = WARPERS[sampler](values[sampler])(None, logits)
    (row,) = ranklaw.sampling(tmp_path, engine=engine, temperature=temperature, **values)
    assert row.sampler == "chain"
    assert row.coverage == pytest.approx(logits.gather(1, TRUE).isfinite().double().mean().item())
    with pytest.raises(RanklawError, match="--keep-top 300"):
        ranklaw.sampling(tmp_path, engine=engine, top_k=300, top_p=0.9, temperature=temperature)


@pytest.mark.hub
def test_an_older_measurement_answers_top_k_and_says_how_to_get_the_rest(tmp_path):
    old = ranklaw.measurements(ROOT / "tests/data/store-v1").where(
        model="EleutherAI/pythia-14m", corpus="mixed"
    )
    shutil.copytree(old[0].folder, tmp_path / "old")
    with pytest.warns(RanklawWarning, match="--refresh"):
        assert {row.sampler for row in ranklaw.sampling(tmp_path)} == {"top_k"}
    corpus = ranklaw.Corpus(ROOT / "tests/data/mixed.jsonl", group_field="kind")
    ranklaw.score("pythia-14m", corpus, tmp_path, refresh=True)
    assert {row.sampler for row in ranklaw.sampling(tmp_path)} == set(WARPERS)
    assert [entry.status for entry in ranklaw.measurements(tmp_path)] == ["superseded", "current"]


def nudged(amount):
    model = tiny_model()
    for parameter in model.parameters():
        parameter.data += amount * torch.randn_like(parameter)
    return model


@pytest.mark.parametrize("ending", ["", ":plain"])
def test_divergence_equals_float64_over_full_logits(model, tmp_path, ending):
    others = {
        "close": nudged(3e-4),
        "padded": tiny_model(vocab_size=VOCABULARY + 150, hidden_size=32),
        "capped": tiny_model("gemma2"),
    }
    folders = {name: save(tmp_path / name, other) + ending for name, other in others.items()}
    rows = ranklaw.divergence(model, folders, TEXTS, tmp_path, min_context=0)
    p = logits_of(tiny_model()).softmax(1)
    for row, other in zip(rows, others.values(), strict=True):
        whole, q = logits_of(other).softmax(1), logits_of(other)[:, :VOCABULARY].softmax(1)
        kl = (p * (p / q).log()).sum(1).numpy()
        tail = np.quantile(kl, [0.5, 0.99, 1], method="inverted_cdf")
        assert (row.kl, row.kl_median, row.kl_p99, row.kl_max) == pytest.approx(
            [kl.mean(), *tail], rel=2e-3
        )
        assert row.acceptance == pytest.approx(torch.minimum(p, q).sum(1).mean().item(), abs=1e-5)
        assert row.top1_agreement == pytest.approx(
            (p.argmax(1) == whole.argmax(1)).double().mean().item()
        )
        change = q.gather(1, TRUE) - p.gather(1, TRUE)
        assert row.delta_p_rms == pytest.approx(change.square().mean().sqrt().item(), rel=1e-2)
    assert set(ranklaw.divergence(tmp_path, min_context=0)) == set(rows)
    assert len(ranklaw.metrics(tmp_path, 1)) == 4


def test_a_token_that_the_base_lacks_is_no_divergence(tmp_path):
    base = tiny_model("phi")
    grown = copy.deepcopy(base)
    grown.resize_token_embeddings(VOCABULARY + 1, mean_resizing=False)
    grown.lm_head.bias.data[-1] = 60
    folders = save(tmp_path / "base", base), save(tmp_path / "grown", grown)
    (row,) = ranklaw.divergence(*folders, TEXTS, tmp_path)
    assert (row.kl_max, row.delta_p_rms, row.acceptance) == pytest.approx((0, 0, 1), abs=1e-5)


@pytest.mark.usefixtures("small_shards")
def test_the_base_runs_once_and_a_broken_run_resumes(model, ladder, tmp_path, monkeypatch):
    loaded, real = [], Loader.scorer
    monkeypatch.setattr(
        Loader, "scorer", lambda self, device: loaded.append(self.name) or real(self, device)
    )
    arguments = {"base": model}, {"a": ladder[0], "b": ladder[2]}, TEXTS, tmp_path
    expected = ranklaw.divergence(*arguments)
    assert ranklaw.divergence(*arguments) == expected
    assert loaded == ["base", "a", "b"]
    sorted(tmp_path.glob("b--*/tokens/*"))[2].unlink()
    assert ranklaw.divergence(*arguments) == expected
    assert loaded[3:] == ["base", "b"]
    assert_same_scores(
        stored_tokens(ranklaw.measurements(tmp_path).where(model="base")[0]),
        expected_scores(tiny_model(), model),
    )


def test_different_tokenizers_are_refused(model, tmp_path):
    other = save(tmp_path / "other", tokenizer=piece_tokenizer("unigram"))
    with pytest.raises(RanklawError, match="different tokenizers"):
        ranklaw.divergence(model, other, TEXTS, tmp_path)


def test_the_best_draft_length_follows_the_known_formula(model, tmp_path, monkeypatch):
    def constant(*arguments, real=whole_rows.score_rows):
        scores = real(*arguments)
        return scores | {"acceptance": torch.full_like(scores["kl"], 0.8)}

    monkeypatch.setattr(whole_rows, "score_rows", constant)
    ranklaw.divergence(model, {"draft": model}, TEXTS, tmp_path)
    speedups = {n: (1 - 0.8 ** (n + 1)) / 0.2 / (1 + 0.1 * n) for n in range(1, 17)}
    (row,) = ranklaw.drafts(tmp_path, cost=0.1)
    assert row.length == max(speedups, key=speedups.get)
    assert row.speedup == pytest.approx(speedups[row.length], rel=0.005)


@pytest.mark.parametrize(("engine", "temperature"), [("transformers", 1), ("vllm", 1), ("vllm", 0)])
def test_drafts_follow_the_engines_rule(model, tmp_path, engine, temperature):
    draft = nudged(0.05)
    ranklaw.divergence(model, {"d": save(tmp_path / "d", draft)}, TEXTS, tmp_path)
    p, q = logits_of(tiny_model()).softmax(1), logits_of(draft).softmax(1)
    chances = {
        ("transformers", 1): torch.minimum(p, q).sum(1),
        ("vllm", 1): p[range(len(p)), q.argmax(1)],
        ("vllm", 0): (p.argmax(1) == q.argmax(1)).double(),
    }[engine, temperature]
    arguments = "--engine", engine, "--temperature", temperature, "--cost", "d=5"
    (row,) = cli_json("drafts", tmp_path, *arguments)
    # At that cost one token is drafted, and a step gives two tokens if it is accepted.
    assert (row["cost"], row["length"], row["rule"]) == (5, 1, engine)
    assert row["tokens_per_step"] == pytest.approx(1 + chances.mean().item(), abs=0.02)


def test_a_gate_fails_while_a_candidate_is_missing(model, ladder, tmp_path):
    def gate():
        return cli("divergence", tmp_path, "--require", "kl<100").exit_code

    with pytest.raises(ranklaw.ScoringError):
        ranklaw.divergence(model, {"a": ladder[0], "b": tmp_path / "absent"}, TEXTS, tmp_path)
    assert gate() == 3
    ranklaw.divergence(model, {"a": ladder[0], "b": ladder[2]}, TEXTS, tmp_path)
    assert gate() == 0
    next(tmp_path.glob("b--*/tokens/*")).unlink()
    assert gate() == 3


def test_what_a_precision_costs(model, tmp_path):
    with pytest.raises(ranklaw.RanklawError, match="MODEL:bfloat16"):
        ranklaw.divergence(model, model, TEXTS, tmp_path, dtype="bfloat16")
    (row,) = ranklaw.divergence(model, f"{model}:bfloat16", TEXTS, tmp_path)
    assert (row.dtype, row.kl > 1e-6) == ("bfloat16", True)


def test_divergence_by_group_equals_that_of_each_group_alone(model, ladder, tmp_path):
    rows = [{"text": text, "kind": "ab"[n % 2]} for n, text in enumerate(TEXTS)]
    corpus = ranklaw.Corpus(rows, group_field="kind")
    groups = ranklaw.divergence(model, ladder[0], corpus, tmp_path / "all", by="group")
    (alone,) = ranklaw.divergence(model, ladder[0], TEXTS[1::2], tmp_path / "b")
    assert (groups[1].group, groups[1].tokens) == ("b", alone.tokens)
    assert (groups[1].kl, groups[1].kl_max) == pytest.approx((alone.kl, alone.kl_max), rel=1e-4)


def test_the_gpu_script_passes_in_miniature(capsys):
    gpu.main(["--device", "cpu", "--shapes", "miniature"])
    assert capsys.readouterr().out.count("| 100.0% |") == 2
