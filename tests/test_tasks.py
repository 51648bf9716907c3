"""Templates, shots and choices, against the model's own logits on each whole prompt."""

import numpy as np
import pandas as pd
import pytest
from transformers import AutoTokenizer

import ranklaw
from ranklaw import Corpus, RanklawError
from ranklaw.corpus import draw_sample
from ranklaw.scoring.engines.hf import head
from ranklaw.scoring.engines.hf.sharing import Sharing
from support import TEXTS, naive_scores, score_tokens, texts_of
from tiny import ARCHITECTURES, save, tiny_model, tiny_tokenizer

ROWS = [
    {
        "q": text[:20].strip() + "?",
        "options": ["the value", "the", "a name", "1"][: 2 + n % 3],
        "a": n % 2,
    }
    for n, text in enumerate(TEXTS)
]
OPTIONS = {"template": "Q: {q}\nA:", "choices_field": "options", "answer_field": "a"}


def own_logprobs(model, document, tokenizer):
    """As lm-eval: the tokens of the whole text beyond those of the prompt."""
    for choice, _ in document.choices:
        prompt, whole = (
            tokenizer(t).input_ids for t in (choice.text[: choice.answer_start], choice.text)
        )
        yield naive_scores(model, whole).logprob[len(prompt) - 1 :].sum()


@pytest.mark.parametrize(
    ("architecture", "shots"), [("llama", 0), *((name, 2) for name in [*ARCHITECTURES, "bloom"])]
)
def test_choices_score_as_each_would_alone(tmp_path, architecture, shots):
    shape = {"hidden_size": 16, "n_head": 2} if architecture == "bloom" else {}
    model, corpus = tiny_model(architecture, **shape), Corpus(ROWS, shots=shots, limit=6, **OPTIONS)
    (entry,) = ranklaw.score(save(tmp_path / "m", model), corpus, tmp_path)
    ours = pd.read_parquet(f"{entry.folder}/tokens").groupby(["document", "choice"]).logprob.sum()
    plain, normalised, tokenizer = [], [], AutoTokenizer.from_pretrained(tmp_path / "m")
    for number, document in enumerate(draw_sample(corpus).documents):
        own = np.array(list(own_logprobs(model, document, tokenizer)))
        np.testing.assert_allclose(ours[number], own, atol=1e-3)
        plain.append(own.argmax() == document.right_choice)
        lengths = [len(text) for _, text in document.choices]
        normalised.append((own / lengths).argmax() == document.right_choice)
    (row,) = ranklaw.choices(tmp_path)
    assert (row.examples, row.accuracy, row.accuracy_norm) == (
        6,
        np.mean(plain),
        np.mean(normalised),
    )


def test_shared_text_goes_through_the_model_once(model, monkeypatch):
    read, real = [], head.head_input
    monkeypatch.setattr(
        head, "head_input", lambda m, ids, **o: read.append(ids.numel()) or real(m, ids, **o)
    )
    rows = [{**row, "q": f"{n} {row['q']}"} for n in range(20) for row in ROWS]
    tokens = score_tokens(model, Corpus(rows, shots=5, **OPTIONS))
    one_by_one = (tokens.groupby(["document", "choice"]).position.max()).sum()
    assert sum(read) < one_by_one / 8


@pytest.mark.parametrize("order", [1, -1])
def test_attention_that_is_local_to_places_in_the_row(tmp_path, monkeypatch, order):
    """The longest prompt fits GPT-Neo's local window. Many short choices in one row do not."""
    monkeypatch.setattr("ranklaw.scoring.engines.hf.scorer.CPU_BATCH_TOKENS", 2)
    monkeypatch.setattr("torch.get_num_threads", lambda: 1)  # So that one row follows the other.
    shape = {"hidden_size": 16, "num_heads": 2, "num_layers": 1, "window_size": 48}
    model = tiny_model("gpt_neo", attention_types=[[["local"], 1]], **shape)
    rows = [
        {"q": "?" * 30, "options": ["a!", "b!"], "a": 0},
        {"q": "?", "options": [f"{n}!!!!!!!!" for n in "abcdefghij"], "a": 0},
    ]
    folder, corpus = save(tmp_path, model), Corpus(rows[::order], **OPTIONS)
    shared, plain = (score_tokens(folder, corpus, plain=plain) for plain in (False, True))
    np.testing.assert_allclose(shared.logprob, plain.logprob, atol=1e-4)


def test_a_failed_check_of_sharing_outlasts_one_that_passes_beside_it(model, monkeypatch):
    checked = []

    def passes_while_another_thread_fails(sharing, *_):
        sharing.works = False
        checked.append(sharing)
        return True

    monkeypatch.setattr(Sharing, "_agrees", passes_while_another_thread_fails)
    score_tokens(model, Corpus(ROWS, limit=2, **OPTIONS))
    assert not checked[0].works


def test_shots_are_seeded_and_never_the_example_itself():
    rows = [{"q": f"q{n % 6}", "a": f"a{n % 6}"} for n in range(12)]
    options = {"template": "{q}", "answer_field": "a", "shots": 3}
    texts = [document.text for document in draw_sample(Corpus(rows, **options)).documents]
    for text in texts:
        assert len(set(text.split("\n\n"))) == 4
        assert all(part[1] == part[4] for part in text.split("\n\n"))
    assert [d.text for d in draw_sample(Corpus(rows, **options, limit=2)).documents] == texts[:2]


def test_a_template_fills_in_fields_and_nothing_else():
    rows = [{"q": "{x}", "meta": {"tags": ["t"]}, "a": "b"}]
    assert texts_of(rows, template="{{{q}}} {meta.tags.0}:", answer_field="a") == ["{{x}} t: b"]
    for template, cause in (
        ("{q.__class__}", "has no field"),
        ("{q", "single braces"),
        ("q", "single braces"),
    ):
        with pytest.raises(RanklawError, match=cause):
            texts_of(rows, template=template, answer_field="a")


@pytest.mark.parametrize("answers", [[1, 0], ["1", "0"], ["B", "a"], ["two", "one"]])
def test_the_right_choice_by_index_letter_or_text(answers):
    rows = [{"q": "x", "options": '["one", "two"]', "a": answer} for answer in answers]
    assert texts_of(rows, **OPTIONS) == ["Q: x\nA: two", "Q: x\nA: one"]


@pytest.mark.parametrize(
    ("options", "answers", "cause"),
    [
        (["a", "b"], [1, 2], "index from 0"),
        (["1", "0"], ["1", "0"], "the two disagree"),
        (["a"], [0], "two or more"),
    ],
)
def test_an_answer_in_doubt_is_refused(options, answers, cause):
    with pytest.raises(RanklawError, match=cause):
        texts_of([{"q": "x", "options": options, "a": answer} for answer in answers], **OPTIONS)


def test_perplexity_per_answer(model, tmp_path):
    corpus = Corpus(ROWS, **OPTIONS)
    ranklaw.score(model, corpus, tmp_path)
    documents = draw_sample(corpus).documents
    own = [list(own_logprobs(tiny_model(), d, tiny_tokenizer()))[d.right_choice] for d in documents]
    assert ranklaw.answers(tmp_path, 1)[0].answer_perplexity == pytest.approx(
        np.exp(-np.mean(own)), rel=1e-4
    )
    tokens = ranklaw.inspect(tmp_path, document="1")
    assert "".join(token.text for token in tokens) == f"Q: {ROWS[1]['q']}\nA: the"
