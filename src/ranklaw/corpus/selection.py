"""Which corpora, which split and which rows a user's words select."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranklaw.corpus.catalog import CORPORA
from ranklaw.errors import RanklawError
from ranklaw.options.corpus import Corpus, task_sources
from ranklaw.options.defaults import DEFAULT_CORPUS

TELLING_ROWS = 200  # Enough to show how a task's rows are meant.


def sample_order(corpus: Corpus, rows: int) -> NDArray[np.int64]:
    """The rows to score, shuffled as `datasets` does it. A larger limit extends a smaller one."""
    return np.random.default_rng(corpus.seed).permutation(rows)[: rows_to_read(corpus)]


def rows_to_read(corpus: Corpus) -> int | None:
    """A task has spare rows, so that how it is posed does not depend on the limit."""
    if not (corpus.limit and corpus.answer_field):
        return corpus.limit
    return max(corpus.limit + 10 * (corpus.shots or 0), TELLING_ROWS)


def as_corpora(given: Any) -> list[Corpus]:
    """From a source, a `Corpus` or a list of them. `paper` stands for the paper's six."""
    if not (isinstance(given, Sequence) and given and isinstance(given[0], Corpus)):
        given = [given if isinstance(given, Corpus) else Corpus(given)]
    corpora = []
    for corpus in given:
        is_paper = isinstance(corpus.source, str) and corpus.source == "paper"
        corpora += [replace(corpus, source=name) for name in CORPORA] if is_paper else [corpus]
    return corpora


def with_tasks(given: Any, tasks: str | Iterable[str]) -> list[Corpus]:
    """Tasks join the corpora that were given, and replace the default one."""
    named = [Corpus(source) for source in task_sources(tasks)]
    is_default = isinstance(given, str) and given == DEFAULT_CORPUS
    return named if named and is_default else as_corpora(given) + named


def choose_split(asked: str | None, splits: list[str], dataset: str) -> str:
    if asked in splits or (asked is None and len(splits) == 1):
        return asked or splits[0]
    raise RanklawError(f"{dataset} has the splits {', '.join(splits)}. Choose one with --split.")
