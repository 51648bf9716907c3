"""Scores several models on several corpora. One model's failure does not stop the others."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Protocol

from ranklaw.corpus import Sample
from ranklaw.errors import RanklawError, note
from ranklaw.models.catalog import family_of
from ranklaw.scoring.hf.checkpoint import Checkpoint
from ranklaw.scoring.hf.devices import choose_device
from ranklaw.scoring.hf.loading import Recipe, explained
from ranklaw.scoring.run.job import Job
from ranklaw.scoring.run.progress import LadderProgress
from ranklaw.scoring.run.resuming import measure
from ranklaw.scoring.run.scores import ScoreShards
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.windows import Windows
from ranklaw.store import Measurement, ModelInfo, Settings
from ranklaw.store.writing import WriteError


class Runner(Protocol):
    """Where models run: in this process, or on a Ray cluster."""

    on_gpu: bool

    def serving(self, recipe: Recipe) -> AbstractContextManager[ScoreShards]:
        """Loads the model on first use, and frees it at the end."""


class LocalRunner:
    def __init__(self, device: str, threads: int | None) -> None:
        self._device, self._threads = choose_device(device), threads
        self.on_gpu = self._device.startswith(("cuda", "xpu"))

    @contextmanager
    def serving(self, recipe: Recipe) -> Iterator[ScoreShards]:
        scorer = cache(lambda: recipe.scorer(self._device))
        try:
            yield lambda shards: scorer().score(shards, self._threads)
        finally:
            scorer.cache_clear()
            gc.collect()


@dataclass(frozen=True)
class _Entry:
    recipe: Recipe
    model: ModelInfo
    tokenizer: Tokenizer


class Ladder:
    """Checks every model at once, so that a wrong name shows before hours are spent."""

    def __init__(
        self,
        sources: Mapping[str, str],
        settings: Settings,
        family: str | None,
        trust_remote_code: bool,
    ) -> None:
        self.failures: dict[str, str] = {}
        self._settings = settings
        self._entries: list[_Entry] = []
        self._is_alone = len(sources) == 1
        tokenizers: dict[str, Tokenizer] = {}
        for name, source in sources.items():
            with self._surviving(name):
                with explained(name):
                    checkpoint = Checkpoint.locate(source)
                recipe = Recipe(name, checkpoint, settings, trust_remote_code)
                implied = family_of(source.partition("@")[0]) if checkpoint.on_hub else None
                model, tokenizer = recipe.preview(family or implied)
                tokenizer = tokenizers.setdefault(tokenizer.definition, tokenizer)
                self._entries.append(_Entry(recipe, model, tokenizer))

    def score(
        self, samples: Sequence[Sample], store: Path, runner: Runner, show_progress: bool
    ) -> list[Measurement]:
        @cache
        def cut(tokenizer: Tokenizer) -> list[Windows]:
            return [Windows(sample, tokenizer, self._settings) for sample in samples]

        work = 0
        for entry in self._entries:
            with self._surviving(entry.model.name):
                tokens = sum(sum(windows.targets) for windows in cut(entry.tokenizer))
                work += entry.model.total_params * tokens
        progress = LadderProgress(work, show_progress)
        measurements = []
        for entry in (entry for entry in self._entries if entry.model.name not in self.failures):
            with self._surviving(entry.model.name), runner.serving(entry.recipe) as score_shards:
                model = replace(entry.model, weights=entry.recipe.checkpoint.fingerprint())
                entry.recipe.checkpoint.note_copy_of_main()
                for sample, windows in zip(samples, cut(entry.tokenizer), strict=True):
                    job = Job(
                        model,
                        entry.tokenizer,
                        sample,
                        windows,
                        self._settings,
                        entry.recipe.is_altered,
                    )
                    title, tokens = f"{model.name} on {sample.name}", sum(windows.targets)
                    with progress.job(title, tokens, model.total_params) as advance:
                        measurements.append(
                            measure(job, store, score_shards, runner.on_gpu, advance)
                        )
        return measurements

    @contextmanager
    def _surviving(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._is_alone or isinstance(error, WriteError):
                raise
            known = isinstance(error, RanklawError)
            self.failures[name] = str(error) if known else f"{name} failed with {error!r}."
            note(f"Going on without {name}. {self.failures[name]}")
