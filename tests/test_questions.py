"""Tasks, breakdowns, comparisons and inspection."""

import numpy as np
import pandas as pd
import pytest
import torch

import ranklaw
from ranklaw import Corpus, RanklawError, RanklawWarning
from support import TEXTS, naive_scores, stored_tokens
from tiny import save, tiny_model, tiny_tokenizer


def assert_matches_greedy_decoding(name, model, tokenizer, prompts, store):
    """Half of the answers are the model's own continuations, and half are not."""
    rows, expected = [], []
    for number, prompt in enumerate(prompts):
        ids = torch.tensor([tokenizer(prompt).input_ids])
        greedy = model.generate(ids, max_new_tokens=6, do_sample=False, eos_token_id=None)[
            0
        ].tolist()
        own = tokenizer.decode(greedy[ids.shape[1] :][: 1 + number % 3])
        answer = own + " zebra" * (number % 2)
        whole = tokenizer(prompt + answer).input_ids
        if whole[: ids.shape[1]] == ids[0].tolist():  # No token spans the join.
            rows.append({"q": prompt, "a": answer})
            expected.append(greedy[: len(whole)] == whole)
    ranklaw.score(name, Corpus(rows, prompt_field="q", answer_field="a"), store)
    (row,) = ranklaw.answers(store, 1).where(answer_length="all")
    assert 0 < sum(expected) < len(expected) == row.examples
    assert row.rate == np.mean(expected)
    by_length = [r for r in ranklaw.answers(store, 1) if r != row]
    assert sum(r.rate * r.examples for r in by_length) == pytest.approx(sum(expected))


def test_answer_rates_equal_greedy_decoding(model, tmp_path):
    prompts = [text[:length] + "1" for text in TEXTS for length in (10, 20, 30)]
    assert_matches_greedy_decoding(model, tiny_model(), tiny_tokenizer(), prompts, tmp_path)


@pytest.mark.hub
def test_answer_rates_equal_a_real_models_greedy_decoding(tmp_path):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "EleutherAI/pythia-14m"
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompts = [" ".join(text.split()[:words]) for text in TEXTS for words in (4, 7)]
    assert_matches_greedy_decoding(
        name, model, AutoTokenizer.from_pretrained(name), prompts, tmp_path
    )


def test_only_answer_tokens_count(scored_store):
    entry = ranklaw.measurements(scored_store).where(corpus="task")[0]
    tokens, (row,) = stored_tokens(entry), ranklaw.metrics(entry.folder, 200)
    assert row.tokens == tokens.is_answer.sum() < len(tokens)
    assert row.rbp == (tokens["rank"][tokens.is_answer] <= 200).mean()


@pytest.mark.parametrize("answer", ["9", "987", "987654"])
def test_a_prompt_beyond_the_context_is_cut_from_the_left(model, tmp_path, answer):
    task = Corpus([{"q": "12345", "a": answer}], prompt_field="q", answer_field="a", separator="")
    with pytest.warns(RanklawWarning, match="1 example.* cut from the left"):
        (entry,) = ranklaw.score(model, task, tmp_path, context=4)
    tokens, ids = stored_tokens(entry), tiny_tokenizer()("12345" + answer).input_ids
    assert "".join(tokens.lead_text + tokens.text) == "12345" + answer
    assert tokens.context.tolist() == {1: [4], 3: [2, 3, 4], 6: [3, 4] * 3}[len(answer)]
    for token in tokens.itertuples():
        own = naive_scores(tiny_model(), ids[token.position - token.context : token.position + 1])
        assert token.logprob == pytest.approx(own.logprob.iloc[-1], abs=1e-4)
    with pytest.warns(RanklawWarning, match="cut from the left"):
        assert ranklaw.answers(tmp_path, 1)[0].examples == 1


def test_breakdowns(scored_store):
    entry = ranklaw.measurements(scored_store).where(corpus="prose")[0]
    tokens = stored_tokens(entry)
    hits = tokens["rank"] <= 100
    by_group = {row.group: row.rbp for row in ranklaw.metrics(entry.folder, 100, by="group")}
    assert by_group == hits.groupby(tokens.group).mean().to_dict()
    (row,) = ranklaw.metrics(entry.folder, 100, by="position").where(position="9-16")
    assert row.rbp == hits[tokens.context.between(9, 16)].mean()


