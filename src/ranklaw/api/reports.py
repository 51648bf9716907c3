"""The report and its figures, and `run`, which ends in one."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ranklaw.analysis.views.source import Source
from ranklaw.conditions import Where
from ranklaw.errors import NotApplicableError, RanklawError, ScoringError, note
from ranklaw.files.report_files import FINDINGS, PAGE
from ranklaw.models.names import Models
from ranklaw.options.corpus import Corpora
from ranklaw.options.defaults import (
    DEFAULT_CORPUS,
    DEFAULT_KS,
    DEFAULT_MODELS,
    DEFAULT_STORE,
    Dtype,
    Repeats,
)
from ranklaw.options.flags import Flag
from ranklaw.options.reading import Columns, Counts, Store, StoreOrTable
from ranklaw.options.scoring import ScoringOptions
from ranklaw.printable import printable
from ranklaw.questions.answers import answers
from ranklaw.questions.choices import choices, with_an_accuracy
from ranklaw.questions.common.question import Keywords, Output, Question, Rows
from ranklaw.questions.fit.over_size import Law
from ranklaw.questions.metrics import metrics
from ranklaw.questions.score import MODELS, SCORING_FLAGS, score
from ranklaw.questions.task_metrics import further_metrics
from ranklaw.reporting.asking import Asker
from ranklaw.reporting.contents import compile_report
from ranklaw.reporting.page import draw, write
from ranklaw.results import Results, whole_numbers
from ranklaw.traits import ALL_LENGTHS

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def run(
    models: Models = DEFAULT_MODELS,
    corpus: Corpora = DEFAULT_CORPUS,
    out: Store = DEFAULT_STORE,
    k: Counts = DEFAULT_KS,
    *,
    task: str | Sequence[str] = (),
    precision: str | float | None = None,
    context: int | None = None,
    stride: int | None = None,
    truncate: bool = False,
    dtype: Dtype = "float32",
    plain: bool = False,
    device: str = "auto",
    family: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    trust_remote_code: bool = False,
    refresh: bool = False,
    engine: str | None = None,
    server: str | None = None,
    served_name: str | None = None,
    keep_top: int = 0,
    progress: bool = True,
) -> Results[Law]:
    """`score`, then fit everything in `out` and write `report.html` there."""
    options = ScoringOptions.among(locals())
    ks = whole_numbers(k, "k")
    try:
        score(models, corpus, out, **vars(options))
    except ScoringError as error:
        if len(error.failures) < error.models:
            note(f"The report on the other models is {report(out, ks)}")
        raise
    compiled = compile_report(Asker(Source.open_store(out)), ks, {})
    write(compiled, Path(out))
    return compiled.laws


def report(
    source: StoreOrTable = DEFAULT_STORE,
    k: Counts = DEFAULT_KS,
    *,
    out: Store | None = None,
    size: str | float | None = None,
    training_tokens: str | float | None = None,
    compute: str | float | None = None,
    axis: str = "params",
    axis_table: StoreOrTable | None = None,
    repeats: Repeats | None = None,
    checkpoints: bool = False,
    min_context: int = 0,
    where: Where = (),
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Path:
    """Write `report.html`, `report.md`, `figures/` and `tables/`, and return the page.

    By default they go into the store, or beside the table, and the forecast is for ten times the
    largest run.
    """
    opened = Source.open(source, where, columns, encoding, axis_table, min_context)
    asker = Asker(opened, axis=axis, repeats=repeats, checkpoints=checkpoints)
    planned = {"size": size, "training_tokens": training_tokens, "compute": compute}
    path = Path(source) if isinstance(source, str | PathLike) else None
    if out is None:
        if path is None:
            raise RanklawError("A table in memory has no folder. Say where to write, with out=.")
        out = path if opened.is_store else path.parent / f"{path.absolute().stem}-report"
    return write(compile_report(asker, whole_numbers(k, "k"), planned), Path(out), path)


def figures(
    source: StoreOrTable = DEFAULT_STORE,
    k: Counts = DEFAULT_KS,
    *,
    size: str | float | None = None,
    training_tokens: str | float | None = None,
    compute: str | float | None = None,
    axis: str = "params",
    axis_table: StoreOrTable | None = None,
    repeats: Repeats | None = None,
    checkpoints: bool = False,
    min_context: int = 0,
    where: Where = (),
    columns: Columns | None = None,
    encoding: str | None = None,
) -> "dict[str, Figure]":
    """The report's figures by name, for a notebook or a paper."""
    opened = Source.open(source, where, columns, encoding, axis_table, min_context)
    asker = Asker(opened, axis=axis, repeats=repeats, checkpoints=checkpoints)
    planned = {"size": size, "training_tokens": training_tokens, "compute": compute}
    compiled = compile_report(asker, whole_numbers(k, "k"), planned)
    return {drawn.name: drawn.figure for drawn in draw(compiled)}


def _after_run(laws: Rows, given: Keywords) -> Output:
    """A task's accuracy comes first. The law of multiple choice is for the report to show."""
    store = given["out"]
    _tell_of(Path(store, PAGE))
    accuracies = Results[Any]()
    with suppress(NotApplicableError):
        accuracies = choices(store)
    tables = [with_an_accuracy(accuracies), further_metrics(store, beside=accuracies)]
    with_choices = {row.corpus for row in accuracies}
    with suppress(NotApplicableError):
        rates = answers(store, 1).where(answer_length=ALL_LENGTHS)
        graded = {row.corpus for table in tables for row in table}
        tables.insert(1, Results(row for row in rates if row.corpus not in graded))
    for rows in laws, metrics(store, min(given["k"])):
        tables.append(Results(row for row in rows if row.corpus not in with_choices))
    return Output(laws, tables)


def _after_report(page: Path, given: Keywords) -> Output:
    _tell_of(page)
    return Output(Results(), [], markdown=page.with_name(FINDINGS).read_text("utf-8"))


def _tell_of(page: Path) -> None:
    print(f"Report: {printable(str(page))}", file=sys.stderr)


RUN = Question(
    run,
    "pythia:160m --corpus notes.jsonl",
    [*SCORING_FLAGS, replace(MODELS, help=f"{MODELS.help} Default: {DEFAULT_MODELS}.")],
    output=_after_run,
    scores=True,
)
REPORT = Question(
    report,
    "runs.csv --size 7B --training-tokens 138B --out plan",
    [Flag("out", Path | None, "Default: the store, or TABLE-report.")],
    output=_after_report,
)
