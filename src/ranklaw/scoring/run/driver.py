"""Scores several models on several corpora. One model's failure does not stop the others."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path

from ranklaw.corpus.samples import Sample
from ranklaw.errors import RanklawError, note
from ranklaw.models.names import split_variant
from ranklaw.options.scoring import ScoringOptions
from ranklaw.scoring.run.base_pass import BasePass, beside_base, check_same_tokens
from ranklaw.scoring.run.engine import Prepared
from ranklaw.scoring.run.job import Job, settings_to_serve, with_stored_top
from ranklaw.scoring.run.plan import missing_parts
from ranklaw.scoring.run.progress import LadderProgress, waiting
from ranklaw.scoring.run.resuming import measure
from ranklaw.scoring.run.scores import Scores, ScoreShards
from ranklaw.scoring.text.cut_sample import CutSample
from ranklaw.scoring.text.window import Window
from ranklaw.store.failures import record_failures
from ranklaw.store.listing import readable_measurements
from ranklaw.store.measurement import Measurement
from ranklaw.store.writing import WriteError


class Driver:
    """Checks every model at once, so that a wrong name shows before hours are spent."""

    def __init__(
        self,
        sources: Mapping[str, str],
        samples: Sequence[Sample],
        store: Path,
        options: ScoringOptions,
        prepare: Callable[..., Prepared],
    ) -> None:
        self.failures: dict[str, str] = {}
        self._samples, self._store, self._options = samples, store, options
        self._prepare, self._names = prepare, list(sources)
        self._windows: dict[tuple[str, int, int], CutSample] = {}
        self._models: dict[str, Prepared] = {}
        self._errors: list[Exception] = []
        for name, source in sources.items():
            with self._surviving(name):
                self._models[name] = self._checked(name, source)

    def score(self) -> list[Measurement]:
        progress, measurements = self._progress(self._models), []
        for name, prepared in self._in_turn():
            with self._surviving(name):
                jobs = self._jobs(prepared, prepared)
                with prepared.serving(settings_to_serve(jobs)) as served:
                    for job in jobs:
                        measurements.append(self._measure(job, served.score, progress))
        if self._options.server:
            self._record_failed_servers()
        return self._unless_alone_and_failed(measurements)

    def diverge_from(self, name: str, source: str) -> list[Measurement]:
        """Each model reads the base's tokens. Only one model's trunk is loaded at a time."""
        measurements = self._diverge(name, self._checked(name, source, is_base=True))
        record_failures(self._store, self._names, self.failures)
        return self._unless_alone_and_failed(measurements)

    def _record_failed_servers(self) -> None:
        """An earlier measurement must not pass for that of a server which has now failed."""
        failures = {split_variant(name)[0]: reason for name, reason in self.failures.items()}
        asked = {split_variant(name)[0] for name in self._names}
        for found in readable_measurements(self._store):
            name, settings = found.manifest.model.name, found.manifest.settings
            if settings.traits.is_server and name in asked:
                served = f"{name}:{settings.engine}"
                reasons = {served: failures[name]} if name in failures else {}
                record_failures(self._store, [served], reasons)

    def _checked(self, name: str, source: str, is_base: bool = False) -> Prepared:
        prepared = self._prepare(name, source, is_base)
        prepared.context_limit.check(prepared.model.name, self._options.context)
        return prepared

    def _diverge(self, base_name: str, base: Prepared) -> list[Measurement]:
        base_jobs, jobs = self._jobs(base, base), {}
        for name, prepared in self._in_turn():
            with self._surviving(name):
                own = self._jobs(prepared, base)
                jobs[name] = [beside_base(job, prepared, base_jobs[0]) for job in own]
        if not jobs:
            return []
        readers = {f"{base_name} as the base": base} | {name: self._models[name] for name in jobs}
        progress, measurements = self._progress(readers, base), []
        with base.serving(settings_to_serve(base_jobs), "base") as served:
            groups = zip(base_jobs, *jobs.values(), strict=True)
            passes = [self._base_pass(group, served.score, progress) for group in groups]
            reference = served.reference() if any(passes) else None
        for name, own in jobs.items():
            serving = partial(self._models[name].serving, settings_to_serve(own), reference)
            with self._surviving(name), serving() as served:
                for job, base_pass in zip(own, passes, strict=True):
                    score_shards = base_pass.beside(served.score)
                    measurements.append(self._measure(job, score_shards, progress))
        return measurements

    def _unless_alone_and_failed(self, measurements: list[Measurement]) -> list[Measurement]:
        if self._errors and len(self._names) == 1:
            raise self._errors[0]
        return measurements

    def _in_turn(self) -> Iterator[tuple[str, Prepared]]:
        """While one is scored, the next one's weights are fetched."""
        names = [name for name in self._models if name not in self.failures]
        for name, following in zip_longest(names, names[1:]):
            if following:
                self._models[name].fetch()
                threading.Thread(target=self._models[following].fetch, daemon=True).start()
            yield name, self._models[name]

    def _cut(self, reader: Prepared) -> list[CutSample]:
        cut = []
        for number, sample in enumerate(self._samples):
            settings = reader.context_limit.settings_for(sample, reader.settings, self._options)
            key = reader.tokenizer.definition, number, settings.context
            if key not in self._windows:
                with waiting("Tokenising", self._options.progress) as advance:
                    self._windows[key] = CutSample(sample, reader.tokenizer, settings, advance)
            cut.append(self._windows[key])
        return cut

    def _progress(
        self, models: dict[str, Prepared], base: Prepared | None = None
    ) -> LadderProgress:
        work = 0
        for name, prepared in models.items():
            with self._surviving(name):
                cut = self._cut(base or prepared)
                work += prepared.model.total_params * sum(sum(windows.targets) for windows in cut)
        return LadderProgress(work, self._options.progress)

    def _jobs(self, prepared: Prepared, reader: Prepared) -> list[Job]:
        """`reader` is the model whose tokens are scored."""
        tokenizer = reader.tokenizer
        if reader is not prepared:
            check_same_tokens(tokenizer, prepared.tokenizer)
        model = replace(prepared.identified(), tokenizer=tokenizer.fingerprint)
        stored, jobs = [found.manifest for found in readable_measurements(self._store)], []
        for sample, windows in zip(self._samples, self._cut(reader), strict=True):
            prepared.context_limit.check(model.name, windows.longest)
            job = Job(
                model,
                tokenizer,
                sample,
                windows,
                reader.context_limit.settings_for(sample, prepared.settings, self._options),
                is_altered=prepared.is_altered,
                on_gpu=prepared.on_gpu,
                refresh=self._options.refresh,
                scores=prepared.columns,
                deployment=prepared.deployment,
            )
            jobs.append(job if job.settings.traits.is_server else with_stored_top(job, stored))
        return jobs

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
            if isinstance(error, WriteError):
                raise
            if len(self._names) == 1:  # Among several, its traceback would keep a model in memory.
                self._errors.append(error)
            known = isinstance(error, RanklawError)
            self.failures[name] = str(error) if known else f"{name} failed with {error!r}."
            if len(self._names) > 1:
                note(f"Going on without {name}. {self.failures[name]}")
