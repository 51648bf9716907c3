"""What a user says about a corpus."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from os import PathLike
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from ranklaw.corpus.catalog import CORPORA
from ranklaw.errors import RanklawError
from ranklaw.options import DEFAULT_CORPUS, DocumentPer, Fetch, Format

Source = str | PathLike[str] | Iterable[str | Mapping[str, Any]]


@dataclass(frozen=True)
class Corpus:
    """Text to score, and how to read it.

    Attributes:
        source: A file, folder or glob, `-` for standard input, a Hub dataset, the name of one
            of the paper's corpora, or an iterable of texts or records.
        name: What results call the corpus. The default comes from `source`.
        fields: The fields that hold the text. The default is the obvious one.
        prompt_field: With `answer_field`, makes a task: only answer tokens count.
        separator: Joins the fields. The default is a newline, or nothing in a task.
        group_field: A field to break results down by.
        limit: The size of the seeded sample. The default is every document, or the paper's
            1,000 for the paper's corpora.
        format: Overrides what a file's suffix says.
        encoding: For files that are neither UTF-8 nor marked as UTF-16 or UTF-32.
        document_per: What makes one document of a text file.
        config: A Hub dataset's configuration, and `split` its split.
        fetch: For a large Hub dataset: `download` all of it, or `stream` its first rows.
    """

    source: Source = DEFAULT_CORPUS
    _: KW_ONLY
    name: str | None = None
    fields: Sequence[str] = ()
    prompt_field: str | None = None
    answer_field: str | None = None
    separator: str | None = None
    group_field: str | None = None
    limit: int | None = None
    seed: int = 42
    format: Format | None = None
    encoding: str | None = None
    document_per: DocumentPer = "file"
    config: str | None = None
    split: str | None = None
    fetch: Fetch | None = None

    def __post_init__(self) -> None:
        if isinstance(self.fields, str):
            object.__setattr__(self, "fields", (self.fields,))
        if (self.prompt_field is None) != (self.answer_field is None):
            raise RanklawError("A task needs both --prompt-field and --answer-field. Give both.")
        if self.answer_field and self.fields:
            raise RanklawError("--field and --answer-field exclude each other. Drop one.")
        if self.limit is not None and self.limit < 1:
            raise RanklawError(f"--limit {self.limit} leaves no documents. Use 1 or more.")
        if self.seed < 0:
            raise RanklawError(f"--seed {self.seed} is negative. Use 0 or more.")
        for option, kind in ("format", Format), ("document_per", DocumentPer), ("fetch", Fetch):
            value, choices = getattr(self, option), get_args(kind)
            if value is not None and value not in choices:
                raise RanklawError(f"{option} cannot be {value!r}. Use {' or '.join(choices)}.")


def sample_order(corpus: Corpus, rows: int) -> NDArray[np.int64]:
    """The rows to score, shuffled as `datasets` does it. A larger limit extends a smaller one."""
    return np.random.default_rng(corpus.seed).permutation(rows)[: corpus.limit]


def as_corpora(given: Any) -> list[Corpus]:
    """From a source, a `Corpus` or a list of them. `paper` stands for the paper's six."""
    if not (isinstance(given, Sequence) and given and isinstance(given[0], Corpus)):
        given = [given if isinstance(given, Corpus) else Corpus(given)]
    corpora = []
    for corpus in given:
        is_paper = isinstance(corpus.source, str) and corpus.source == "paper"
        corpora += [replace(corpus, source=name) for name in CORPORA] if is_paper else [corpus]
    return corpora


def choose_split(asked: str | None, splits: list[str], dataset: str) -> str:
    if asked in splits or (asked is None and len(splits) == 1):
        return asked or splits[0]
    raise RanklawError(f"{dataset} has the splits {', '.join(splits)}. Choose one with --split.")
