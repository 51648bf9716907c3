"""The tokens and documents on which two models differ most."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ranklaw.analysis.views.view import Chunk, View
from ranklaw.results import Results

_PRECEDING_TOKENS = 8
_SHOWN = ("position", "rank", "text", "top_text", "lead_text", "document_id")

_Rows = dict[tuple[int, int], dict[str, Any]]  # By document and position.


@dataclass(frozen=True)
class ChangedToken:
    corpus: str
    document_id: str
    position: int
    preceding_text: str
    text: str
    rank_a: int
    rank_b: int
    top_text_a: str | None
    top_text_b: str | None
    logprob_difference: float


@dataclass(frozen=True)
class ChangedDocument:
    corpus: str
    document_id: str
    bits_per_byte_a: float
    bits_per_byte_b: float
    difference: float


class Changes:
    """Keeps only the leading tokens, and fetches their text at the end."""

    def __init__(self, views: list[View], top: int) -> None:
        self._views, self._top, self._corpus = views, top, views[0].names["corpus"]
        self._nats, self._bytes = np.zeros((2, 2, views[0].documents))
        self._tokens: list[tuple[float, int, int]] = []  # The change, document and position.

    def add(self, side: int, chunk: Chunk) -> None:
        for sums, values in (self._nats, -chunk["logprob"]), (self._bytes, chunk["bytes"]):
            first = chunk["document"].min()
            more = np.bincount(chunk["document"] - first, values)
            sums[side, first : first + len(more)] += more

    def add_tokens(self, a: Chunk, change: Any) -> None:
        for row in self._leading(change):
            self._tokens.append((float(change[row]), a["document"][row], a["position"][row]))
        self._tokens = sorted(self._tokens, key=lambda token: -abs(token[0]))[: self._top]

    def rows(self) -> tuple[Results[ChangedToken], Results[ChangedDocument]]:
        return Results(self._changed_tokens()), Results(self._changed_documents())

    def _leading(self, change: Any) -> list[int]:
        sizes = np.nan_to_num(np.abs(change), posinf=0)
        least = np.partition(sizes, -self._top)[-self._top] if len(sizes) > self._top else 0
        rows = np.flatnonzero((sizes >= least) & (sizes > 0))
        return list(rows[np.argsort(-sizes[rows], kind="stable")[: self._top]])

    def _changed_tokens(self) -> Iterator[ChangedToken]:
        a, b = map(self._surroundings, self._views)
        for change, document, position in self._tokens:
            before, after = a[document, position], b[document, position]
            places = [(document, p) for p in range(position - _PRECEDING_TOKENS, position + 1)]
            text = "".join(a[p]["lead_text"] + a[p]["text"] for p in places if p in a)
            yield ChangedToken(
                corpus=self._corpus,
                document_id=before["document_id"],
                position=int(position),
                preceding_text=text.removesuffix(before["text"]),
                text=before["text"],
                rank_a=int(before["rank"]),
                rank_b=int(after["rank"]),
                top_text_a=before["top_text"],
                top_text_b=after["top_text"],
                logprob_difference=change,
            )

    def _surroundings(self, view: View) -> _Rows:
        rows = {}
        documents = {document for _, document, _ in self._tokens}
        for chunk in replace(view, min_context=0).read(*_SHOWN, near=documents):
            for _, document, position in self._tokens:
                distance = position - chunk["position"]
                is_near = (distance >= 0) & (distance <= _PRECEDING_TOKENS)
                for row in np.flatnonzero(is_near & (chunk["document"] == document)):
                    rows[document, chunk["position"][row]] = {n: chunk[n][row] for n in _SHOWN}
        return rows

    def _changed_documents(self) -> Iterator[ChangedDocument]:
        with np.errstate(divide="ignore", invalid="ignore"):
            before, after = self._nats / self._bytes / math.log(2)
            change = after - before
        leading, names = self._leading(change), dict[int, str]()
        for chunk in self._views[0].read("document_id", near=leading):
            rows = np.isin(chunk["document"], leading)
            names |= dict(zip(chunk["document"][rows], chunk["document_id"][rows], strict=True))
        for document in leading:
            values = (float(column[document]) for column in (before, after, change))
            yield ChangedDocument(self._corpus, names[document], *values)
