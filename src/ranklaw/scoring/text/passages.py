"""An example as one tokenizer renders it: its tokens, and the spans of them that count."""

from dataclasses import dataclass

import numpy as np

from ranklaw.corpus import Document
from ranklaw.scoring.text.tokenizer import Tokenizer, Tokens
from ranklaw.scoring.text.window import Unscorable


@dataclass(frozen=True)
class Passage:
    text: str
    prefix: list[int]
    tokens: Tokens
    answers: list[range]
    shared: int = 0  # How many of the first tokens are shots, which other examples have too.


def plain_passage(document: Document, tokens: Tokens, tokenizer: Tokenizer) -> Passage:
    if document.answer_start == len(document.text):
        raise Unscorable("with no answer")
    if len(tokens) < 2:
        raise Unscorable("of a single token")
    limits = [document.shots_end, document.answer_start or 0]
    shared, first = np.searchsorted(tokens.ends, limits, side="right").tolist()
    answers = [range(first, len(tokens))]
    return Passage(document.text, tokenizer.prefix, tokens, answers, shared * bool(limits[0]))
