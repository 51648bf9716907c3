"""One document, token by token."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import pyarrow.compute as pc

from ranklaw.analysis.views.view import View
from ranklaw.errors import RanklawError
from ranklaw.results import Results

_SHOWN = ("position", "text", "rank", "logprob", "top_text", "is_answer")


@dataclass(frozen=True)
class Token:
    """Text that was not scored, such as a document's first token, has no rank."""

    model: str
    corpus: str
    document_id: str
    position: int
    text: str
    rank: int | None = None
    logprob: float | None = None
    top_text: str | None = None  # The model's own first choice.
    is_answer: bool = False


def largest(views: list[View]) -> View:
    return max(views, key=lambda view: view.names["params"])


def document_tokens(
    view: View, document_id: str | None, limit: int | None = None
) -> Results[Token]:
    """The first `limit` tokens of the document with this id, or of the sample's first document."""
    return Results(islice(_tokens(view, document_id), limit))


def _tokens(view: View, document_id: str | None) -> Iterator[Token]:
    model, corpus = view.names["model"], view.names["corpus"]
    number = example = None
    last_position = -1
    for table in view.measurement.read(["document", "document_id", "lead_text", *_SHOWN]):
        example = example or table["document_id"][0].as_py()
        if number is None:
            document_id = example if document_id is None else document_id
            if (row := pc.index(table["document_id"], document_id).as_py()) < 0:
                continue
            number = table["document"][row]
        for values in table.filter(pc.equal(table["document"], number)).to_pylist():
            if view.has("choice") and not values["is_answer"]:
                continue
            if values["position"] > last_position + 1:
                yield Token(model, corpus, str(document_id), last_position + 1, values["lead_text"])
            yield Token(model, corpus, str(document_id), **{name: values[name] for name in _SHOWN})
            last_position = values["position"]
        if table["document"][-1] != number:
            return
    if number is None:
        raise RanklawError(
            f"{corpus} has no document {document_id!r}. Give an id such as {example!r}."
        )
