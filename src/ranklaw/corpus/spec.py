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

_MOST_SHOTS = 1000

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
        template: A prompt built from fields, such as `"Q: {question}\\nA:"`, for `prompt_field`.
        choices_field: Multiple choice. `answer_field` then holds an index, a letter or the text.
        shots: How many solved examples precede each prompt.
        chat: Put the prompt and the answer into each model's chat template.
        separator: Joins the fields. The default is a newline, or nothing after `prompt_field`.
            After a template, or before a choice, it is a space unless there is one already.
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
    template: str | None = None
    choices_field: str | None = None
    shots: int = 0
    chat: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.fields, str):
            object.__setattr__(self, "fields", (self.fields,))
        self._check_task()
        if self.limit is not None and self.limit < 1:
            raise RanklawError(f"--limit {self.limit} leaves no documents. Use 1 or more.")
        if self.seed < 0:
            raise RanklawError(f"--seed {self.seed} is negative. Use 0 or more.")
        for option, kind in ("format", Format), ("document_per", DocumentPer), ("fetch", Fetch):
            value, choices = getattr(self, option), get_args(kind)
            if value is not None and value not in choices:
                raise RanklawError(f"{option} cannot be {value!r}. Use {' or '.join(choices)}.")

    def _check_task(self) -> None:
        if self.prompt_field is not None and self.template is not None:
            raise RanklawError("--template takes the place of --prompt-field. Drop one.")
        if ((self.prompt_field or self.template) is None) != (self.answer_field is None):
            raise RanklawError(
                "A task needs both --answer-field and either --prompt-field or --template."
            )
        if self.answer_field and self.fields:
            raise RanklawError("--field and --answer-field exclude each other. Drop one.")
        if (self.choices_field or self.shots) and not self.answer_field:
            raise RanklawError("--choices-field and --shots are for a task. Add --answer-field.")
        if not 0 <= self.shots <= _MOST_SHOTS:
            raise RanklawError(f"--shots cannot be {self.shots}. Use 0 to {_MOST_SHOTS}.")


def sample_order(corpus: Corpus, rows: int) -> NDArray[np.int64]:
    """The rows to score, shuffled as `datasets` does it. A larger limit extends a smaller one."""
    return np.random.default_rng(corpus.seed).permutation(rows)[: rows_to_read(corpus)]


def rows_to_read(corpus: Corpus) -> int | None:
    """With spare rows for the shots, so that they do not depend on the limit."""
    return corpus.limit and corpus.limit + 10 * corpus.shots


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
