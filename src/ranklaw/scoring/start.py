"""Draws the samples and starts the engines for one scoring command."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ranklaw.corpus import draw_samples
from ranklaw.corpus.selection import with_tasks
from ranklaw.errors import ScoringError
from ranklaw.models.names import Models, model_sources
from ranklaw.options.corpus import Corpora
from ranklaw.options.reading import Store
from ranklaw.options.scoring import ScoringOptions
from ranklaw.scoring.run.progress import waiting
from ranklaw.store.manifest import Settings

if TYPE_CHECKING:
    from ranklaw.scoring.run.driver import Driver


@contextmanager
def started_driver(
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
