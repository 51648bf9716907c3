"""Asks the public questions of one source, each in the ways that its exhibits declare."""

from dataclasses import dataclass, fields, replace
from itertools import chain
from os import PathLike
from typing import Any

from ranklaw.errors import (
    LimitError,
    NotApplicableError,
    NothingSelectedError,
    RanklawError,
    collected_notes,
    merged,
    note,
)
from ranklaw.opened import Opened
from ranklaw.options.series import AxisOptions, ReportOptions, RunOptions
from ranklaw.questions import QUESTIONS
from ranklaw.questions.question import Exhibit, Keywords, Question, Rows
from ranklaw.results import Results
from ranklaw.store.listing import is_store

EXHIBITS = {
    exhibit.table: (question, exhibit) for question in QUESTIONS for exhibit in question.exhibits
}


@dataclass(frozen=True)
class Answer:
    command: str
    rows: Rows


class Report:
    """Every exhibit's answers. A question that the data does not allow has none."""

    def __init__(self, source: Any, ks: list[int], options: ReportOptions) -> None:
        self._source, self._options = Opened(source), options
        self.name = str(source) if isinstance(source, str | PathLike) else "TABLE"
        self.is_store, self.ks = is_store(source), ks
        run = {part.name: getattr(options, part.name) for part in fields(RunOptions)}
        self.run = {name: value for name, value in run.items() if value is not None}
        self._answers: dict[str, list[Answer]] = {}
        self._reasons: list[str] = []
        with collected_notes() as notes:
            if not self.is_store:
                self.ks = self._ks_of_the_table()
            has_any = [table for table in EXHIBITS if self.answers(table)]
        if not has_any:
            raise RanklawError(f"There is nothing to report. {self._reasons[0]}")
        self.notes = merged(notes)

    def __getitem__(self, table: str) -> Rows:
        parts = [answer.rows for answer in self.answers(table)]
        return Results(chain(*parts), chain(*(part.basis for part in parts)))

    def answers(self, table: str) -> list[Answer]:
        if table not in self._answers:
            question, exhibit = EXHIBITS[table]
            asked = [self._ask(question, exhibit, keywords) for keywords in exhibit.calls(self)]
            self._answers[table] = [answer for answer in asked if answer.rows]
        return self._answers[table]

    def try_out(self, table: str, **keywords: Any) -> Rows:
        question, exhibit = EXHIBITS[table]
        return self._ask(question, replace(exhibit, notes="never"), keywords).rows

    def _ask(self, question: Question, exhibit: Exhibit, keywords: Keywords) -> Answer:
        taken = [flag.keyword for flag in question.flags]
        if not self._can_ask(question):
            return Answer("", Results())
        if "where" in taken:
            shared = {part.name: getattr(self._options, part.name) for part in fields(AxisOptions)}
            shared = {name: value for name, value in shared.items() if name in taken and value}
            where = [*map(str, self._options.conditions), *keywords.get("where", ())]
            keywords = shared | keywords | {"where": where}
        source = "store" if taken[0] in keywords else taken[0]
        rows, is_missed = Results[Any](), exhibit.notes == "always"
        with collected_notes() as notes:
            try:
                rows, *_ = question.ask(**keywords, **{source: self._source})
            except NotApplicableError as error:
                self._reasons.append(str(error))
                is_missed |= isinstance(error, LimitError)
                is_missed &= not isinstance(error, NothingSelectedError)
                note(str(error))
        if is_missed or (rows and exhibit.notes != "never"):
            for message in notes:
                note(message)
        return Answer(question.command(keywords | {source: self.name}), rows)

    def _can_ask(self, question: Question) -> bool:
        """A question about size that knows only parameters would ignore another axis."""
        taken = {flag.keyword for flag in question.flags}
        return "where" not in taken or "axis" in taken or self._options.axis == "params"

    def _ks_of_the_table(self) -> list[int]:
        """Its own, if it has none of those asked for."""
        listed = sorted({row.k for row in self.try_out("laws")} - {None})
        return [k for k in self.ks if k in listed] or listed or self.ks
