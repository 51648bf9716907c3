"""Scores models from their files."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from ranklaw.analysis.measures.divergence import Divergence, stored_divergences
from ranklaw.analysis.measures.inspection import Token, document_tokens, largest
from ranklaw.analysis.measures.inventory import StoreEntry, entry
from ranklaw.analysis.views.lookup import select
from ranklaw.corpus import Corpus, draw_samples
from ranklaw.corpus.selection import with_tasks
from ranklaw.errors import RanklawError, ScoringError
from ranklaw.models.names import Model, Models, model_sources
from ranklaw.options.corpus import Corpora
from ranklaw.options.defaults import (
    DEFAULT_CORPUS,
    DEFAULT_STORE,
)
from ranklaw.options.flags import check_choice, keywords_of
from ranklaw.options.scoring import ScoringOptions
from ranklaw.results import Results
from ranklaw.scoring.run.progress import waiting
from ranklaw.store.listing import Store
from ranklaw.store.manifest import Settings

if TYPE_CHECKING:
    from ranklaw.scoring.run.driver import Driver


@keywords_of(ScoringOptions)
def score(
    models: Models, corpus: Corpora = DEFAULT_CORPUS, out: Store = DEFAULT_STORE, **options: Any
) -> Results[StoreEntry]:
    """Store every token's rank for each model on each corpus. Finished work is reused.

    Args:
        models: Hub names (`NAME@REVISION`), folders or shorthands such as `pythia:410m`.
            A mapping, or `LABEL=MODEL`, gives them names of your own.
        corpus: A `Corpus`, a list of them, or anything that `Corpus` takes as a source.
        out: The store's folder.
        options: Those of `ranklaw score --help`.

    Raises:
        ScoringError: Some models failed. The others are in the store.
    """
    with _driver(models, corpus, out, ScoringOptions(**options)) as driver:
        scored = driver.score()
    return Results(map(entry, scored))


def divergence(
    base: Model | Mapping[str, Model],
    models: Models | None = None,
    corpus: Corpora = DEFAULT_CORPUS,
    out: Store = DEFAULT_STORE,
    *,
    by: Literal["group"] | None = None,
    **options: Any,
) -> Results[Divergence]:
    """Exact KL from `base` to each of `models` over the whole vocabulary, and what goes with it.

    The options are those of `score`. Without `models`, `base` is a store whose results are read.
    """
    checked = ScoringOptions(**options)
    check_choice("by", by, Literal["group"])
    if models is None:
        return stored_divergences(cast(Store, base), by)
    if len(bases := model_sources(base)) > 1:
        raise RanklawError(f"{base} names {len(bases)} models, and there is one base. Name one.")
    with _driver(models, corpus, out, checked, bases) as driver:
        scored = driver.diverge_from(*bases.popitem())
    return Results(row for found in scored for row in stored_divergences(found.folder, by))


def inspect(
    target: Store,
    *,
    text: str | None = None,
    store: Store = DEFAULT_STORE,
    corpus: str | None = None,
    document: str | None = None,
    limit: int | None = None,
) -> Results[Token]:
    """One document's tokens, each with its rank and the model's own first choice.

    `target` is a store, for its largest model, or a model's name within `store`. With `text`,
    it is a model to run on that text now.
    """
    if text is None:
        return document_tokens(largest(select(target, store, corpus)), document, limit)
    if len(model_sources(target)) > 1:
        raise RanklawError(f"{target} names several models. Name one of them.")
    with tempfile.TemporaryDirectory() as scratch:
        score(target, Corpus([text], name="text"), scratch, progress=False)
        return inspect(scratch, limit=limit)


@contextmanager
def _driver(
    models: Models,
    corpus: Corpora,
    out: Store,
    options: ScoringOptions,
    base: Mapping[str, str] | None = None,
) -> "Iterator[Driver]":
    Settings.of(options)  # Refuses bad ones before the slow imports.
    sources = model_sources(models)
    with ExitStack() as stack:
        with waiting("Reading the corpus and loading torch", options.progress):
            samples = draw_samples(with_tasks(corpus, options.task))
            from ranklaw.scoring.engines.choice import Engines
            from ranklaw.scoring.run.driver import Driver

            engines = Engines(options, sources, base or {}, stack)
        driver = Driver(sources, samples, Path(out), options, engines.prepare)
        yield driver
    if driver.failures:
        raise ScoringError(driver.failures, len(sources))
