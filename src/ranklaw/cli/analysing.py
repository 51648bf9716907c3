"""The commands that read a store or a table."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import ranklaw
from ranklaw.analysis.results import Results
from ranklaw.cli.app import command, numbers, say
from ranklaw.errors import RanklawError
from ranklaw.options import DEFAULT_STORE, PYTHIA_VOCABULARY, By, Measure, Method
from ranklaw.quantities import parse_number

Output = list[Results[Any]]

STORE = Path(DEFAULT_STORE)
Store = Annotated[Path, Argument(help="A store's folder.")]
Source = Annotated[Path, Argument(help="A store's folder, or a table of results.")]
Ks = Annotated[str, Option("-k", help="Values of k.")]
Target = Annotated[str, Argument(help="A store, a measurement's folder, or MODEL[:DTYPE].")]
InStore = Annotated[Path, Option(help="Where to look for a model's name.")]
OnCorpus = Annotated[str | None, Option(help="Which of the store's corpora.")]
MethodOption = Annotated[Method, Option(help="line is the paper's plain fit.")]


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


def series_options(
    k: Annotated[
        str | None, Option("-k", help="Values of k. Default: 1,10,100, or all in a table.")
    ] = None,
    n: Annotated[str | None, Option("-n", help="Success of this many tokens in a row.")] = None,
    answers: Annotated[bool, Option("--answers", help="Success of a task's answers.")] = False,
    axis: Annotated[str, Option(help="params, total_params, or a column of yours.")] = "params",
    axis_table: Annotated[Path | None, Option(help="For a store: that column, by model.")] = None,
    joint: Annotated[bool, Option("--joint", help="Over size and training tokens.")] = False,
    metric: Annotated[Measure | None, Option(help="Only this one.")] = None,
) -> dict[str, Any]:
    return {
        "k": numbers(k, "-k"),
        "n": numbers(n, "-n"),
        "answers": answers,
        "axis": axis,
        "axis_table": axis_table,
        "joint": joint,
        "metric": metric,
    }


@command()
def metrics(
    store: Store = STORE,
    k: Ks = "1,10,100",
    by: Annotated[By | None, Option(help="Break the results down.")] = None,
) -> Output:
    """RBP, cross-entropy, perplexity and bits per byte."""
    return [ranklaw.metrics(store, numbers(k, "-k"), by=by)]


@command(series_options, table_options)
def fit(
    source: Source = STORE,
    floor: Annotated[bool, Option("--floor", help="Add a loss that no size removes.")] = False,
    **options: Any,
) -> Output:
    """The law over size: C, α and R²."""
    return [ranklaw.fit(source, floor=floor, **options)]


@command(series_options, table_options)
def forecast(
    source: Source = STORE,
    size: Annotated[str | None, Option(help="Non-embedding parameters, such as 12B.")] = None,
    target: Annotated[str | None, Option(help="A rate or a loss to reach.")] = None,
    training_tokens: Annotated[str | None, Option(help="Of the run, such as 138B.")] = None,
    compute: Annotated[str | None, Option(help="A budget in FLOPs, such as 1e22.")] = None,
    versus: Annotated[str | None, Option(help="The family to compare the others with.")] = None,
    method: MethodOption = "calibrated",
    **options: Any,
) -> Output:
    """Predict at a size, or find the size or k that a target needs."""
    rate = None if target is None else parse_number(target)
    options |= {"training_tokens": training_tokens, "compute": compute, "versus": versus}
    return [ranklaw.forecast(source, size=size, target=rate, method=method, **options)]


@command(series_options, table_options)
def backtest(source: Source = STORE, method: MethodOption = "calibrated", **options: Any) -> Output:
    """Predict each ladder's largest model from its smaller ones."""
    return [ranklaw.backtest(source, method=method, **options)]


@command(table_options)
def sweep(source: Source = STORE, **options: Any) -> Output:
    """The law at every k, and the k at which it stops holding."""
    return [ranklaw.sweep(source, **options)]


@command(table_options)
def tradeoff(source: Source = STORE, **options: Any) -> Output:
    """The law over k for each model, and what k is worth in size."""
    return [ranklaw.tradeoff(source, **options)]


@command()
def emergence(
    store: Store = STORE,
    k: Ks = "1",
    n: Annotated[str, Option("-n", help="Numbers of tokens in a row.")] = "1,2,4,8,16,32",
    target: Annotated[
        str | None, Option(help="Fit over size instead, and find the size with this success.")
    ] = None,
) -> Output:
    """N tokens in a row: measured, and as independent or correlated hits predict."""
    ks, ns = numbers(k, "-k"), numbers(n, "-n")
    if target is None:
        return [ranklaw.emergence(store, ks, ns)]
    return [ranklaw.emergence_laws(store, ks, ns, target=parse_number(target))]


@command()
def answers(store: Store = STORE, k: Ks = "1,10,100") -> Output:
    """How often a task's whole answer is in the top k."""
    return [ranklaw.answers(store, numbers(k, "-k"))]


@command()
def lognormal(store: Store = STORE) -> Output:
    """Fit the distribution of ranks."""
    return [ranklaw.lognormal(store)]


@command(table_options)
def simulate(
    table: Annotated[Path, Argument(help="With the columns params, mu and sigma.")],
    vocab_size: Annotated[int, Option(help="The highest rank.")] = PYTHIA_VOCABULARY,
    **options: Any,
) -> Output:
    """Both scaling laws, from given lognormal rank distributions."""
    return [ranklaw.simulate(table, vocab_size=vocab_size, **options)]


@command()
def compare(
    a: Target,
    b: Target,
    k: Ks = "1,10,100",
    store: InStore = STORE,
    corpus: OnCorpus = None,
    top: Annotated[int, Option(help="How many changed tokens and documents.")] = 10,
    only: Annotated[
        Literal["differences", "tokens", "documents"] | None,
        Option(help="One of the three tables. --json gives the first unless told."),
    ] = None,
) -> Output:
    """Paired differences between two models, and what changed most."""
    tables = vars(ranklaw.compare(a, b, numbers(k, "-k"), store=store, corpus=corpus, top=top))
    return [tables[only]] if only else list(tables.values())


@command()
def inspect(
    target: Target = DEFAULT_STORE,
    text: Annotated[str | None, Option(help="Run the model TARGET on this text now.")] = None,
    store: InStore = STORE,
    corpus: OnCorpus = None,
    document: Annotated[str | None, Option(help="Its id. Default: the sample's first.")] = None,
) -> Output:
    """One document, with each token coloured by its rank."""
    return [ranklaw.inspect(target, text=text, store=store, corpus=corpus, document=document)]


@command()
def report(
    store: Store = STORE,
    k: Ks = "1,10,100",
    out: Annotated[Path | None, Option(help="A folder other than the store's.")] = None,
) -> Output:
    """Write every analysis into one HTML page, with figures and tables as files."""
    say(f"Report: {ranklaw.report(store, numbers(k, '-k'), out=out)}")
    return []


@command()
def measurements(store: Store = STORE) -> Output:
    """What a store holds."""
    return [ranklaw.measurements(store)]
