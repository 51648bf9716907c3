"""Scores several models on several corpora. One model's failure does not stop the others."""

import threading
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from ranklaw.corpus.sampling import Sample
from ranklaw.errors import RanklawError, note
from ranklaw.options.scoring import ScoringOptions
from ranklaw.scoring.run.base_pass import BasePass, check_same_tokens
from ranklaw.scoring.run.engine import Engine, Prepared
from ranklaw.scoring.run.job import Job
from ranklaw.scoring.run.plan import missing_parts
from ranklaw.scoring.run.progress import LadderProgress, waiting
from ranklaw.scoring.run.resuming import measure
from ranklaw.scoring.run.scores import Scores, ScoreShards
from ranklaw.scoring.text.cut_sample import CutSample
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.window import Window
from ranklaw.store.manifest import Settings
from ranklaw.store.measurement import Measurement
from ranklaw.store.writing import WriteError


class Driver:
    """Checks every model at once, so that a wrong name shows before hours are spent."""

    def __init__(
        self,
        sources: Mapping[str, str],
        samples: Sequence[Sample],
        store: Path,
        settings: Settings,
        options: ScoringOptions,
        engine: Engine,
    ) -> None:
        self.failures: dict[str, str] = {}
        self._samples, self._store, self._options = samples, store, options
        self._settings, self._engine, self._is_alone = settings, engine, len(sources) == 1
        self._windows: dict[str, list[CutSample]] = {}
        self._models: list[Prepared] = []
        for name, source in sources.items():
            with self._surviving(name):
                self._models.append(self._prepare(name, source))

    def score(self) -> list[Measurement]:
        progress, measurements = self._progress(self._models), []
        for prepared in self._in_turn():
            with self._surviving(prepared.model.name), prepared.serving() as served:
                for job in self._jobs(prepared, prepared.tokenizer):
                    measurements.append(self._measure(job, served.score, progress))
        return measurements

    def diverge_from(self, name: str, source: str) -> list[Measurement]:
        """Each model reads the base's tokens. Only one model's trunk is loaded at a time."""
        base, jobs = self._prepare(name, source), {}
        base_jobs = self._jobs(base, base.tokenizer)
        for prepared in self._in_turn():
            with self._surviving(prepared.model.name):
                check_same_tokens(base.tokenizer, prepared.tokenizer)
                own = self._jobs(prepared, base.tokenizer)
                jobs[prepared] = [replace(job, base=base_jobs[0].model) for job in own]
        if not jobs:
            return []
        progress, measurements = self._progress([base, *jobs], base.tokenizer), []
        with base.serving("base") as served:
            groups = zip(base_jobs, *jobs.values(), strict=True)
            passes = [self._base_pass(group, served.score, progress) for group in groups]
            reference = served.reference() if any(passes) else None
        for prepared, own in jobs.items():
            with self._surviving(prepared.model.name), prepared.serving(reference) as served:
                for job, base_pass in zip(own, passes, strict=True):
                    measurements.append(
                        self._measure(job, base_pass.beside(served.score), progress)
                    )
        return measurements

    def _prepare(self, name: str, source: str) -> Prepared:
        return self._engine.prepare(name, source, self._settings)

    def _in_turn(self) -> Iterator[Prepared]:
        """While one is scored, the next one's weights are fetched."""
        models = [prepared for prepared in self._models if prepared.model.name not in self.failures]
        for prepared, following in zip_longest(models, models[1:]):
            if following:
                prepared.fetch()
                threading.Thread(target=following.fetch, daemon=True).start()
            yield prepared

    def _cut(self, tokenizer: Tokenizer) -> list[CutSample]:
        if tokenizer.definition not in self._windows:
            with waiting("Tokenising", self._options.progress) as advance:
                cut = [CutSample(s, tokenizer, self._settings, advance) for s in self._samples]
            self._windows[tokenizer.definition] = cut
        return self._windows[tokenizer.definition]

    def _progress(
        self, models: list[Prepared], tokenizer: Tokenizer | None = None
    ) -> LadderProgress:
        work = 0
        for prepared in models:
            with self._surviving(prepared.model.name):
                cut = self._cut(tokenizer or prepared.tokenizer)
                work += prepared.model.total_params * sum(sum(windows.targets) for windows in cut)
        return LadderProgress(work, self._options.progress)

    def _jobs(self, prepared: Prepared, tokenizer: Tokenizer) -> list[Job]:
        model = replace(prepared.identified(), tokenizer=tokenizer.fingerprint)
        return [
            Job(
                model,
                tokenizer,
                sample,
                windows,
                prepared.settings,
                is_altered=prepared.is_altered,
                on_gpu=prepared.on_gpu,
                refresh=self._options.refresh,
                scores=self._engine.columns,
            )
            for sample, windows in zip(self._samples, self._cut(tokenizer), strict=True)
        ]

    def _measure(
        self, job: Job, score_shards: ScoreShards, progress: LadderProgress
    ) -> Measurement:
        with progress.job(str(job), sum(job.windows.targets), job.model.total_params) as advance:
            return measure(job, self._store, score_shards, advance)

    def _base_pass(
        self, jobs: Sequence[Job], score_shards: ScoreShards, progress: LadderProgress
    ) -> BasePass:
        """Over the windows that any of `jobs` still lacks. The first of them is the base's own."""
        own, parts = jobs[0], missing_parts([measure(job, self._store, None) for job in jobs])
        tokens = sum(own.windows.targets)
        with progress.job(str(own), tokens, own.model.total_params) as advance:

            def counted(shards: Iterable[list[Window]]) -> Generator[Scores, None, None]:
                with closing(score_shards(shards)) as results:
                    for scores in results:
                        advance(len(scores["rank"]), False)
                        yield scores

            advance(tokens - sum(sum(own.windows.targets[p.start : p.stop]) for p in parts), True)
            base_pass = BasePass(own.windows, parts, counted)
        measure(own, self._store, base_pass.replay)
        return base_pass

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
