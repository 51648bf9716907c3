"""Templates, shots and choices, against the model's own logits on each whole prompt."""

import numpy as np
import pandas as pd
import pytest

import ranklaw
from ranklaw import Corpus, RanklawError, RanklawWarning
from ranklaw.corpus import draw_sample
from support import TEXTS, naive_scores, texts_of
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
    plain, normalised, tokenizer = [], [], tiny_tokenizer()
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
        (["a", "b"], [0, 2], "index from 0"),
        ("['x y' 'z']", [0], "without commas"),
        ("[" * 600 + "]" * 600, [0], "nests deeper"),
        (["1", "0"], ["1", "0"], "the two disagree"),
        (["a"], [0], "two or more"),
        (["right", "wrong"], [True], "could mean either"),
        (["a", None, "b"], [0], "none empty"),
    ],
)
def test_an_answer_in_doubt_is_refused(options, answers, cause):
    with pytest.raises(RanklawError, match=cause):
        texts_of([{"q": "x", "options": options, "a": answer} for answer in answers], **OPTIONS)


def right_choices(rows, **options):
    corpus = Corpus(rows, prompt_field="q", answer_field="a", **options)
    documents = sorted(draw_sample(corpus).documents, key=lambda document: int(document.id))
    return [document.choices[document.right_choice][1] for document in documents]


LABELLED = {"text": ["x", "y", "z", "w"], "label": ["1", "2", "3", "4"]}


@pytest.mark.filterwarnings("error::ranklaw.RanklawWarning")
@pytest.mark.parametrize(
    ("row", "answers", "options", "expected"),
    [
        ({"c": LABELLED}, ["1", "3"], {"choices_field": "c"}, ["x", "z"]),
        ({"c": LABELLED}, ["1", "3"], {"choices_field": "c.text"}, ["x", "z"]),
        ({"s": "x", "t": "y", "u": None}, [0, 1], {"choices_field": "s,t,u"}, ["x", "y"]),
        ({"s": "x", "t": "y"}, ["1", "2"], {"choices_field": "s,t"}, ["x", "y"]),
        ({}, [True, False], {"choices": "no,yes"}, ["yes", "no"]),
        ({}, ["TRUE", "FALSE"], {"choices": "Yes, No"}, ["Yes", "No"]),
        ({}, [3, 0], {"choices": ["A", "B", "C", "D"]}, ["D", "A"]),
        ({"c": [1, 2, 3, 4]}, [2], {"choices_field": "c", "answer_as": "text"}, ["2"]),
    ],
)
def test_ones_own_file_needs_no_glue(row, answers, options, expected):
    assert right_choices([row | {"q": "?", "a": a} for a in answers], **options) == expected


@pytest.mark.parametrize(("choices", "other"), [([1, 2, 3, 4], "text"), (list("wxyz"), "number")])
def test_a_second_reading_is_refused(choices, other):
    with pytest.raises(RanklawError, match=f"--answer-as index or --answer-as {other}"):
        right_choices([{"q": "?", "c": choices, "a": 2}], choices_field="c")


def test_rows_beyond_the_limit_settle_how_answers_are_read():
    rows = [{"q": str(n), "c": ["x", "y"], "a": 1 if n else 2} for n in range(50)]
    assert right_choices(rows, choices_field="c", limit=1) == ["x"]


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([("States of", "America"), ('"No,"', "he")], ["States of America", '"No," he']),
        ([("stray ", "one"), *[("a", "b")] * 9], ["stray one", *["a b"] * 9]),
        ([("unbeliev", "able"), ("the", " end")], ["unbelievable", "the end"]),
        ([("print(", "x"), ("os.pa", "th")], ["print(x", "os.path"]),
        ([("日本の首都は", "東京"), ("答え:", "はい")], ["日本の首都は東京", "答え:はい"]),
        ([("수도는", "서울")], ["수도는 서울"]),
    ],
)  # fmt: skip
def test_a_space_joins_prompt_and_answer_unless_the_rows_bring_their_own(pairs, expected):
    rows = [{"q": prompt, "a": answer} for prompt, answer in pairs]
    assert texts_of(rows, prompt_field="q", answer_field="a") == expected
    joined = texts_of(rows, prompt_field="q", answer_field="a", separator="")
    assert joined == ["".join(pair) for pair in pairs]


