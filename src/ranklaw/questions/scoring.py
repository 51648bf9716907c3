"""Running models, and the report."""

import sys
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import ranklaw
from ranklaw.errors import NotApplicableError
from ranklaw.options.corpus import TASK_OPTIONS, Corpus, task_sources
from ranklaw.options.defaults import DEFAULT_CORPUS, DEFAULT_MODELS, DEFAULT_STORE
from ranklaw.options.flags import REQUIRED, Flag, flags_of
from ranklaw.options.scoring import ScoringOptions
from ranklaw.options.series import ReportOptions
from ranklaw.printable import printable
from ranklaw.questions.question import A_SOURCE, KS, MEASURE, Keywords, Question, Rows
from ranklaw.questions.tasks import further_metrics, with_an_accuracy
from ranklaw.results import Results

MODELS = Flag(
    "models",
    list[str] | None,
    "Hub names (NAME@REVISION), folders, GGUF files, LABEL=MODEL, or a family with a size cap: "
    "pythia:410m, gpt-2, opt, qwen2.5, smollm2, paper.",
    is_argument=True,
)
SCORING_FLAGS = [
    Flag(
        "corpus",
        list[str] | None,
        "A file, folder or glob, - for stdin, hf:OWNER/NAME, or one of pydoc, wikipedia, "
        "humaneval, hotpotqa, auslegal, c4, github, paper. Repeatable.",
        panel="Corpus",
    ),
    *flags_of(Corpus, "Corpus"),
    Flag("out", Path, "The store's folder.", Path(DEFAULT_STORE)),
    *flags_of(ScoringOptions, "Scoring"),
]


def with_corpora(keywords: Keywords) -> Keywords:
    """The command's options for a corpus apply to each one that it names."""
    shared = {f.name: keywords.pop(f.name) for f in fields(Corpus) if f.name in keywords}
    tasks = task_sources(keywords.pop("task", ()))
    sources = keywords.pop("corpus", [] if tasks else [DEFAULT_CORPUS])
    # Beside a corpus, the options that no task could take are that corpus's alone.
    of_tasks = {name: shared[name] for name in shared if name in TASK_OPTIONS or not sources}
    corpora = [Corpus(source, **shared) for source in sources]
    return keywords | {"corpus": corpora + [Corpus(task, **of_tasks) for task in tasks]}


def _run(**keywords: Any) -> list[Rows]:
    laws = ranklaw.run(**with_corpora(keywords))
    _tell_of(keywords["out"] / "report.html")
    accuracies = Results[Any]()
    with suppress(NotApplicableError):
        accuracies = ranklaw.choices(keywords["out"])
    metrics = ranklaw.metrics(keywords["out"], min(keywords["k"]))
    return [laws, metrics, accuracies, further_metrics(keywords["out"], beside=accuracies)]


def _accuracy_first(results: list[Rows]) -> list[Rows]:
    """Of multiple choice, the law is for the report to show."""
    laws, metrics, accuracies, further = results
    tasks = {row.corpus for row in accuracies}
    return [
        with_an_accuracy(accuracies),
        further,
        *(Results(r for r in rows if r.corpus not in tasks) for rows in (laws, metrics)),
    ]


def _report(**keywords: Any) -> list[Rows]:
    _tell_of(ranklaw.report(**keywords))
    return []


def _tell_of(page: Path) -> None:
    print(f"Report: {printable(str(page))}", file=sys.stderr)


RUN = Question(
    "run",
    MEASURE,
    "Score models, fit the law and write the report.",
    "pythia:160m --corpus notes.jsonl",
    [replace(MODELS, help=f"{MODELS.help} Default: {DEFAULT_MODELS}."), KS, *SCORING_FLAGS],
    answer=_run,
    shown=_accuracy_first,
    is_slow=True,
)
SCORE = Question(
    "score",
    MEASURE,
    "Store every token's rank. Finished work is reused.",
    "gpt2 ./my-run --corpus notes.jsonl",
    [replace(MODELS, type=list[str], default=REQUIRED), *SCORING_FLAGS],
    answer=lambda **keywords: [ranklaw.score(**with_corpora(keywords))],
    is_slow=True,
)
REPORT = Question(
    "report",
    MEASURE,
    "Write one HTML page, with its figures and tables as files.",
    "runs.csv --size 7B --training-tokens 138B --out plan",
    [
        replace(A_SOURCE, keyword="store"),
        KS,
        Flag("out", Path | None, "Default: the store, or TABLE-report."),
        *flags_of(ReportOptions),
    ],
    answer=_report,
)
