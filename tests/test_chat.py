"""Conversations, against the tokens that transformers' own generation markers give."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

import ranklaw
from ranklaw import Corpus, RanklawError, RanklawWarning
from ranklaw.corpus.samples import draw_sample
from ranklaw.scoring.engines.hf.tokenizer import HubTokenizer
from ranklaw.scoring.text.chat import chat_passages
from ranklaw.scoring.text.template import Template
from support import assert_same_scores, naive_scores, score_tokens, stored_tokens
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
}  # fmt: skip
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "the value?"},
    {"role": "assistant", "content": "the value?", "tool_calls": [{"function": "get"}]},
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


def test_a_chat_that_is_rendered_in_the_models_own_tokens_is_refused(tmp_path):
    folder = save(tmp_path, tokenizer=tiny_tokenizer(extra_special_tokens=["<|im_start|>"]))
    with pytest.raises(RanklawError, match="rendered already"):
        score_tokens(folder, ["<|im_start|>user\nHello"])


HEADER = "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
BODY = (
    "{{ m.content | trim }}"
    "{% for c in m.tool_calls %}{{ c.function.name }}"
    "{{ c.function.arguments | tojson }}{% endfor %}"
)
# Each is the assistant's part of a template, and what goes before the content of other turns.
STYLES = {
    "with calls": ("«" + BODY + "</s>»", ""),
    "opens a channel": ("«{{ 'call:' if m.tool_calls else 'final:' }}" + BODY + "</s>»", ""),
    "calls end apart": ("«" + BODY + "{{ '<|endoftext|>' if m.tool_calls else '</s>' }}»", ""),
    "checks results": (
        "«" + BODY + "</s>»",
        "{{ raise_exception('no call') if m.role == 'tool' and not loop.previtem.tool_calls }}",
    ),
    "names results": (
        "«" + BODY + "</s>»",
        "{{ loop.previtem.tool_calls[0].function.name if m.role == 'tool' }}",
    ),
}
CALL = {"type": "function", "function": {"name": "get", "arguments": {"city": "Oslo"}}}
WORDS = st.sampled_from(["yes", " the value ", "a\n\nb", "assistant", "東京"])


def styled(own, before_others=""):
    return (
        "{{ tools | tojson if tools }}{% for m in messages %}<s>{{ m.role }}{{ '\n' }}"
        f"{{% if m.role == 'assistant' %}}{own}{{% else %}}{before_others}"
        "{{ m.content }}</s>{% endif %}{{ '\n' }}{% endfor %}" + HEADER
    )


def passage_of(template, record):
    (passage,) = passages_of(template, record)
    return passage


def passages_of(template, record, **options):
    tokenizer = tiny_tokenizer(chat_template=template.replace("«", "").replace("»", ""), **options)
    return chat_passages(draw_sample(Corpus([record])).documents[0], HubTokenizer(tokenizer, "m"))


def counted(passage):
    ends = passage.tokens.ends
    return [passage.text[ends[span.start - 1] : ends[span.stop - 1]] for span in passage.answers]


@st.composite
def conversations(draw):
    messages = [{"role": "system", "content": draw(WORDS)}] * draw(st.booleans())
    for _ in range(draw(st.integers(1, 4))):
        messages.append({"role": "user", "content": draw(WORDS)})
        for _ in range(draw(st.integers(0, 2))):
            content = draw(WORDS | st.just(""))
            messages.append({"role": "assistant", "content": content, "tool_calls": [CALL]})
            messages.append({"role": "tool", "content": draw(WORDS)})
        messages.append({"role": "assistant", "content": draw(WORDS)})
    return messages


@pytest.mark.parametrize("style", STYLES)
@settings(max_examples=15)
@given(conversations())
def test_generated_conversations_count_what_the_template_marks(style, messages):
    template = styled(*STYLES[style])
    marked = tiny_tokenizer().apply_chat_template(messages, chat_template=template, tokenize=False)
    passage = passage_of(template, {"messages": messages})
    assert passage.text == marked.replace("«", "").replace("»", "").rstrip()
    assert counted(passage) == re.findall("«(.*?)»", marked, re.DOTALL)
    assert not passage.lost


ASKED, ANSWERED = {"role": "user", "content": "Why?"}, {"role": "assistant", "content": "So."}
CALLING = [ASKED, {"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "content": "4"}]


def test_what_a_template_leaves_out_is_named_and_does_not_count(tmp_path):
    template = styled("{{ m.content.split('</think>')[-1] }}</s>").replace(
        "in messages", "in messages if m.role != 'system'"
    )
    thinking = {"role": "assistant", "content": "<think>Hmm, well</think>So."}
    record = {"system": [{"type": "text", "text": "Be brief."}], "messages": [*CALLING, thinking]}
    folder = save(tmp_path, tokenizer=tiny_tokenizer(chat_template=template))
    lost = "9 characters of system turns, 7 characters of tool calls, 9 characters of assistant"
    with pytest.warns(RanklawWarning, match=f"{lost}.* 1 assistant turn"):
        assert "".join(score_tokens(folder, [record]).text) == "So.</s>"


def test_other_forms_of_calls_and_tools_render_as_the_native_one():
    schema, template = {"name": "get"}, styled(*STYLES["with calls"])
    native = {"messages": [*CALLING, ANSWERED], "tools": [{"type": "function", "function": schema}]}
    as_text = {"type": "function", "function": {"name": "get", "arguments": '{"city": "Oslo"}'}}
    openai = [
        ASKED,
        {"role": "assistant", "content": None, "tool_calls": [as_text]},
        *native["messages"][2:],
    ]
    turns = {
        "human": "Why?",
        "function_call": json.dumps(CALL["function"]),
        "observation": "4",
        "gpt": "So.",
    }
    shared = [{"from": role, "value": value} for role, value in turns.items()]
    for record in (
        native | {"messages": openai},
        {"conversations": shared, "tools": json.dumps([schema])},
        native | {"tools": [json.dumps(schema)]},
    ):
        assert passage_of(template, record).text == passage_of(template, native).text


def test_turns_of_no_weight_or_within_the_prompt_do_not_count():
    earlier, template = {"role": "assistant", "content": "No."}, styled(*STYLES["with calls"])
    for record in (
        {"messages": [ASKED, earlier | {"weight": 0}, ASKED, ANSWERED]},
        {"prompt": [ASKED, earlier, ASKED], "completion": [ANSWERED]},
    ):
        assert counted(passage_of(template, record)) == ["So.</s>"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("a.json", [{"messages": [ASKED, ANSWERED]}]),
        ("a.jsonl", [[ASKED, ANSWERED]]),
        ("a.jsonl", [[ASKED, ANSWERED]] * 3),
    ],
)
def test_files_of_bare_conversations(tmp_path, name, values):
    (tmp_path / name).write_text("\n".join(json.dumps(value) for value in values))
    documents = draw_sample(Corpus(tmp_path / name)).documents
    assert [d.conversation.messages for d in documents] == [[ASKED, ANSWERED]] * len(values)


def test_a_template_is_told_one_recorded_date(tmp_path):
    template = "{{ strftime_now('%d %b %Y') }}" + styled("{{ m.content }}</s>")
    folder = save(tmp_path / "m", tokenizer=tiny_tokenizer(chat_template=template))
    (entry,) = ranklaw.score(folder, [{"messages": [ASKED, ANSWERED]}], tmp_path)
    assert stored_tokens(entry).lead_text.iloc[0].startswith("01 Jan 2025")
    assert '"template_date": "2025-01-01"' in Path(entry.folder, "manifest.json").read_text()


def test_a_long_chat_is_rendered_no_more_often_than_a_short_one(monkeypatch):
    calls, real = [], Template.render
    monkeypatch.setattr(Template, "render", lambda *a, **o: calls.append(1) or real(*a, **o))
    passage = passage_of(styled("{{ m.content }}</s>"), {"messages": [ASKED, ANSWERED] * 300})
    long = len(calls)
    passage_of(styled("{{ m.content }}</s>"), {"messages": [ASKED, ANSWERED] * 3})
    assert (counted(passage), long) == (["So.</s>"] * 300, len(calls) - long)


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
