"""Draws the samples and starts the engines for one scoring command."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ranklaw.corpus import Corpus, Sample, draw_samples
from ranklaw.corpus.selection import with_tasks
from ranklaw.errors import ScoringError
from ranklaw.models.names import Models
from ranklaw.options.corpus import Corpora
from ranklaw.options.flags import check_choice
from ranklaw.options.reading import Store
from ranklaw.options.scoring import ScoringOptions
from ranklaw.scoring.engines import ENGINE_NAMES, ENGINES
from ranklaw.scoring.engines.choice import StartedEngines
from ranklaw.scoring.engines.sources import model_sources
from ranklaw.scoring.run.growth import most_documents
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
    check_choice("--engine", options.engine, ENGINE_NAMES)
    sources = model_sources(models)
    with ExitStack() as stack:
        with waiting("Reading the corpus and loading torch", options.progress):
            samples = _samples(with_tasks(corpus, options.task), options.precision)
            from ranklaw.scoring.run.driver import Driver

            engines = StartedEngines(options, sources, base or {}, stack)
        driver = Driver(sources, samples, Path(out), options, ENGINES, engines.prepare)
        yield driver
    if driver.failures:
        raise ScoringError(driver.failures, len(sources))


def _samples(corpora: list[Corpus], precision: float | None) -> list[Sample]:
    if precision is None:
        return draw_samples(corpora)
    most = most_documents(precision)
    # An lm-eval task's limit takes its first examples, which are no random sample.
    limited = [one if one.task else replace(one, limit=one.limit or most) for one in corpora]
    return draw_samples(limited, shuffles_tasks=True)
