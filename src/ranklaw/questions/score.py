"""Running models."""

from collections.abc import Sequence
from pathlib import Path

from ranklaw.analysis.measures.totals import leading_estimate
from ranklaw.analysis.views.entries import StoreEntry, entry
from ranklaw.models.names import Models
from ranklaw.options.corpus import Corpora
from ranklaw.options.defaults import DEFAULT_CORPUS, DEFAULT_STORE, Dtype
from ranklaw.options.flags import Flag, flags_of
from ranklaw.options.reading import Store
from ranklaw.options.scoring import ScoringOptions
from ranklaw.questions.common.question import Question
from ranklaw.results import Results
from ranklaw.scoring.engines import ENGINE_NAMES
from ranklaw.scoring.start import started_driver

MODELS = Flag(
    "models",
    list[str] | None,
    "Hub names (NAME@REVISION), folders, GGUF files, LABEL=MODEL, or a family with a size cap: "
    "pythia:410m, gpt-2, opt, qwen2.5, smollm2, paper.",
    is_argument=True,
)
SCORING_FLAGS = [
    MODELS,
    Flag(
        "corpus",
        list[str] | None,
        "A file of text or token ids, a folder or glob, - for stdin, hf:OWNER/NAME, or one of "
        "pydoc, wikipedia, humaneval, hotpotqa, auslegal, c4, github, paper. Repeatable.",
    ),
    Flag("out", Path, "The store's folder."),
    Flag(
        "engine",
        ENGINE_NAMES | None,
        "What runs the models. By default it follows from each one's files, and from --server.",
        panel="Scoring",
    ),
    *flags_of(ScoringOptions, "Scoring"),
]


def score(
    models: Models,
    corpus: Corpora = DEFAULT_CORPUS,
    out: Store = DEFAULT_STORE,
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
) -> Results[StoreEntry]:
    """Store every token's rank for each model on each corpus. Finished work is reused.

    Args:
        models: Hub names (`NAME@REVISION`), folders or shorthands such as `pythia:410m`.
            A mapping, or `LABEL=MODEL`, gives them names of your own.
        corpus: A `Corpus`, a list of them, or anything that `Corpus` takes as a source.
        out: The store's folder.

    `ranklaw score --help` explains the other keywords.

    Raises:
        ScoringError: Some models failed. The others are in the store.
    """
    options = ScoringOptions.among(locals())
    with started_driver(models, corpus, out, options) as driver:
        scored = driver.score(leading_estimate)
    return Results(map(entry, scored))


SCORE = Question(
    score,
    "gpt2 ./my-run --corpus notes.jsonl",
    SCORING_FLAGS,
    scores=True,
)
