"""lm-eval's requests as tokens, by its own rules, so that their log-likelihoods are its own."""

from collections import Counter
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from ranklaw.corpus import Document
from ranklaw.errors import RanklawError
from ranklaw.scoring.text.passages import Passage
from ranklaw.scoring.text.template import Template
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.tokens import Tokens
from ranklaw.scoring.text.window import Unscorable


def request_passages(requests: list[Document], tokenizer: Tokenizer, context: int) -> list[Passage]:
    """Of one example. Its prompt is tokenised once, however many choices follow it."""
    prompts: dict[str, Tokens] = {}
    passages = []
    for request in requests:
        text, start, lost = _rendered(request, tokenizer)
        if start:
            if text[:start] not in prompts:
                prompts[text[:start]] = _encoded(text[:start], tokenizer)
            tokens, first = _joined(prompts[text[:start]], _encoded(text, tokenizer))
        else:
            tokens, first = _plain(text, tokenizer), 1
            if tokens.ids[:1].tolist() != [tokenizer.start_id]:
                tokens = _unwritten([tokenizer.start_id]) + tokens
        if first >= len(tokens):
            raise Unscorable("with no answer")
        passage = Passage(
            tokenizer.spelled_out(text), [], tokens, [range(first, len(tokens))], lost
        )
        # lm-eval cuts BOS off with the rest, so it is a prefix only of what fits.
        passages.append(_with_prefix(passage, tokenizer) if len(tokens) <= context + 1 else passage)
    return passages


def rolling_passage(document: Document, tokenizer: Tokenizer) -> Passage:
    """A BOS token that the tokenizer adds follows the start token, and is scored."""
    tokens = _encoded(tokenizer.aliased(document.text), tokenizer)
    if not len(tokens):
        raise Unscorable("empty")
    start = _unwritten([tokenizer.start_id])
    return Passage(document.text, [], start + tokens, [range(1, len(tokens) + 1)])


def _rendered(request: Document, tokenizer: Tokenizer) -> tuple[str, int, Counter[str]]:
    """The text with aliases, where its answer starts, and what a chat template left out."""
    if request.continuation is None:
        return tokenizer.aliased(request.text), request.answer_start or 0, Counter()
    template = Template(request, tokenizer)
    is_begun = template.messages[-1]["role"] == "assistant"
    prompt = template.render(
        template.messages, add_generation_prompt=not is_begun, continue_final_message=is_begun
    )
    lost = template.lacking(tokenizer.spelled_out(prompt))
    return prompt + tokenizer.aliased(request.continuation), len(prompt.rstrip()), lost


def _joined(prompt: Tokens, whole: Tokens) -> tuple[Tokens, int]:
    """The prompt's own tokens, and as many fewer of the whole, even if one spans the join."""
    if len(whole) <= len(prompt):
        raise Unscorable("whose answer has no token beyond those of its prompt")
    tokens = prompt + whole[len(prompt) :]
    return Tokens(tokens.ids, np.maximum.accumulate(tokens.ends)), len(prompt)


def _encoded(text: str, tokenizer: Tokenizer) -> Tokens:
    """With the tokenizer's own prefix, unless the text spells a start token."""
    if tokenizer.adds_an_end:
        raise RanklawError(
            f"The tokenizer of {tokenizer.model_name} ends each text with a special token, which "
            "lm-eval would put between prompt and answer. Save it with add_eos_token=False."
        )
    start = tokenizer.aliases.get(tokenizer.original.bos_token or tokenizer.original.eos_token)
    tokens = _plain(text, tokenizer)
    return tokens if start and text.startswith(start) else _unwritten(tokenizer.prefix) + tokens


def _plain(text: str, tokenizer: Tokenizer) -> Tokens:
    if tokenizer.special_spans(text):
        return tokenizer.with_aliases(text)
    return reduce(add, tokenizer.blocks(text))


def _unwritten(ids: list[int]) -> Tokens:
    return Tokens(np.array(ids, np.int32), np.zeros(len(ids), np.int64))


def _with_prefix(passage: Passage, tokenizer: Tokenizer) -> Passage:
    """Positions count from the first token after it."""
    (answer,), size = passage.answers, len(tokenizer.prefix)
    if answer.start <= size or passage.tokens.ids[:size].tolist() != tokenizer.prefix:
        return passage
    answers = [range(answer.start - size, answer.stop - size)]
    return replace(passage, prefix=tokenizer.prefix, tokens=passage.tokens[size:], answers=answers)