def test_a_comparison_is_paired(model, tmp_path):
    nudged = tiny_model()
    nudged.lm_head.weight.data += 0.01 * torch.randn_like(nudged.lm_head.weight)
    entries = ranklaw.score({"a": model, "b": save(tmp_path / "b", nudged)}, TEXTS, tmp_path)
    a, b = map(stored_tokens, entries)
    result = ranklaw.compare("a", "b", 100, store=tmp_path)
    (row,), alone = result.differences.where(metric="cross_entropy"), ranklaw.metrics(tmp_path)[0]
    assert row.difference == pytest.approx((a.logprob - b.logprob).mean(), abs=1e-6)
    assert row.top1_agreement == (a.top_token_id == b.top_token_id).mean() < 1
    assert (
        row.difference_high - row.difference_low
        < (alone.cross_entropy_high - alone.cross_entropy_low) / 5
    )
    changed = a.loc[(a.logprob - b.logprob).abs().idxmax()]
    assert (result.tokens[0].document_id, result.tokens[0].position) == (
        changed.document_id,
        changed.position,
    )
    bits = (a.logprob - b.logprob).groupby(a.document_id).sum() / a.groupby(
        "document_id"
    ).bytes.sum()
    assert result.documents[0].document_id == bits.abs().idxmax()
    assert ranklaw.compare(*(entry.folder for entry in entries), 100) == result


def test_dtypes_are_told_apart(model, tmp_path):
    for dtype in "float32", "bfloat16":
        ranklaw.score({"m": model}, TEXTS, tmp_path, dtype=dtype)
    row = ranklaw.compare("m", "m:bfloat16", store=tmp_path).differences[-1]
    assert (row.model_a, row.model_b) == ("m:float32", "m:bfloat16")
    assert row.difference != 0
    with pytest.raises(RanklawError, match="several measurements"):
        ranklaw.compare(tmp_path, tmp_path)


def test_two_names_for_one_measurement_are_refused(model, tmp_path):
    ranklaw.score({"m": model}, TEXTS, tmp_path, dtype="bfloat16")
    with pytest.raises(ranklaw.RanklawError, match="the same measurement"):
        ranklaw.compare("m", "m:bfloat16", store=tmp_path)


def test_across_tokenizers_only_bits_per_byte_compare(model, tmp_path):
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens(["method"])
    other = save(tmp_path / "other", tiny_model(vocab_size=401), tokenizer)
    ranklaw.score({"a": model, "b": other}, TEXTS, tmp_path)
    with pytest.warns(RanklawWarning, match="tokenizers differ"):
        result = ranklaw.compare("a", "b", store=tmp_path)
    (row,) = result.differences
    assert (row.metric, row.top1_agreement, len(result.tokens)) == ("bits_per_byte", None, 0)
    assert [row.a, row.b] == pytest.approx([r.bits_per_byte for r in ranklaw.metrics(tmp_path, 1)])


def test_inspect_shows_the_text_and_the_models_choice(scored_store, ladder):
    tokens = ranklaw.inspect(ladder[1], store=scored_store, corpus="prose", document="3")
    assert "".join(token.text for token in tokens) == TEXTS[3]
    ids = torch.tensor([tiny_tokenizer()(TEXTS[3]).input_ids])
    choices = tiny_model(hidden_size=16)(ids).logits[0, :-1].argmax(1)
    assert [token.top_text for token in tokens[1:]] == [
        tiny_tokenizer().decode([c]) for c in choices
    ]
    assert [t.rank for t in ranklaw.inspect(ladder[1], text=TEXTS[3])] == [t.rank for t in tokens]
    with pytest.raises(RanklawError, match="no document 'absent'"):
        ranklaw.inspect(scored_store, document="absent")


def test_tokens_are_paired_in_any_order_of_documents(ladder, tmp_path, monkeypatch):
    ranklaw.score({"a": ladder[0], "b": ladder[1]}, TEXTS, tmp_path / "same")
    expected = ranklaw.compare("a", "b", 100, store=tmp_path / "same")
    monkeypatch.setattr("ranklaw.questions.compare.pairing._BUCKET_TOKENS", 50)
    ranklaw.score({"b": ladder[1]}, Corpus(TEXTS, seed=1), tmp_path / "other")
    first = ranklaw.measurements(tmp_path / "same")[0].folder
    found = ranklaw.compare(first, tmp_path / "other", 100)
    for name in "differences", "tokens", "documents":
        frames = (getattr(result, name).to_frame() for result in (found, expected))
        pd.testing.assert_frame_equal(*frames, atol=1e-4)
    token = found.tokens[0]
    assert token.preceding_text + token.text in TEXTS[int(token.document_id)]
