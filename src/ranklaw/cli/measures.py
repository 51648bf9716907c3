"""The commands that ask a store about one model, or a pair."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import ranklaw
from ranklaw.cli.app import LAW, MEASURE, SERVE, TASK, Output, command, numbers
from ranklaw.cli.options import STORE, Ks, Store
from ranklaw.options import DEFAULT_STORE, By, Form
from ranklaw.quantities import parse_number

Target = Annotated[str, Argument(help="A store, a measurement's folder, or MODEL[:DTYPE].")]
InStore = Annotated[Path, Option(help="Where to look for a model's name.")]
OnCorpus = Annotated[str | None, Option(help="Which of the store's corpora.")]


@command(MEASURE, "-k 1,10 --by position")
def metrics(
    store: Store = STORE,
    k: Ks = "1,10,100",
    by: Annotated[By | None, Option(help="Break the results down.")] = None,
) -> Output:
    """RBP, cross-entropy, perplexity and bits per byte."""
    return [ranklaw.metrics(store, numbers(k, "-k"), by=by)]


@command(MEASURE, "pythia-70m --text 'To be, or not to be'")
def inspect(
    target: Target = DEFAULT_STORE,
    text: Annotated[str | None, Option(help="Run the model TARGET on this text now.")] = None,
    store: InStore = STORE,
    corpus: OnCorpus = None,
    document: Annotated[str | None, Option(help="Its id. Default: the sample's first.")] = None,
) -> Output:
    """One document, with each token coloured by its rank."""
    return [ranklaw.inspect(target, text=text, store=store, corpus=corpus, document=document)]


@command(MEASURE, "ranklaw-out")
def measurements(store: Store = STORE) -> Output:
    """What a store holds."""
    return [ranklaw.measurements(store)]


@command(LAW, "--form shifted")
def lognormal(
    store: Store = STORE,
    form: Annotated[Form, Option(help="The paper's density, or the shifted one.")] = "paper",
) -> Output:
    """Fit the distribution of ranks."""
    return [ranklaw.lognormal(store, form=form)]


@command(SERVE, "--top-k 40 --top-p 0.9,0.95 --min-p 0.05")
def sampling(
    store: Store = STORE,
    top_k: Annotated[str | None, Option(help="Such as 20,40.")] = None,
    top_p: Annotated[str | None, Option(help="Such as 0.9,0.95.")] = None,
    min_p: Annotated[str | None, Option(help="Such as 0.05.")] = None,
    target: Annotated[str | None, Option(help="Find the tightest that keep this share.")] = None,
    temperature: Annotated[float, Option(help="Top-p is known only at 1.")] = 1.0,
) -> Output:
    """How often the true token survives top-k, top-p and min-p."""
    rows = ranklaw.sampling(
        store,
        top_k=numbers(top_k, "--top-k"),
        top_p=numbers(top_p, "--top-p", float),
        min_p=numbers(min_p, "--min-p", float),
        target=None if target is None else parse_number(target),
        temperature=temperature,
    )
    return [rows]


@command(SERVE, "--cost 0.1")
def drafts(
    store: Store = STORE,
    cost: Annotated[float | None, Option(help="A draft step's time, over the base's.")] = None,
) -> Output:
    """The best draft model and length, after `divergence`."""
    return [ranklaw.drafts(store, cost=cost)]


@command(SERVE, "pythia-70m pythia-70m:bfloat16")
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
    """Which of two models is better, and what changed most."""
    tables = vars(ranklaw.compare(a, b, numbers(k, "-k"), store=store, corpus=corpus, top=top))
    return [tables[only]] if only else list(tables.values())


@command(TASK, "quiz -k 1,10")
def answers(store: Store = STORE, k: Ks = "1,10,100") -> Output:
    """How often a task's whole answer is in the top k."""
    return [ranklaw.answers(store, numbers(k, "-k"))]


@command(TASK, "piqa")
def choices(store: Store = STORE) -> Output:
    """Multiple-choice accuracy, as lm-eval counts it."""
    return [ranklaw.choices(store)]
