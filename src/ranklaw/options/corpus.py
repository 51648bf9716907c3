"""What a user says about a corpus."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from os import PathLike
from typing import Any, Literal

from ranklaw.errors import RanklawError
from ranklaw.options.defaults import DEFAULT_CORPUS, DocumentPer, Fetch, Format, TokenDtype
from ranklaw.options.flags import check_choice, flags_of, option, unescaped

_MOST_SHOTS = 1000
TASK_PREFIX = "task:"
TASK_OPTIONS = ("name", "limit", "shots", "chat")  # lm-eval's definition settles the others.

AnswerAs = Literal["index", "number", "letter", "text", "label"]

CorpusSource = str | PathLike[str] | Iterable[str | Mapping[str, Any]]


@dataclass(frozen=True)
class Corpus:
    """Text to score, and how to read it. `ranklaw score --help` explains each keyword.

    `source` is a file, folder or glob, `-` for standard input, a Hub dataset, the name of one of
    the paper's corpora, an lm-eval task as `task:NAME`, an iterable of texts or records, or an
    array of token ids.
    """

    source: CorpusSource = DEFAULT_CORPUS
    _: KW_ONLY
    name: str | None = option(None, "What results call the corpus.", name="--corpus-name")
    fields: Sequence[str] = option(
        (), "A field with text. Repeatable.", type=list[str] | None, name="--field"
    )
    separator: str | None = option(None, "Joins fields, or prompt and answer.", parse=unescaped)
    group_field: str | None = option(None, "A field to break results down by.")
    limit: int | None = option(None, "Score a seeded sample of this many documents.", panel=None)
    seed: int = option(42, "Of the sample.")
    format: Format | None = option(None, "Overrides the files' suffixes.")
    encoding: str | None = option(None, "For files that are not in Unicode: cp1252, say.")
    document_per: DocumentPer = option("file", "What makes one document of a text file.")
    token_dtype: TokenDtype | None = option(None, "Of a file of ids that does not show it.")
    config: str | None = option(None, "A Hub dataset's configuration.")
    split: str | None = option(None, "A Hub dataset's split.")
    fetch: Fetch | None = option(None, "Download a large Hub dataset, or stream its first rows.")
    prompt_field: str | None = option(None, "A task's prompt.", panel="Task")
    template: str | None = option(
        None, r"The prompt from fields: 'Q: {q}\nA:'.", parse=unescaped, panel="Task"
    )
    answer_field: str | None = option(None, "A task's answer. Only it counts.", panel="Task")
    choices_field: str | None = option(
        None, "A list of choices, or several fields: sol1,sol2.", panel="Task"
    )
    choices: Sequence[str] = option(
        (), "Choices that every row has: no,yes.", type=str | None, panel="Task"
    )
    answer_as: AnswerAs | None = option(
        None,
        "How an answer names its choice. An index counts from 0, a number from 1.",
        panel="Task",
    )
    shots: int | None = option(
        None,
        "Solved examples before each prompt. Default: 0, or a --task's own.",
        panel="Task",
    )
    chat: bool = option(False, "Use each model's chat template.", panel="Task")

    def __post_init__(self) -> None:
        if isinstance(self.fields, str):
            object.__setattr__(self, "fields", (self.fields,))
        if isinstance(self.choices, str):
            object.__setattr__(self, "choices", tuple(map(str.strip, self.choices.split(","))))
        if not 0 <= (self.shots or 0) <= _MOST_SHOTS:
            raise RanklawError(f"--shots cannot be {self.shots}. Use 0 to {_MOST_SHOTS}.")
        if self.task is None:
            self._check_own_task()
        else:
            self._check_named_task()
        if self.limit is not None and self.limit < 1:
            raise RanklawError(f"--limit {self.limit} leaves no documents. Use 1 or more.")
        if self.seed < 0:
            raise RanklawError(f"--seed {self.seed} is negative. Use 0 or more.")
        kinds = {
            "format": Format,
            "document_per": DocumentPer,
            "fetch": Fetch,
            "answer_as": AnswerAs,
            "token_dtype": TokenDtype,
        }
        for name, kind in kinds.items():
            check_choice(name, getattr(self, name), kind)

    @property
    def task(self) -> str | None:
        """The lm-eval task that it names."""
        source = self.source if isinstance(self.source, str) else ""
        return source.removeprefix(TASK_PREFIX) if source.startswith(TASK_PREFIX) else None

    @property
    def has_choices(self) -> bool:
        return bool(self.choices_field or self.choices)

    def _check_named_task(self) -> None:
        for flag, usual in zip(flags_of(Corpus), fields(Corpus)[1:], strict=True):
            if flag.keyword not in TASK_OPTIONS and getattr(self, flag.keyword) != usual.default:
                raise RanklawError(
                    f"{flag.spelling} does not apply to {self.task}, whose definition in lm-eval "
                    "settles that. Drop it, or change it in a YAML file of your own."
                )

    def _check_own_task(self) -> None:
        if self.prompt_field is not None and self.template is not None:
            raise RanklawError("--template takes the place of --prompt-field. Drop one.")
        if ((self.prompt_field or self.template) is None) != (self.answer_field is None):
            raise RanklawError(
                "A task needs both --answer-field and either --prompt-field or --template."
            )
        if self.answer_field and self.fields:
            raise RanklawError("--field and --answer-field exclude each other. Drop one.")
        if (self.has_choices or self.shots) and not self.answer_field:
            raise RanklawError("--choices-field and --shots are for a task. Add --answer-field.")
        if self.choices and (self.choices_field or len(self.choices) < 2 or "" in self.choices):
            raise RanklawError("--choices takes two or more texts, in place of --choices-field.")
        if self.answer_as and not self.has_choices:
            raise RanklawError("--answer-as is for choices. Add --choices-field or --choices.")


def task_sources(tasks: str | Iterable[str]) -> list[str]:
    """From names with commas between them, or a list of such."""
    given = [tasks] if isinstance(tasks, str | PathLike) else tasks
    return [TASK_PREFIX + name.strip() for part in given for name in str(part).split(",")]


Corpora = CorpusSource | Corpus | Sequence[Corpus]
