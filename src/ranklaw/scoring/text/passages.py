"""An example as one tokenizer renders it: its tokens, and the spans of them that count."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ranklaw.corpus import Document
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.tokens import Tokens
from ranklaw.scoring.text.window import Unscorable


@dataclass(frozen=True)
class Passage:
    text: str
    prefix: list[int]
    tokens: Tokens
    answers: list[range]
    lost: Counter[str] = field(default_factory=Counter)  # What a chat template left out.
    shift: int = 0  # Added to its positions, so that they follow those of an earlier passage.
    known: int = 0  # How many of its first tokens that passage had too.


def plain_passage(document: Document, tokens: Tokens, tokenizer: Tokenizer) -> Passage:
    if document.answer_start == len(document.text):
        raise Unscorable("with no answer")
    if len(tokens) < 2:
        raise Unscorable("of a single token")
    first = int(np.searchsorted(tokens.ends, document.answer_start or 0, side="right"))
    return Passage(document.text, tokenizer.prefix, tokens, [range(first, len(tokens))])
