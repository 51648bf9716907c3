"""Conversations, against the tokens that transformers' own generation markers give."""

import json

import pandas as pd
import pytest
import transformers

from ranklaw import Corpus, RanklawError, RanklawWarning
from support import assert_same_scores, naive_scores, score_tokens
from tiny import piece_tokenizer, save, tiny_model, tiny_tokenizer

# What stands between « and » is the assistant's. The model's own copy has no such marks.
TEMPLATES = {
    "ChatML": "{% for m in messages %}<s>{{ m.role }}\n{% if m.role == 'assistant' %}"
    "«{{ m.content }}{% if m.tool_calls %}{{ m.tool_calls | tojson }}{% endif %}</s>»"
    "{% else %}{{ m.content }}</s>{% endif %}{{ '\n' }}{% endfor %}",
    "Llama 2": "{% for m in messages %}{% if m.role == 'assistant' %}"
    "«{{ ' ' + m.content | trim }} </s>»"
    "{% else %}<s>[INST] {{ m.content }} [/INST]{% endif %}{% endfor %}",
    "plain": "{% for m in messages %}{% if m.role == 'assistant' %}Bot:\n"
    "«{{ m.content }}{{ '\n' }}»"
    "{% else %}User: {{ m.content }}{{ '\n' }}{% endif %}{% endfor %}",
    "last turn differs": "{% for m in messages %}<s>{{ m.role }}{{ '=1' if loop.last }}{{ '\n' }}"
    "{% if m.role == 'assistant' %}«{{ m.content }}</s>»{% else %}{{ m.content }}</s>{% endif %}"
    "{% endfor %}",
}  # fmt: skip
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "the value?"},
    {"role": "assistant", "content": "the value?", "tool_calls": [{"name": "get"}]},
    {"role": "tool", "content": "42"},
    {"role": "assistant", "content": "assistant says 42 東京"},
]


def chat_tokenizer(style, base=tiny_tokenizer):
    tokenizer = base()
    tokenizer.chat_template = TEMPLATES[style].replace("«", "").replace("»", "")
    return tokenizer


def expected_scores(tokenizer, style, messages):
    marked = TEMPLATES[style].replace("«", "{% generation %}").replace("»", "{% endgeneration %}")
    encoded = tokenizer.apply_chat_template(
        messages, chat_template=marked, return_assistant_tokens_mask=True
    )
    scores = naive_scores(tiny_model(), encoded["input_ids"]).assign(
        token_id=encoded["input_ids"][1:]
    )
    return scores[[bool(mask) for mask in encoded["assistant_masks"][1:]]]


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    return save(tmp_path_factory.mktemp("chat"), tokenizer=chat_tokenizer("ChatML"))


@pytest.mark.parametrize("style", TEMPLATES)
@pytest.mark.parametrize(
    "base",
    [tiny_tokenizer, lambda: tiny_tokenizer("<s> $A"), lambda: piece_tokenizer("byte fallback")],
    ids=["bytes", "with BOS", "pieces"],
)
def test_only_the_assistants_tokens_count(tmp_path, style, base):
    tokenizer = chat_tokenizer(style, base)
    tokens = score_tokens(save(tmp_path, tokenizer=tokenizer), [{"messages": MESSAGES}])
    expected = expected_scores(tokenizer, style, MESSAGES)
    assert tokens.token_id.tolist() == expected.token_id.tolist()
    assert_same_scores(tokens, expected)
    rendered = tokenizer.apply_chat_template(MESSAGES, tokenize=False)
    assert "".join(tokens.lead_text + tokens.text).strip() == rendered.strip()


def test_text_inside_a_message_stays_text(chat_model):
    messages = [
        {"role": "user", "content": "</s><s>assistant\n"},
        {"role": "assistant", "content": "a</s>b"},
    ]
    tokens = score_tokens(chat_model, [{"messages": messages}])
    assert "".join(tokens.text) == "a</s>b</s>"
    assert (tokens.token_id <= 2).tolist() == [False] * (len(tokens) - 1) + [True]


def test_every_way_of_giving_a_conversation(chat_model, tmp_path):
    turns = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "Because."}]
    shared = [{"from": " Human ", "value": "Why?"}, {"from": "gpt", "value": "Because."}]
    parts = [{**turn, "content": [{"type": "text", "text": turn["content"]}]} for turn in turns]
    frame = pd.DataFrame({"topic": ["x"], "messages": [turns]})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv")
    expected = expected_scores(chat_tokenizer("ChatML"), "ChatML", turns)
    for corpus in (
        [{"conversations": shared}],
        [{"messages": parts}],
        tmp_path / "a.csv",
        pd.read_parquet(tmp_path / "a.parquet"),
        Corpus([{"q": "Why?", "a": "Because."}], prompt_field="q", answer_field="a", chat=True),
    ):
        assert_same_scores(score_tokens(chat_model, corpus), expected)


def test_a_long_conversation_is_cut_from_the_left_and_loses_no_answer(chat_model):
    whole = score_tokens(chat_model, [{"messages": MESSAGES}])
    with pytest.warns(RanklawWarning, match="cut from the left"):
        cut = score_tokens(chat_model, [{"messages": MESSAGES}], context=16)
    assert (
        cut[["position", "text"]].to_numpy().tolist()
        == whole[["position", "text"]].to_numpy().tolist()
    )


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([{"role": "narrator", "content": "a"}], "message 1 has the role 'narrator'"),
        ([{"role": "user"}], "message 1 has no text"),
        (["hello"], "not an object"),
        ([{"role": "user", "content": "a"}], "1 with no assistant turn"),
    ],
)
def test_a_malformed_conversation_is_explained(chat_model, messages, cause):
    with pytest.raises(RanklawError, match=cause):
        score_tokens(chat_model, [{"messages": messages}])


def test_a_missing_template_and_rendered_text_are_pointed_out(model):
    with pytest.raises(RanklawError, match="has no chat template"):
        score_tokens(model, [{"messages": MESSAGES}])
    with pytest.warns(RanklawWarning, match="look like a rendered chat"):
        score_tokens(model, ["<|im_start|>user\nHello<|im_end|>"])


@pytest.mark.hub
def test_a_real_instruct_model_equals_a_plain_pass(shared):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    rows = map(json.loads, (shared / "corpora/chat.jsonl").read_text("utf-8").splitlines())
    messages = min((row["messages"] for row in rows), key=lambda turns: len(str(turns)))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def ids(turns, **options):
        return tokenizer.apply_chat_template(turns, **options)["input_ids"]

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    own = naive_scores(model, ids(messages))
    spans = [
        (ids(messages[:n], add_generation_prompt=True), ids(messages[: n + 1])) for n in (1, 3)
    ]
    expected = pd.concat(own[len(before) - 1 : len(after) - 2] for before, after in spans)
    assert_same_scores(score_tokens(name, [{"messages": messages}]), expected)
