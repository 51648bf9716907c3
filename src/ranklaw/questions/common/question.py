"""A question: a function, and what makes a command of it."""

import inspect
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ranklaw.options.flags import Flag
from ranklaw.questions.common.columns import Column
from ranklaw.questions.common.flags import COMMON_FLAGS
from ranklaw.results import Results

Rows = Results[Any]
Keywords = dict[str, Any]

PER_LADDER = ("corpus", "family")
_PYTHON_ONLY = ("progress",)


def at_first_k(rows: Rows) -> Rows:
    ks = [getattr(row, "k", None) for row in rows]
    first = next(filter(None, ks), None)
    return Results(row for row, k in zip(rows, ks, strict=True) if k in (None, first))


@dataclass(frozen=True)
class Display:
    """How one kind of row is shown."""

    row: type
    title: str
    columns: list[Column]
    sentence: Callable[[Any, Rows], str] | None = None  # From the first row, and all of them.
    # The sentence where rows differ in their part, or in the keys of `per`.
    overall: Callable[[Mapping[str, Rows]], str] | None = None
    per: tuple[str, ...] = ("corpus",)
    essential: Callable[[Rows], Rows] = at_first_k  # What a long table keeps.


@dataclass(frozen=True)
class Output:
    rows: Rows  # What --json prints, and --require checks.
    tables: list[Rows]  # What a terminal gets.
    # The rows that --require checks for a key, where those are not all.
    gated: Callable[[str], Rows] | None = None
    markdown: str | None = None  # Where that is not the tables'.


@dataclass(frozen=True)
class Question:
    function: Callable[..., Any]  # The command has its name, its keywords and their defaults.
    example: str
    own_flags: list[Flag] = field(default_factory=list)  # For keywords that are not common.
    displays: list[Display] = field(default_factory=list)
    # From the function's result and its arguments, where the command prints more than that.
    output: Callable[[Any, Keywords], Output] = lambda rows, _: Output(rows, [rows])
    scores: bool = False  # It has a Corpus's flags too, and gives its notes as they come.

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def flags(self) -> list[Flag]:
        known = {flag.keyword: flag for flag in [*COMMON_FLAGS, *self.own_flags]}
        return [
            known[keyword].with_default(parameter.default)
            for keyword, parameter in inspect.signature(self.function).parameters.items()
            if keyword not in _PYTHON_ONLY
        ]

    def answer(self, keywords: Keywords) -> Output:
        arguments = inspect.signature(self.function).bind(**keywords)
        arguments.apply_defaults()
        return self.output(self.function(**keywords), arguments.arguments)

    def command(self, keywords: Keywords) -> str:
        """What to type for the same answer."""
        words = (word for flag in self.flags for word in flag.words(keywords.get(flag.keyword)))
        return shlex.join(["ranklaw", self.name, *words])
