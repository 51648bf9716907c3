"""Generated templates and conversations, against a model's side of each spelled out apart."""

from dataclasses import dataclass

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ranklaw
from ranklaw import Corpus
from ranklaw.corpus import draw_sample
from ranklaw.scoring.engines.hf.tokenizer import HubTokenizer
from ranklaw.scoring.text.chat import chat_passages
from support import assert_same_scores, naive_scores, stored_tokens
from tiny import save, tiny_model, tiny_tokenizer

SPECIALS = ["<turn>", "<end>", "<final>", "<call>", "</call>", "<wait>", "<result>"]


@dataclass(frozen=True)
class Style:
    """The ways in which real templates differ."""

    end: str = "<end>"  # If empty, only the next turn's first token ends a turn.
    last_end: str = ""  # In its place, in the last turn.
    call_end: str = ""  # In its place, after a call.
    call_close: str = ""
    between: str = "\n"
    trailer: str = ""  # After the whole conversation.
    results_inside: bool = False
    forgets_reasoning: bool = False
    prompt_thinks: bool = False  # The prompt opens the block for reasoning.

    @property
    def template(self):
        end = f"{self.call_end!r} if m.tool_calls and {bool(self.call_end)} else "
        end += f"{self.last_end or self.end!r} if loop.last else {self.end!r}"
        keeps = f"loop.last or {not self.forgets_reasoning}"
        opening = "<think>" * self.prompt_thinks
        return (
            "{% for m in messages %}"
            f"{{% if m.role == 'tool' and {self.results_inside} %}}{{{{ m.content }}}}<result>"
            "{% elif m.role != 'assistant' %}<turn>{{ m.role }}:{{ m.content }}"
            f"{{{{ {self.end + self.between!r} }}}}"
            "{% else %}"
            f"{{% if not ({self.results_inside} and loop.previtem.role == 'tool') %}}"
            "<turn>assistant:{% endif %}"
            f"{{% if m.reasoning_content and ({keeps}) %}}"
            "<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}"
            "{% for c in m.tool_calls %}<call>{{ c.function.name }}"
            f"{self.call_close}{{% endfor %}}{{{{ {end} }}}}{{{{ {self.between!r} }}}}"
            "{% endif %}{% endfor %}"
            f"{{% if not add_generation_prompt %}}{self.trailer}"
            f"{{% elif not ({self.results_inside} and messages[-1].role == 'tool') %}}"
            f"<turn>assistant:{opening}{{% endif %}}"
        )

    def written(self, message, prompt):
        """By a model that has been given `prompt`."""
        text = message["content"] + f"<call>get{self.call_close}" * len(message["tool_calls"])
        if thought := message["reasoning_content"]:
            text = "<think>" * (not prompt.endswith("<think>")) + f"{thought}</think>{text}"
        if message["tool_calls"] and self.call_end:
            return text + self.call_end
        return text + (self.last_end or self.end or "<turn>")


STYLES = st.builds(
    Style,
    end=st.sampled_from(["<end>", " <end>", "<end></s>"]),
    last_end=st.sampled_from(["", "<final>"]),
    call_end=st.sampled_from(["", "<wait>"]),
    call_close=st.sampled_from(["", "</call>", "()"]),
    between=st.sampled_from(["", "\n"]),
    trailer=st.sampled_from(["", "<|endoftext|>"]),
    results_inside=st.booleans(),
    forgets_reasoning=st.booleans(),
    prompt_thinks=st.booleans(),
).filter(lambda style: not (style.trailer and style.end == "<end></s>")) | st.builds(
    Style, end=st.just(""), between=st.just(""), forgets_reasoning=st.booleans()
)
WORDS = st.sampled_from(["yes", "the value", "a\n\nb", "assistant:", "東京", "yes."])


def said(content, thought="", calls=0):
    calls = [{"type": "function", "function": {"name": "get", "arguments": {}}}] * calls
    return {
        "role": "assistant",
        "content": content,
        "reasoning_content": thought,
        "tool_calls": calls,
    }


@st.composite
def conversations(draw):
    thoughts, messages = st.sampled_from(["", "", "hmm", "let me see"]), []
    for _ in range(draw(st.integers(1, 4))):
        messages.append({"role": "user", "content": draw(WORDS)})
        for calls in draw(st.lists(st.integers(1, 2), max_size=2)):
            messages.append(said(draw(WORDS | st.just("")), draw(thoughts), calls))
            messages += [{"role": "tool", "content": draw(WORDS)}] * calls
        messages.append(said(draw(WORDS), draw(thoughts)))
    return messages


def tokenizer_for(template):
    return tiny_tokenizer(chat_template=template, extra_special_tokens=[*SPECIALS, "</s>"])


