"""Lays windows and their scores out as the rows of a shard."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ranklaw.scoring.run.scores import Scores
from ranklaw.scoring.text.token_texts import TokenTexts
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.window import Window
from ranklaw.store.columns import COLUMNS

_OF_THE_WINDOW = "document", "document_id", "document_hash", "group", "choice", "choice_characters"


class Lexicon:
    """Looks up whole columns of ids. The tokenizer is asked about each id once."""

    def __init__(self, tokenizer: Tokenizer, vocabulary: int) -> None:
        self._tokenizer, self._places = tokenizer, np.full(vocabulary, -1, np.int32)
        self._texts, self._byte_counts = pa.array([], pa.string()), np.zeros(0, np.int32)

    def texts(self, ids: NDArray[Any]) -> pa.Array:
        places = self._places_of(ids)
        return self._texts.take(places)

    def byte_counts(self, ids: NDArray[Any]) -> NDArray[np.int32]:
        places = self._places_of(ids)
        return self._byte_counts[places]

    def _places_of(self, ids: NDArray[Any]) -> NDArray[np.int32]:
        if new := np.unique(ids[self._places[ids] < 0]).tolist():
            self._places[new] = len(self._texts) + np.arange(len(new))
            texts = pa.array(self._tokenizer.texts(new), pa.string())
            self._texts = pa.concat_arrays([self._texts, texts])
            self._byte_counts = np.append(self._byte_counts, self._tokenizer.byte_counts(new))
        return self._places[ids]


def shard_table(windows: list[Window], scores: Scores, lexicon: Lexicon, keep_top: int) -> pa.Table:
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
    token_ids = np.concatenate([window.target_ids for window in windows])
    if windows[0].texts is None:
        texts, byte_counts = lexicon.texts(token_ids), lexicon.byte_counts(token_ids)
    else:
        texts = TokenTexts.join([window.texts for window in windows if window.texts]).to_arrow()
        byte_counts = pc.binary_length(texts)
    top_texts = pa.nulls(len(token_ids), pa.string())
    if "top_token_id" in scores:
        top_texts = lexicon.texts(scores["top_token_id"])
    columns = {
        **{name: column for name, column in scores.items() if name != "top_logprobs"},
        **{name: spread(name) for name in _OF_THE_WINDOW},
        **{name: spread(name).to_numpy() + offsets for name in ("position", "context")},
        "token_id": token_ids,
        "is_answer": np.arange(len(window_of)) >= answer_starts[window_of],
        "bytes": byte_counts,
        "text": texts,
        "top_text": top_texts,
        "lead_text": pa.array(lead_texts, pa.string()),
    }
    if keep_top:
        top = scores["top_logprobs"][:, :keep_top]
        columns["top_logprobs"] = pa.FixedSizeListArray.from_arrays(top.ravel(), top.shape[1])
    return pa.table(columns)
