"""The commands that ask about size, of a store or a table."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import ranklaw
from ranklaw.cli.app import LAW, MEASURE, PLAN, TASK, Output, command, numbers, say
from ranklaw.cli.options import (
    STORE,
    Ks,
    Source,
    Store,
    axis_options,
    series_options,
    table_options,
)
from ranklaw.options import PYTHIA_VOCABULARY, Method
from ranklaw.quantities import parse_number

MethodOption = Annotated[Method, Option(help="line is the paper's plain fit.")]
Vocabulary = Annotated[int, Option(help="The highest rank, where no store tells it.")]
_SERIES = series_options, axis_options, table_options


@command(LAW, "runs.csv --joint", *_SERIES)
def fit(
    source: Source = STORE,
    floor: Annotated[bool, Option("--floor", help="Add a loss that no size removes.")] = False,
    **options: Any,
) -> Output:
    """The law over size, or over size and training tokens."""
    return [ranklaw.fit(source, floor=floor, **options)]


@command(PLAN, "runs.csv --size 7B --training-tokens 138B", *_SERIES)
def forecast(
    source: Source = STORE,
    size: Annotated[str | None, Option(help="On the axis, such as 7B.")] = None,
    training_tokens: Annotated[str | None, Option(help="Of the run, such as 138B.")] = None,
    compute: Annotated[str | None, Option(help="A budget in FLOPs to split, such as 1e22.")] = None,
    target: Annotated[str | None, Option(help="A rate or a loss to reach.")] = None,
    versus: Annotated[str | None, Option(help="The family to compare the others with.")] = None,
    method: MethodOption = "calibrated",
    **options: Any,
) -> Output:
    """Predict a run, split a budget, or find what a target takes."""
    options |= {"size": size, "training_tokens": training_tokens, "compute": compute}
    goal = None if target is None else parse_number(target)
    return [ranklaw.forecast(source, target=goal, versus=versus, method=method, **options)]


@command(PLAN, "runs.csv --joint", *_SERIES)
def backtest(source: Source = STORE, method: MethodOption = "calibrated", **options: Any) -> Output:
    """Predict each ladder's largest model from its smaller ones."""
    return [ranklaw.backtest(source, method=method, **options)]


@command(LAW, "ranklaw-out", table_options)
def sweep(source: Source = STORE, **options: Any) -> Output:
    """The law at every k, and the k at which it stops holding."""
    return [ranklaw.sweep(source, **options)]


@command(LAW, "ranklaw-out", table_options)
def tradeoff(source: Source = STORE, **options: Any) -> Output:
    """The law over k for each model, and what k is worth in size."""
    return [ranklaw.tradeoff(source, **options)]


@command(LAW, "ranklaw-out", table_options)
def surface(
    source: Source = STORE, vocab_size: Vocabulary = PYTHIA_VOCABULARY, **options: Any
) -> Output:
    """Every exponent from one distribution that moves with size."""
    return [ranklaw.surface(source, vocab_size=vocab_size, **options)]


@command(LAW, "shapes.csv", table_options)
def simulate(
    table: Annotated[Path, Argument(help="With the columns params, mu and sigma.")],
    vocab_size: Vocabulary = PYTHIA_VOCABULARY,
    **options: Any,
) -> Output:
    """Both scaling laws, from given lognormal rank distributions."""
    return [ranklaw.simulate(table, vocab_size=vocab_size, **options)]


@command(TASK, "-n 4,16")
def emergence(
    store: Store = STORE,
    k: Ks = "1",
    n: Annotated[str, Option("-n", help="Numbers of tokens in a row.")] = "1,2,4,8,16,32",
    target: Annotated[
        str | None, Option(help="Fit over size instead, and find the size with this success.")
    ] = None,
) -> Output:
    """The chance of N true tokens in a row."""
    ks, ns = numbers(k, "-k"), numbers(n, "-n")
    if target is None:
        return [ranklaw.emergence(store, ks, ns)]
    return [ranklaw.emergence_laws(store, ks, ns, target=parse_number(target))]


@command(MEASURE, "runs.csv --out plan", axis_options, table_options)
def report(
    store: Source = STORE,
    k: Ks = "1,10,100",
    out: Annotated[Path | None, Option(help="Default: the store, or TABLE-report.")] = None,
    **options: Any,
) -> Output:
    """Write one HTML page, with its figures and tables as files."""
    say(f"Report: {ranklaw.report(store, numbers(k, '-k'), out=out, **options)}")
    return []