def read_and_written(tokenizer, messages):
    (document,) = draw_sample(Corpus([{"messages": messages}])).documents
    for passage in chat_passages(document, HubTokenizer(tokenizer, "m")):
        for span in passage.answers:
            start, stop = passage.tokens.ends[[span.start - 1, span.stop - 1]]
            yield passage.text[:start], passage.text[start:stop]


def prompts(tokenizer, messages):
    for place, message in enumerate(messages):
        if message["role"] == "assistant":
            options = {"add_generation_prompt": True, "tokenize": False}
            yield tokenizer.apply_chat_template(messages[:place], **options), message


@settings(max_examples=150)
@given(STYLES, conversations())
def test_each_turn_counts_what_the_model_would_write_after_its_prompt(style, messages):
    tokenizer, expected = tokenizer_for(style.template), []
    for prompt, message in prompts(tokenizer, messages):
        if not message["reasoning_content"]:  # Such a turn was not prompted to think.
            prompt = prompt.removesuffix("<think>")
        expected.append((prompt, style.written(message, prompt)))
    assert list(read_and_written(tokenizer, messages)) == expected


TALK = [
    {"role": "user", "content": "Why?"},
    said("", "look it up", 1),
    {"role": "tool", "content": "42"},
    said("It is 42.", "so then"),
    {"role": "user", "content": "Sure?"},
    said("Yes.", "of course"),
]


def test_reasoning_that_is_dropped_later_is_scored_where_it_was_written(tmp_path):
    style = Style(forgets_reasoning=True, results_inside=True, call_end="<wait>")
    tokenizer, model = tokenizer_for(style.template), tiny_model(vocab_size=410)
    folder, expected = save(tmp_path / "m", model, tokenizer), []
    for prompt, message in prompts(tokenizer, TALK):
        ids = tokenizer(prompt + style.written(message, prompt)).input_ids
        expected.append(naive_scores(model, ids)[len(tokenizer(prompt).input_ids) - 1 :])
    entries = ranklaw.score({"a": folder, "b": f"{folder}:plain"}, [{"messages": TALK}], tmp_path)
    tokens = stored_tokens(entries[0])
    assert_same_scores(tokens, pd.concat(expected))
    assert tokens.position.is_unique
    assert ranklaw.compare("a", "b", store=tmp_path).differences[0].top1_agreement == 1


EACH = "{% for m in messages %}<turn>{{ m.role }}:"
PROMPT = "<end>{% endfor %}{% if add_generation_prompt %}<turn>assistant:"


@pytest.mark.parametrize(
    ("template", "message", "expected"),
    [
        (
            EACH + "{{ m.content.split('</think>')[-1] }}" + PROMPT + "<think>{% endif %}",
            said("<think>hmm</think>So."),
            [("assistant:<think>", "hmm</think>So.<end>")],
        ),
        (
            EACH + "{{ m.content }}" + PROMPT + "<think></think>{% endif %}",
            said("So."),
            [("assistant:<think></think>", "So.<end>")],
        ),
        (
            EACH + "{{ '</think>' if loop.index == 2 }}{{ m.content }}"
            + PROMPT + "<think>{% endif %}",
            said("So."),
            [("assistant:<think>", "</think>So.<end>")],
        ),
        (
            EACH + "{{ m.content }}<end>{% endfor %}<turn>assistant:",
            said("So."),
            [("assistant:", "So.<end>")],
        ),
        (
            EACH + "{{ '<call>' if m.tool_calls }}{{ m.tool_responses }}{{ m.content }}"
            + PROMPT + "{% endif %}",
            said("So.", calls=1) | {"tool_responses": "42"},
            [("assistant:", "<call><end>"), ("<call>42", "So.<end>")],
        ),
    ],
    ids=["stripped", "switched off", "closed at once", "always prompting", "results within"],
)  # fmt: skip
def test_templates_whose_prompt_and_turn_differ(template, message, expected):
    found = list(read_and_written(tokenizer_for(template), [TALK[0], message]))
    assert [written for _, written in found] == [written for _, written in expected]
    assert all(read.endswith(end) for (read, _), (end, _) in zip(found, expected, strict=True))


@pytest.mark.parametrize(
    ("body", "messages", "expected"),
    [
        ("{{ m.content[0].text }}", [TALK[0], said("So.")], ["So.<end>"]),
        (
            "{% for c in m.tool_calls %}{{ 'get' + c.function.arguments }}{% endfor %}"
            "{{ m.content }}",
            TALK[:2],
            ["get{}<end>"],
        ),
        (
            "<call>{{ m.content }}",
            [said("Hello."), *TALK[:1], said("So.")],
            ["<call>Hello.<end>", "<call>So.<end>"],
        ),
    ],
    ids=["content in parts", "arguments as text", "the assistant begins"],
)
def test_other_forms_of_messages(body, messages, expected):
    tokenizer = tokenizer_for(EACH + body + PROMPT + "{% endif %}")
    assert [written for _, written in read_and_written(tokenizer, messages)] == expected
