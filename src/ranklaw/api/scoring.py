"""Scores models from their files."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ranklaw.analysis.measures.divergence import Divergence, stored_divergences
from ranklaw.analysis.measures.inspection import Token, document_tokens, largest
from ranklaw.analysis.measures.inventory import StoreEntry, entry
from ranklaw.analysis.results import Results
from ranklaw.analysis.views.lookup import select
from ranklaw.analysis.views.view import Store
from ranklaw.api.options import Corpora, Options, ScoreOptions
from ranklaw.corpus import Corpus, draw_samples
from ranklaw.corpus.spec import as_corpora
from ranklaw.errors import RanklawError, ScoringError
from ranklaw.models.names import Model, Models, model_sources
from ranklaw.options import (
    DEFAULT_CONTEXT,
    DEFAULT_CORPUS,
    DEFAULT_STORE,
    Dtype,
)
from ranklaw.scoring.run.progress import waiting

if TYPE_CHECKING:
    from ranklaw.scoring.engines.hf.ladder import Ladder
    from ranklaw.scoring.engines.hf.runners import Runner


def score(
    models: Models,
    corpus: Corpora = DEFAULT_CORPUS,
    out: Store = DEFAULT_STORE,
    *,
    context: int = DEFAULT_CONTEXT,
    stride: int | None = None,
    truncate: bool = False,
    dtype: Dtype = "float32",
    plain: bool = False,
    device: str = "auto",
    family: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    trust_remote_code: bool = False,
    progress: bool = True,
    refresh: bool = False,
) -> Results[StoreEntry]:
    """Store every token's rank for each model on each corpus. Finished work is reused.

    Args:
        models: Hub names (`NAME@REVISION`), folders or shorthands such as `pythia:410m`.
            A mapping, or `LABEL=MODEL`, gives them names of your own.
        corpus: A `Corpus`, a list of them, or anything that `Corpus` takes as a source.
        out: The store's folder.
        context: The most tokens that the model sees at once.
        stride: How far each window moves on. The default is no overlap.
        truncate: Score only each document's first window, as the paper does.
        dtype: For the model. Its head always accumulates and compares in float32.
        plain: Use the model's own layers and logits, with nothing tuned or tiled. It is slower,
            and is stored as a measurement of its own.
        family: Fit these models together, under this name.
        workers: The number of Ray workers, or without `ray` of CPU threads.
        ray: A Ray cluster's address, or `local`.
        refresh: Score anew what an earlier release stored without today's columns.

    Raises:
        ScoringError: Some models failed. The others are in the store.
    """
    options = Options(
        context=context,
        stride=stride,
        truncate=truncate,
        dtype=dtype,
        plain=plain,
        device=device,
        family=family,
        workers=workers,
        ray=ray,
        trust_remote_code=trust_remote_code,
        progress=progress,
        refresh=refresh,
    )
    with _ladder(models, corpus, out, options) as ladder:
        scored = ladder.score()
    return Results(map(entry, scored))


def divergence(
    base: Model | Mapping[str, Model],
    models: Models | None = None,
    corpus: Corpora = DEFAULT_CORPUS,
    out: Store = DEFAULT_STORE,
    **options: Unpack[ScoreOptions],
) -> Results[Divergence]:
    """Exact KL from `base` to each of `models` over the whole vocabulary, and what goes with it.

    The options are those of `score`. Without `models`, `base` is a store whose results are read.
    """
    if models is None:
        return stored_divergences(str(base))
    if len(bases := model_sources(base)) > 1:
        raise RanklawError(f"{base} names {len(bases)} models, and there is one base. Name one.")
    with _ladder(models, corpus, out, Options(**options)) as ladder:
        scored = ladder.diverge_from(*bases.popitem())
    return Results(row for found in scored for row in stored_divergences(found.folder))


def inspect(
    target: Store,
    *,
    text: str | None = None,
    store: Store = DEFAULT_STORE,
    corpus: str | None = None,
    document: str | None = None,
) -> Results[Token]:
    """One document's tokens, each with its rank and the model's own first choice.

    `target` is a store, for its largest model, or a model's name within `store`. With `text`,
    it is a model to run on that text now.
    """
    if text is None:
        return document_tokens(largest(select(target, store, corpus)), document)
    if len(model_sources(target)) > 1:
        raise RanklawError(f"{target} names several models. Name one of them.")
    with tempfile.TemporaryDirectory() as scratch:
        score(target, Corpus([text], name="text"), scratch, progress=False)
        return inspect(scratch)


@contextmanager
def _ladder(models: Models, corpus: Corpora, out: Store, options: Options) -> "Iterator[Ladder]":
    settings, sources = options.settings(), model_sources(models)
    with waiting("Reading the corpus and loading torch", options.progress):
        samples = draw_samples(as_corpora(corpus))
        from ranklaw.scoring.engines.hf.ladder import Ladder, Order

    order = Order(
        samples,
        settings,
        Path(out),
        family=options.family,
        trust_remote_code=options.trust_remote_code,
        refresh=options.refresh,
        show_progress=options.progress,
    )
    with _runner(options.device, options.workers, options.ray) as runner:
        ladder = Ladder(sources, order, runner)
        yield ladder
    if ladder.failures:
        raise ScoringError(ladder.failures, len(sources))


def _runner(device: str, workers: int | None, ray: str | None) -> "AbstractContextManager[Runner]":
    if ray:
        from ranklaw.scoring.engines.hf.cluster import connected

        return connected(ray, workers, device)
    from ranklaw.scoring.engines.hf.runners import LocalRunner

    return nullcontext(LocalRunner(device, workers))
