"""What a question's declaration holds."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

import ranklaw
from ranklaw.options.defaults import DEFAULT_STORE, PYTHIA_VOCABULARY
from ranklaw.options.flags import Flag, counts
from ranklaw.questions.columns import Column
from ranklaw.results import Results

Rows = Results[Any]
Keywords = dict[str, Any]

MEASURE, PLAN, SERVE = "Measure", "Plan a training run", "Choose what to serve"
TASK, LAW = "Study a task", "Test the paper's law"

A_STORE = Flag("store", Path, "A store's folder.", Path(DEFAULT_STORE), is_argument=True)
A_SOURCE = replace(A_STORE, keyword="source", help="A store's folder, or a table of results.")
KS = Flag("k", str, "Values of k.", "1,10,100", name="-k", parse=counts)
ANY_KS = replace(KS, type=str | None, default=None, help="Default: 1,10,100, or all in a table.")
BY_GROUP = Flag("by", Literal["group"] | None, "Break the results down.")
VOCABULARY = Flag(
    "vocab_size", int, "The highest rank, where no store tells it.", PYTHIA_VOCABULARY
)


@dataclass(frozen=True)
class Layout:
    """How one kind of row is shown."""

    row: str  # The name of its class.
    title: str
    columns: list[Column]
    sentence: Callable[[Any, Rows], str] | None = None  # From the first row, and all of them.


class Inquiry(Protocol):
    """The report under way, as a question's exhibits see it."""

    is_store: bool
    ks: list[int]
    run: Keywords  # The size, training tokens or compute that the user wants a forecast for.

    def __getitem__(self, table: str) -> Rows: ...

    def try_out(self, table: str, **keywords: Any) -> Rows:
        """The rows that the exhibit's question gives for these keywords. They are not shown."""


@dataclass(frozen=True)
class Exhibit:
    """A table of the report, and its figures."""

    table: str  # Also the name of its CSV file.
    topic: str
    calls: Callable[[Inquiry], Iterable[Keywords]]  # The keywords for each time it is asked.
    drawing: str = ""  # MODULE:FUNCTION in ranklaw.drawing, which is slow to import.
    figures: dict[str, str] = field(default_factory=dict)  # The caption of each.
    lead: int | None = None  # Its place among the findings, with its first figure.
    notes: Literal["always", "with rows", "never"] = "with rows"


@dataclass(frozen=True)
class Question:
    name: str  # Of the command, and of the public function.
    job: str
    summary: str
    example: str
    flags: list[Flag]
    layouts: list[Layout] = field(default_factory=list)
    exhibits: list[Exhibit] = field(default_factory=list)
    # Where the command does more than call the function. --json gives the first of its results.
    answer: Callable[..., list[Rows]] | None = None
    shown: Callable[[list[Rows]], list[Rows]] = list  # Which of the results a terminal gets.
    is_slow: bool = False  # Its notes then come at once, and not after the answer.

    def ask(self, **keywords: Any) -> list[Rows]:
        if self.answer:
            return self.answer(**keywords)
        return [getattr(ranklaw, self.name)(**keywords)]

    def command(self, keywords: Keywords) -> str:
        """What to type for the same answer."""
        words = (word for flag in self.flags for word in flag.words(keywords.get(flag.keyword)))
        return shlex.join(["ranklaw", self.name, *words])


def of_a_store(**keywords: Any) -> Callable[[Inquiry], list[Keywords]]:
    """`calls` for one call, if the source is a store. `k=...` stands for the report's k."""

    def calls(report: Inquiry) -> list[Keywords]:
        given = {name: report.ks if value is ... else value for name, value in keywords.items()}
        return [given] if report.is_store else []

    return calls


def over_size(report: Inquiry, **keywords: Any) -> Iterator[Keywords]:
    """Calls for a law over size alone, which would pool runs that were trained unequally long.

    So a family with a joint law counts by its longest runs, if every size has one.
    """
    grids = {series.family: series for series in report["joint_laws"].basis}
    yield keywords | {"where": [f"family!={family}" for family in grids]}
    for family, series in grids.items():
        most = max(point.training_tokens for point in series.points)
        finished = {point.size for point in series.points if point.training_tokens == most}
        if len(finished) == series.distinct_sizes:
            yield keywords | {"where": [f"family=={family}", f"training_tokens=={most:.17g}"]}


def over_answers(report: Inquiry, **keywords: Any) -> Iterator[Keywords]:
    """The same for whole answers. With choices, accuracy says more."""
    if report["answers"] and not report["choices"]:
        yield from over_size(report, k=report.ks, answers=True, **keywords)
