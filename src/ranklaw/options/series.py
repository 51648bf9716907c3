"""How results are read from a table or a store, for a question about size."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ranklaw.conditions import Condition
from ranklaw.options.defaults import Repeats
from ranklaw.options.flags import counts, option, pairs


@dataclass(kw_only=True)
class TableOptions:
    columns: Mapping[str, str] | None = option(
        None,
        "ROLE=HEADER: which of a table's columns plays a role, such as params. A pattern's * names "
        "the corpus, and a number is a constant: 'cross_entropy=eval/*/loss', chance=0.25. "
        "Repeatable.",
        type=list[str] | None,
        name="--column",
        parse=pairs,
    )
    where: str | Sequence[str] = option(
        (),
        "Keep the runs that meet this, as in 'State==finished'. Repeatable.",
        type=list[str] | None,
    )
    encoding: str | None = option(None, "Of a table that is not in Unicode.")

    @property
    def conditions(self) -> list[Condition]:
        texts = [self.where] if isinstance(self.where, str) else self.where
        return [Condition.parse(text) for text in texts]


@dataclass(kw_only=True)
class AxisOptions(TableOptions):
    axis: str = option(
        "params", "params (without embeddings), total_params, training_tokens, or a column."
    )
    axis_table: Any = option(None, "A table that gives the axis for each model.", type=Path | None)
    repeats: Repeats | None = option(None, "Of several runs with one size and token count.")
    checkpoints: bool = option(False, "Use every evaluated step of a history, not only its last.")


@dataclass(kw_only=True)
class RunOptions:
    """The run to forecast."""

    size: str | float | None = option(None, "On the axis, such as 7B.", type=str | None)
    training_tokens: str | float | None = option(None, "Of the run, such as 138B.", type=str | None)
    compute: str | float | None = option(
        None, "A budget in FLOPs to split, such as 1e22.", type=str | None
    )


@dataclass(kw_only=True)
class ReportOptions(AxisOptions, RunOptions):
    """By default, the report forecasts ten times the largest run."""


@dataclass(kw_only=True)
class SeriesOptions(AxisOptions):
    n: int | Iterable[int] | None = option(
        None, "The success of this many tokens in a row.", type=str | None, name="-n", parse=counts
    )
    answers: bool = option(False, "The success of a task's whole answers.")
    metric: str | None = option(
        None, "Only rbp, cross_entropy, bits_per_byte, accuracy, accuracy_norm, or a task's own."
    )
    joint: bool = option(False, "Over size and training tokens together.")
