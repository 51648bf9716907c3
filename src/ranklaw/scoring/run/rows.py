"""Lays windows and their scores out as the rows of a shard."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklaw.scoring.run.scores import Scores
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.windows import Window
from ranklaw.store.columns import COLUMNS


def shard_table(windows: list[Window], scores: Scores, tokenizer: Tokenizer) -> pa.Table:
    counts = np.array([window.targets for window in windows])
    window_of = np.repeat(np.arange(len(windows)), counts)
    offset = np.arange(len(window_of)) - (counts.cumsum() - counts)[window_of]

    def spread(name: str) -> pa.Array:
        values = [getattr(window, name) for window in windows]
        return pa.array(values, COLUMNS[name].type).take(window_of)

    prompt_tokens = counts - [window.answer_tokens for window in windows]
    texts = pa.array([text for window in windows for text in window.texts], pa.string())
    columns = {
        **scores,
        **{name: spread(name) for name in ("document", "document_id", "document_hash", "group")},
        **{name: spread(name).to_numpy() + offset for name in ("position", "context")},
        "token_id": np.concatenate([window.ids[-window.targets :] for window in windows]),
        "is_answer": offset >= prompt_tokens[window_of],
        "bytes": pc.binary_length(texts),
        "text": texts,
        "top_text": tokenizer.texts(scores["top_token_id"].tolist()),
        "lead_text": pc.if_else(offset == 0, spread("lead_text"), ""),
    }
    return pa.table(columns)
