"""What a user says about a corpus."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import Any

from ranklaw.errors import RanklawError
from ranklaw.options.defaults import DEFAULT_CORPUS, DocumentPer, Fetch, Format
from ranklaw.options.flags import check_choice, option, unescaped

_MOST_SHOTS = 1000

Source = str | PathLike[str] | Iterable[str | Mapping[str, Any]]


@dataclass(frozen=True)
class Corpus:
    """Text to score, and how to read it. `ranklaw score --help` explains each keyword.

    `source` is a file, folder or glob, `-` for standard input, a Hub dataset, the name of one of
    the paper's corpora, or an iterable of texts or records.
    """

    source: Source = DEFAULT_CORPUS
    _: KW_ONLY
    name: str | None = option(None, "What results call the corpus.", name="--corpus-name")
    fields: Sequence[str] = option(
        (), "A field with text. Repeatable.", type=list[str] | None, name="--field"
    )
    separator: str | None = option(None, "Joins fields, or prompt and answer.", parse=unescaped)
    group_field: str | None = option(None, "A field to break results down by.")
    limit: int | None = option(None, "Score a seeded sample of this many documents.")
    seed: int = option(42, "Of the sample.")
    format: Format | None = option(None, "Overrides the files' suffixes.")
    encoding: str | None = option(None, "For files that are not in Unicode: cp1252, say.")
    document_per: DocumentPer = option("file", "What makes one document of a text file.")
    config: str | None = option(None, "A Hub dataset's configuration.")
    split: str | None = option(None, "A Hub dataset's split.")
    fetch: Fetch | None = option(None, "Download a large Hub dataset, or stream its first rows.")
    prompt_field: str | None = option(None, "A task's prompt.", panel="Task")
    template: str | None = option(
        None, r"The prompt from fields: 'Q: {q}\nA:'.", parse=unescaped, panel="Task"
    )
    answer_field: str | None = option(None, "A task's answer. Only it counts.", panel="Task")
    choices_field: str | None = option(None, "A list of choices.", panel="Task")
    shots: int = option(0, "Solved examples before each prompt.", panel="Task")
    chat: bool = option(False, "Use each model's chat template.", panel="Task")

    def __post_init__(self) -> None:
        if isinstance(self.fields, str):
            object.__setattr__(self, "fields", (self.fields,))
        self._check_task()
        if self.limit is not None and self.limit < 1:
            raise RanklawError(f"--limit {self.limit} leaves no documents. Use 1 or more.")
        if self.seed < 0:
            raise RanklawError(f"--seed {self.seed} is negative. Use 0 or more.")
        for name, kind in ("format", Format), ("document_per", DocumentPer), ("fetch", Fetch):
            check_choice(name, getattr(self, name), kind)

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


Corpora = Source | Corpus | Sequence[Corpus]