def test_rows_of_which_only_some_end_in_a_space_are_refused():
    rows = [{"q": prompt, "a": "mat"} for prompt in ("on the ", "on a", "door")]
    with pytest.raises(RanklawError, match="--separator ''"):
        texts_of(rows, prompt_field="q", answer_field="a")


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", 'q,c,a\n?,"[2.50, true, 1e3]",A', ["2.50", "true", "1e3"]),
        ("a.csv", "q,c,a\n?,\"['x', True, -1.0, nan, None]\",A", ["x", "True", "-1.0"]),
        ("a.csv", 'q,c,a\n?,"[""nan"", ""a\\/b"", null]",A', ["nan", "a/b"]),
        ("a.jsonl", '{"q": "?", "c": [false, 0.10, NaN, null], "a": "A"}', ["false", "0.10"]),
        ("a.jsonl", '{"q": "?", "c": ["x", Infinity, ""], "a": "A"}', ["x", "Infinity"]),
    ],
)
def test_choices_are_scored_as_written_and_padding_is_none(tmp_path, name, content, expected):
    (tmp_path / name).write_text(content)
    corpus = Corpus(tmp_path / name, prompt_field="q", choices_field="c", answer_field="a")
    (document,) = draw_sample(corpus).documents
    assert [choice.text for choice, _ in document.choices] == [f"? {text}" for text in expected]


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


def test_examples_are_read_whole_up_to_the_models_limit(tmp_path):
    rows = [{"q": f"{n} {' '.join(TEXTS)}", "options": ["the", "a"], "a": 0} for n in range(3)]
    corpus, tokenizer = Corpus(rows, **OPTIONS), tiny_tokenizer()
    for limit in 2048, 4096:
        folder = save(tmp_path / str(limit), tiny_model(max_position_embeddings=limit))
        (entry,) = ranklaw.score(folder, corpus, tmp_path / "store")
    ours = pd.read_parquet(f"{entry.folder}/tokens")
    assert ours.context.min() > 512
    documents = draw_sample(corpus).documents
    own = [value for d in documents for value in own_logprobs(tiny_model(), d, tokenizer)]
    np.testing.assert_allclose(ours.groupby(["document", "choice"]).logprob.sum(), own, atol=1e-3)
    ranklaw.score(folder, corpus, tmp_path / "store", context=512)
    first, second, cut = ranklaw.choices(tmp_path / "store")
    assert (first.context, second.context, cut.context) == (None, None, 512)
    assert first.family == second.family != cut.family


def test_a_short_model_reads_what_it_can_of_text_and_of_examples(tmp_path):
    folder = save(tmp_path / "m", tiny_model("gpt2", n_positions=32))
    rows = [{"text": text, "a": " end"} for text in TEXTS]
    corpora = [Corpus(rows), Corpus(rows, name="task", prompt_field="text", answer_field="a")]
    with pytest.warns(RanklawWarning, match="context of 32 tokens"):
        ranklaw.score(folder, corpora, tmp_path)
    assert [row.context for row in ranklaw.metrics(tmp_path, 1)] == [32, 32]


def test_a_task_that_was_edited_between_two_models_is_two_corpora(ladder, tmp_path):
    def corpora(model, **options):
        ranklaw.score(model, Corpus(ROWS, **OPTIONS, **options), tmp_path)
        return [row.corpus for row in sorted(ranklaw.choices(tmp_path), key=lambda r: r.params)]

    corpora(ladder[0], limit=5)
    assert corpora(ladder[1]) == ["texts", "texts"]
    assert corpora(ladder[1], separator="\n") == ["texts (earlier)", "texts"]
    assert corpora(ladder[0], separator="\n") == ["texts", "texts"]
