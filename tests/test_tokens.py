"""Which tokens are scored, and from what context."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
import tokenizers
import torch
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Regex, normalizers

import ranklaw
from ranklaw import Corpus, RanklawError, RanklawWarning
from ranklaw.corpus import draw_sample
from ranklaw.scoring.engines.hf.tokenizer import HubTokenizer
from ranklaw.scoring.text import tokenizer as blocking
from ranklaw.scoring.text.cut_sample import CutSample
from ranklaw.scoring.text.token_texts import TokenTexts
from ranklaw.store import Settings
from support import TEXTS, assert_same_scores, naive_scores, score_tokens
from tiny import piece_tokenizer, save, tiny_model, tiny_tokenizer

DIGITS = "123456789"  # The tiny tokenizer gives each a token of its own.


@pytest.mark.parametrize(
    ("tokenizer", "prefix"),
    [
        (tiny_tokenizer("<s> $A"), [1]),
        (tiny_tokenizer("<s> $A </s>"), [1]),
        (tiny_tokenizer(), []),
        (tiny_tokenizer(bos_token=None), []),
    ],
    ids=["adds BOS", "adds BOS and EOS", "has BOS", "has none"],
)
@pytest.mark.parametrize("stride", [2, 3, 4])
def test_each_target_is_scored_once_after_one_bos(tmp_path, tokenizer, prefix, stride):
    model = tiny_model()
    texts = [DIGITS[:length] for length in (4, 5, 8, 9)]
    (entry,) = ranklaw.score(
        save(tmp_path / "m", model, tokenizer), texts, tmp_path, context=4, stride=stride
    )
    tokens = pd.read_parquet(f"{entry.folder}/tokens")
    inputs = 4 - len(prefix)
    for row, document in tokens.groupby("document_id"):
        ids = tokenizer(texts[int(row)], add_special_tokens=False).input_ids
        assert document.token_id.tolist() == ids[1:]
        assert document.position.tolist() == list(range(1, len(ids)))
        for token in document.itertuples():
            start = next(
                s for s in range(0, 9, min(stride, inputs)) if token.position <= s + inputs
            )
            expected = naive_scores(model, prefix + ids[start : token.position + 1]).iloc[-1]
            assert (token.rank, token.context) == (expected["rank"], token.position - start)
            assert token.logprob == pytest.approx(expected["logprob"], abs=1e-4)
    (metrics,) = ranklaw.metrics(tmp_path, 50)
    assert metrics.tokens == 3 + 4 + 7 + 8
    assert metrics.rbp == (tokens["rank"] <= 50).mean()
    assert metrics.cross_entropy == pytest.approx(-tokens.logprob.mean())


@pytest.mark.parametrize(("template", "targets"), [("$A", 3), ("<s> $A", 2)])
def test_truncation_counts_special_tokens(tmp_path, template, targets):
    folder = save(tmp_path, tokenizer=tiny_tokenizer(template))
    assert len(score_tokens(folder, [DIGITS], context=4, truncate=True)) == targets


@pytest.mark.parametrize(
    "options", [{"pad_token": "<|endoftext|>"}, {"pad_token": "</s>", "padding_side": "left"}]
)
@pytest.mark.parametrize("count", [1, 4, 5])
def test_batches_and_padding_change_nothing(tmp_path, options, count):
    model, tokenizer = tiny_model("gpt2"), tiny_tokenizer(**options)
    texts = [TEXTS[5][: 40 + 3 * n] for n in range(count)]
    expected = pd.concat(naive_scores(model, tokenizer(text).input_ids) for text in texts)
    assert_same_scores(score_tokens(save(tmp_path, model, tokenizer), texts), expected)


def test_cross_entropy_is_the_models_own_loss(model, tmp_path):
    ids = torch.tensor([tiny_tokenizer()("12345").input_ids])
    ranklaw.score(model, ["12345"], tmp_path)
    (metrics,) = ranklaw.metrics(tmp_path, 1)
    loss = tiny_model()(input_ids=ids, labels=ids).loss.item()
    assert metrics.cross_entropy == pytest.approx(loss, rel=1e-5)
    assert metrics.perplexity == pytest.approx(np.exp(loss), rel=1e-4)
    assert metrics.bits_per_byte == pytest.approx(loss / np.log(2), rel=1e-5)


def test_a_window_longer_than_the_model_reads(model):
    with pytest.raises(RanklawError, match="at most 512 tokens"):
        score_tokens(model, TEXTS, context=513)


@pytest.mark.parametrize("text", ["a<|endoftext|>b", "<s>old</s>", "naïve 日本語 🙂 end"])
def test_text_is_only_ever_text(model, text):
    tokens = score_tokens(model, [text])
    assert tokens.token_id.min() > 2
    assert "".join(tokens.lead_text + tokens.text) == text
    assert tokens.bytes.sum() == len(text.encode()) - len(tokens.lead_text.iloc[0].encode())


def test_documents_without_a_target_are_counted(model, tmp_path):
    with pytest.warns(RanklawWarning, match="skipped 3 of 4"):
        (entry,) = ranklaw.score(model, ["", " ", "a", "1234"], tmp_path)
    assert (entry.documents, entry.skipped, entry.tokens) == (1, 3, 3)
    with pytest.raises(RanklawError, match="nothing to score"):
        score_tokens(model, ["", " ", "a"])
    for name in "empty.txt", "empty.jsonl":
        (tmp_path / name).touch()
        with pytest.raises(RanklawError, match=r"nothing to score|no documents"):
            score_tokens(model, tmp_path / name)


def test_a_token_that_spans_the_join_belongs_to_the_answer(model):
    task = Corpus(
        [{"q": "12\nAns", "a": "wer34"}], prompt_field="q", answer_field="a", separator=""
    )
    tokens = score_tokens(model, task)
    assert tokens[tokens.is_answer].text.tolist() == ["Answer", "3", "4"]


def test_examples_that_cannot_be_judged_are_skipped(model):
    rows = [{"q": q, "a": a} for q, a in [("", "12"), ("12", ""), ("123", "456"), ("1", "2")]]
    task = Corpus(rows, prompt_field="q", answer_field="a", separator="")
    with pytest.warns(RanklawWarning, match="skipped 3 of 4"):
        assert score_tokens(model, task, context=4, truncate=True).text.tolist() == ["2"]


@given(
    st.lists(st.sampled_from([*TEXTS[:4], " " * 90, "=" * 70, "日本語🙂" * 9, "\n"]), min_size=1)
)
def test_tokenising_in_blocks_equals_tokenising_whole(parts):
    text, original = "".join(parts), tiny_tokenizer()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocking, "BLOCK_CHARACTERS", 96)
        patch.setattr(blocking, "OVERLAP_CHARACTERS", 48)
        blocks = list(HubTokenizer(original, "tiny").blocks(text))
    assert np.concatenate([block.ids for block in blocks]).tolist() == original(text).input_ids


def test_a_document_of_many_blocks_is_scored_whole(model, monkeypatch):
    text = " ".join(TEXTS)
    expected = score_tokens(model, [text], context=32, stride=20)
    monkeypatch.setattr(blocking, "BLOCK_CHARACTERS", 96)
    monkeypatch.setattr(blocking, "OVERLAP_CHARACTERS", 48)
    pd.testing.assert_frame_equal(score_tokens(model, [text], context=32, stride=20), expected)


NORMALIZERS = [
    None,
    normalizers.Sequence([normalizers.NFKC(), normalizers.Strip()]),
    normalizers.BertNormalizer(),
    normalizers.Replace(Regex(" +"), " "),
]


@pytest.mark.parametrize("normalizer", NORMALIZERS)
@pytest.mark.parametrize("kind", ["bytes", "unigram", "byte fallback"])
def test_bytes_add_up(kind, normalizer):
    original = tiny_tokenizer() if kind == "bytes" else piece_tokenizer(kind)
    original.backend_tokenizer.normalizer = normalizer
    rng, pieces = np.random.default_rng(0), [*"aen É東京ﬁ🙂\n\u200b", "  ", "the", "<s>"]
    texts = ["".join([*rng.choice(pieces, 4), "a b", *rng.choice(pieces, 9)]) for _ in range(60)]
    sample = draw_sample(Corpus(texts))
    windows = CutSample(sample, HubTokenizer(original, "m"), Settings(6, 4, False, "float32"))
    found = [""] * len(texts)
    for window in windows.load(range(len(windows))):
        found[int(window.document_id)] += window.lead_text + window.texts.joined
        assert not {1, 2} & set(window.ids)
    assert found == texts


def test_a_space_that_the_tokenizer_adds_holds_no_text(tmp_path):
    tokens = score_tokens(save(tmp_path, tokenizer=piece_tokenizer("byte fallback")), ["東京"])
    assert (len(tokens), tokens.bytes.sum()) == (6, 6)


def test_unknown_text_has_no_bits_per_byte(tmp_path):
    folder = save(tmp_path / "m", tokenizer=piece_tokenizer("unigram"))
    ranklaw.score(folder, ["a 東京都庁", "a b"], tmp_path)
    with pytest.warns(RanklawWarning, match=r"44\.44% of the text is unknown"):
        assert ranklaw.metrics(tmp_path, 1)[0].bits_per_byte is None


def test_dropout_is_switched_off(tmp_path, model):
    tokenizer = tiny_tokenizer()
    tokenizer.backend_tokenizer.model.dropout = 0.5
    tokens = score_tokens(save(tmp_path, tokenizer=tokenizer), TEXTS)
    pd.testing.assert_frame_equal(tokens, score_tokens(model, TEXTS))


def test_a_context_too_short_for_one_model_spares_the_others(tmp_path, model):
    with_bos = save(tmp_path / "m", tokenizer=tiny_tokenizer("<s> $A"))
    with pytest.raises(ranklaw.ScoringError, match=r"1 of 2(.|\n)*no room"):
        ranklaw.score([with_bos, model], TEXTS, tmp_path, context=2, truncate=True)
    assert [entry.model for entry in ranklaw.measurements(tmp_path)] == [model]


@given(st.lists(st.text() | st.text('ab ~^`|@\n\\"é'), min_size=1, max_size=6))
def test_many_texts_as_one_are_their_list_in_json_and_in_arrow(parts):
    texts = TokenTexts("".join(parts), np.array(list(map(len, parts)), np.int32))
    assert texts.to_json() == json.dumps(parts)
    assert texts.to_arrow().to_pylist() == parts


@given(st.text() | st.text("e\u0301 東🙂\n<s>"))
def test_ends_from_bytes_are_the_librarys_offsets(text):
    for tokenizer in byte_level_tokenizers():
        assert tokenizer._runs
        assert tokenizer.whole([text])[0].same_as(tokenizer._by_offsets([text])[0])


@cache
def byte_level_tokenizers():
    plain, normalising = tiny_tokenizer(), tiny_tokenizer()
    normalising.backend_tokenizer.normalizer = tokenizers.normalizers.NFC()
    normalising.add_tokens(["東🙂", tokenizers.AddedToken("e", lstrip=True, rstrip=True)])
    return [HubTokenizer(tokenizer, "m") for tokenizer in (plain, normalising)]
