"""Lays windows and their scores out as the rows of a shard."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklaw.scoring.run.scores import Scores
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.window import Window
from ranklaw.store.columns import COLUMNS

_OF_THE_WINDOW = "document", "document_id", "document_hash", "group", "choice", "choice_characters"


def shard_table(
    windows: list[Window], scores: Scores, tokenizer: Tokenizer, keep_top: int
) -> pa.Table:
    counts = np.array([window.targets for window in windows])
    window_of = np.repeat(np.arange(len(windows)), counts)
    firsts = counts.cumsum() - counts
    offsets = np.concatenate([window.offsets for window in windows])
    lead_texts = [""] * len(window_of)
    for first, window in zip(firsts, windows, strict=True):
        lead_texts[first] = window.lead_text
        for gap in window.gaps:
            lead_texts[first + gap.before_target] = gap.text

    def spread(name: str) -> pa.Array:
        values = [getattr(window, name) for window in windows]
        return pa.array(values, COLUMNS[name].type).take(window_of)

    answer_starts = firsts + counts - [window.answer_tokens for window in windows]
    texts = pa.array([text for window in windows for text in window.texts], pa.string())
    columns = {
        **{name: column for name, column in scores.items() if name != "top_logprobs"},
        **{name: spread(name) for name in _OF_THE_WINDOW},
        **{name: spread(name).to_numpy() + offsets for name in ("position", "context")},
        "token_id": np.concatenate([window.target_ids for window in windows]),
        "is_answer": np.arange(len(window_of)) >= answer_starts[window_of],
        "bytes": pc.binary_length(texts),
        "text": texts,
        "top_text": _top_texts(scores, tokenizer),
        "lead_text": pa.array(lead_texts, pa.string()),
    }
    if keep_top:
        top = scores["top_logprobs"][:, :keep_top]
        columns["top_logprobs"] = pa.FixedSizeListArray.from_arrays(top.ravel(), top.shape[1])
    return pa.table(columns)


def _top_texts(scores: Scores, tokenizer: Tokenizer) -> pa.Array:
    if "top_token_id" not in scores:
        return pa.nulls(len(scores["rank"]), pa.string())
    ids = pa.array(scores["top_token_id"]).dictionary_encode()
    return pa.array(tokenizer.texts(ids.dictionary.to_pylist()), pa.string()).take(ids.indices)
