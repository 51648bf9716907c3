"""Puts the public questions to one source, and keeps the command that gives each answer."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from ranklaw.analysis.views.source import Source
from ranklaw.errors import (
    LimitError,
    NotApplicableError,
    NothingSelectedError,
    collected_notes,
    note,
)
from ranklaw.questions.common.question import Keywords, Question, Rows
from ranklaw.results import Results, Traced
from ranklaw.tables.roles import RESULTS

if TYPE_CHECKING:
    from ranklaw.tables.table import Table


@dataclass(frozen=True)
class Answer:
    command: str
    keywords: Keywords
    rows: Rows
    notes: list[str]


class Answers(list[Answer]):
    @property
    def rows(self) -> Rows:
        return Results(row for answer in self for row in answer.rows)

    @property
    def pairs(self) -> list[tuple[Any, Any]]:
        """Each row with what it was computed from."""
        traced = [answer.rows for answer in self if isinstance(answer.rows, Traced)]
        return [pair for rows in traced for pair in rows.pairs]


class Asker:
    def __init__(self, source: Source, **options: Any) -> None:
        """`options` go to each question that has them, as do those that `source` was read with."""
        self.source = replace(source, is_asked_often=True)
        self.axis = options.get("axis", "params")
        self.reasons: list[str] = []  # Why questions went unanswered.
        self._options = options | {
            "columns": source.reading.columns or None,
            "encoding": source.reading.encoding,
            "axis_table": source.reading.axis_table,
            "min_context": source.reading.min_context or None,
        }

    def table(self) -> "Table":
        """Of a source that is one. The questions give its notes."""
        with collected_notes():
            return self.source.table([self.axis, *RESULTS])

    def ask(
        self,
        question: Question,
        notes: Literal["always", "with rows", "never"] = "with rows",
        **own: Any,
    ) -> Answers:
        """One answer, or none if the data does not allow the question.

        The question's `own` keywords override the shared options, and None leaves one out.
        """
        taken = [flag.keyword for flag in question.flags]
        if not self.source.is_store and "columns" not in taken:
            return Answers()
        keywords = {name: self._options[name] for name in self._options if name in taken} | own
        keywords = {name: value for name, value in keywords.items() if value is not None}
        keywords["where"] = self.source.reading.conditions
        place = "store" if "store" in taken else taken[0]
        rows, keeps_notes = Results[Any](), notes == "always"
        with collected_notes() as collected:
            try:
                result = question.function(**keywords, **{place: self.source})
                rows = getattr(result, own["only"]) if "only" in own else result
                keeps_notes |= bool(rows) and notes == "with rows"
            except NothingSelectedError as error:
                self.reasons.append(str(error))
                keeps_notes = False
            except NotApplicableError as error:
                self.reasons.append(str(error))
                keeps_notes |= isinstance(error, LimitError)
                note(str(error))
        kept = collected if keeps_notes else []
        for message in kept:
            note(message)
        command = question.command(keywords | {place: str(self.source)})
        return Answers([Answer(command, keywords, rows, kept)] if rows else [])
