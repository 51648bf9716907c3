"""One document, token by token."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import View
from ranklaw.conditions import Where
from ranklaw.errors import RanklawError
from ranklaw.options.corpus import Corpus
from ranklaw.options.defaults import DEFAULT_STORE
from ranklaw.options.flags import Flag
from ranklaw.options.reading import Store
from ranklaw.questions.common.columns import Column, key, label
from ranklaw.questions.common.flags import A_TARGET, IN_STORE
from ranklaw.questions.common.lookup import select
from ranklaw.questions.common.question import Display, Question
from ranklaw.questions.score import score
from ranklaw.results import Results, whole_numbers
from ranklaw.scoring.engines.sources import model_sources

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


def inspect(
    target: Store | None = None,
    *,
    text: str | None = None,
    store: Store = DEFAULT_STORE,
    corpus: str | None = None,
    document: str | None = None,
    limit: int | None = None,
    where: Where = (),
) -> Results[Token]:
    """One document's tokens, each with its rank and the model's own first choice.

    `target` is a model's name within `store`, or another store. Of a whole store, the largest model
    is shown. With `text`, `target` is a model to run on that text now.
    """
    if limit is not None:
        (limit,) = whole_numbers(limit, "--limit")
    if text is None:
        opened = Source.open_store(store, where)
        views = select(target or opened, opened, corpus)
        largest = max(views, key=lambda view: view.names["params"])
        return Results(islice(_tokens(largest, document), limit))
    if corpus or document or where or store != DEFAULT_STORE:
        raise RanklawError("--text needs no store. Drop --store, --corpus, --document and --where.")
    if target is None:
        raise RanklawError("--text needs a model to run. Name one, such as pythia-70m.")
    if len(model_sources(target)) > 1:
        raise RanklawError(f"{target} names several models. Name one of them.")
    with tempfile.TemporaryDirectory() as scratch:
        score(target, Corpus([text], name="text"), scratch, progress=False)
        return inspect(scratch, limit=limit)


def _tokens(view: View, document_id: str | None) -> Iterator[Token]:
    """Of the document with this id, or of the sample's first."""
    model, corpus = view.names["model"], view.names["corpus"]
    number = example = None
    last_position = -1
    for table in view.measurement.read(["document", "document_id", "lead_text", *_SHOWN]):
        example = example or table["document_id"][0].as_py()
        if number is None:
            document_id = example if document_id is None else document_id
            if (row := table["document_id"].index(document_id).as_py()) < 0:
                continue
            number = table["document"][row].as_py()
        for values in table.filter(table["document"].to_numpy() == number).to_pylist():
            if view.has("choice") and not values["is_answer"]:
                continue
            if values["position"] > last_position + 1:
                yield Token(model, corpus, str(document_id), last_position + 1, values["lead_text"])
            yield Token(model, corpus, str(document_id), **{name: values[name] for name in _SHOWN})
            last_position = values["position"]
        if table["document"][-1].as_py() != number:
            return
    if number is None:
        raise RanklawError(
            f"{corpus} has no document {document_id!r}. Give an id such as {example!r}."
        )


def _is_one_name(value: object) -> bool:
    return isinstance(value, str)


def _is_no_rate(value: object) -> bool:
    return isinstance(value, str) and not value.endswith("%")


INSPECT = Question(
    inspect,
    "pythia-70m --text 'To be, or not to be'",
    [
        replace(A_TARGET, type=str | None, suits=_is_no_rate),
        Flag("text", str | None, "Run the model TARGET on this text now."),
        IN_STORE,
        Flag("corpus", str | None, "Which of the store's corpora.", suits=_is_one_name),
        Flag("document", str | None, "Its id. Default: the sample's first."),
        Flag("limit", int | None, "Show only so many tokens."),
    ],
    [
        Display(
            Token,
            "Token by token",
            [
                label("corpus"),
                label("model"),
                label("document_id", "document"),
                key("position"),
                Column("text", "token", repr),
                Column("rank", "rank"),
                Column("top_text", "first choice", repr),
            ],
        )
    ],
)
