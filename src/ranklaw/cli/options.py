"""Arguments and groups of options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ranklaw.cli.app import numbers
from ranklaw.errors import RanklawError
from ranklaw.options import DEFAULT_STORE, Measure

STORE = Path(DEFAULT_STORE)
Store = Annotated[Path, Argument(help="A store's folder.")]
Source = Annotated[Path, Argument(help="A store's folder, or a table of results.")]
Ks = Annotated[str, Option("-k", help="Values of k.")]


def table_options(
    column: Annotated[
        list[str] | None,
        Option(metavar="NAME=HEADER", help="Which of a table's columns plays NAME. Repeatable."),
    ] = None,
    encoding: Annotated[str | None, Option(help="Of a table that is not in Unicode.")] = None,
) -> dict[str, Any]:
    for pair in (pair for pair in column or () if "=" not in pair):
        raise RanklawError(f"--column {pair} has no =. Write it as params=HEADER.")
    return {"columns": dict(pair.split("=", 1) for pair in column or ()), "encoding": encoding}


def axis_options(
    axis: Annotated[
        str, Option(help="params (without embeddings), total_params, training_tokens, or a column.")
    ] = "params",
    axis_table: Annotated[Path | None, Option(help="For a store: that column, by model.")] = None,
) -> dict[str, Any]:
    return {"axis": axis, "axis_table": axis_table}


def series_options(
    k: Annotated[
        str | None, Option("-k", help="Values of k. Default: 1,10,100, or all in a table.")
    ] = None,
    n: Annotated[str | None, Option("-n", help="Success of this many tokens in a row.")] = None,
    answers: Annotated[bool, Option("--answers", help="Success of a task's answers.")] = False,
    metric: Annotated[Measure | None, Option(help="Only this one.")] = None,
    joint: Annotated[bool, Option("--joint", help="Over size and training tokens.")] = False,
) -> dict[str, Any]:
    counts = {"k": numbers(k, "-k"), "n": numbers(n, "-n")}
    return counts | {"answers": answers, "metric": metric, "joint": joint}
