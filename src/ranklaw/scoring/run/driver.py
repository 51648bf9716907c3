"""Scores several models on several corpora. One model's failure does not stop the others."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import chain, zip_longest
from pathlib import Path

from ranklaw.corpus import Sample
from ranklaw.errors import RanklawError, note
from ranklaw.options.scoring import ScoringOptions
from ranklaw.scoring.run.base_pass import BasePass, beside_base, check_same_tokens
from ranklaw.scoring.run.engine import Engine, Prepared, Role
from ranklaw.scoring.run.growth import EstimateOf, Growth
from ranklaw.scoring.run.job import Job, settings_to_serve, with_stored_top
from ranklaw.scoring.run.plan import missing_parts
from ranklaw.scoring.run.progress import LadderProgress, waiting
from ranklaw.scoring.run.resuming import measure
from ranklaw.scoring.run.scored_shards import head_start
from ranklaw.scoring.run.scores import Scores, ScoreShards
from ranklaw.scoring.text.cut_sample import CutSample
from ranklaw.scoring.text.window import Window
from ranklaw.store.failures import record_failures
from ranklaw.store.listing import readable_measurements
from ranklaw.store.manifest import ModelInfo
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
        engines: Mapping[str, Engine],
        prepare: Callable[[str, str, bool], Prepared],
    ) -> None:
        self.failures: dict[str, str] = {}
        self._samples, self._store, self._options = samples, store, options
        self._engines, self._prepare, self._names = engines, prepare, list(sources)
        self._windows: dict[tuple[str, int, int], tuple[int | None, CutSample]] = {}
        self._growths: list[Growth] = []  # One for each sample, with --precision.
        self._identified: dict[Prepared, ModelInfo] = {}  # It takes a pass over the weights.
        self._models: dict[str, Prepared] = {}
        self._errors: list[Exception] = []
        for name, source in sources.items():
            with self._surviving(name):
                self._models[name] = self._checked(name, source)

    def score(self, estimate_of: EstimateOf) -> list[Measurement]:
        if precision := self._options.precision:
            self._growths = [Growth(precision, estimate_of) for _ in self._samples]
            self._resume_growth()
        progress = cache(lambda: self._progress(self._models))  # It waits for all tokens.
        measured: dict[str, list[Measurement]] = {}
        # A later model may take more documents, which the earlier ones then get too.
        while behind := [name for name in self._unfailed() if not self._is_done(name, measured)]:
            for name, prepared in self._in_turn(behind):
                with self._surviving(name):
                    measured[name] = self._score_model(prepared, measured.get(name, []), progress)
        kept = [measured[name] for name in self._unfailed()]
        for number, growth in enumerate(self._growths):
            growth.note_shortfall([own[number] for own in kept])
        if self._options.server:
            self._record_failed_servers()
        return self._unless_alone_and_failed(list(chain.from_iterable(kept)))

    def _score_model(
        self, prepared: Prepared, earlier: list[Measurement], progress: Callable[[], LadderProgress]
    ) -> list[Measurement]:
        """On every sample, for as long as any grows. `earlier` has smaller samples."""
        measured, loaded_for = dict(enumerate(earlier)), None
        with ExitStack() as stack:
            while jobs := self._jobs_beyond(prepared, measured):
                needed = settings_to_serve(list(jobs.values()))
                if loaded_for is None or needed.context > loaded_for.context:
                    stack.close()
                    served, loaded_for = stack.enter_context(prepared.serving(needed)), needed
                for number, job in jobs.items():
                    measured[number] = self._measure(job, served.score, progress)
                    if self._growths:
                        self._growths[number].heed(measured[number])
        return list(measured.values())

    def _jobs_beyond(self, prepared: Prepared, measured: dict[int, Measurement]) -> dict[int, Job]:
        """By the number of each sample that has documents which `measured` lacks."""
        jobs = {}
        for number, job in enumerate(self._jobs(prepared, prepared, may_overlap=True)):
            if number not in measured:
                jobs[number] = job
            elif measured[number].manifest.corpus.documents < len(job.sample.documents):
                jobs[number] = replace(job, extends=measured[number].folder)
        return jobs

    def _is_done(self, name: str, measured: dict[str, list[Measurement]]) -> bool:
        if name not in measured or not self._growths:
            return name in measured
        with self._surviving(name):
            return not self._jobs_beyond(self._models[name], dict(enumerate(measured[name])))
        return True

    def _resume_growth(self) -> None:
        stored = [found.manifest for found in readable_measurements(self._store)]
        names = {prepared.model.name for prepared in self._models.values()}
        for growth, sample in zip(self._growths, self._samples, strict=True):
            own = [
                m
                for m in stored
                if (m.corpus.name, m.corpus.origin) == (sample.name, sample.origin)
            ]
            growth.resume([[m.corpus for m in own if m.model.name == name] for name in names])

    def diverge_from(self, name: str, source: str) -> list[Measurement]:
        """Each model reads the base's tokens. Only one model's trunk is loaded at a time."""
        measurements = self._diverge(name, self._checked(name, source, is_base=True))
        record_failures(self._store, self._names, self.failures)
        return self._unless_alone_and_failed(measurements)

    def _record_failed_servers(self) -> None:
        """An earlier measurement must not pass for that of a server which has now failed."""
        servers = {name for name, engine in self._engines.items() if engine.is_server}
        for found in readable_measurements(self._store):
            name, engine = found.manifest.model.name, found.manifest.settings.engine
            served = f"{name}:{engine}"
            asked = served if served in self._names else name
            if engine in servers and asked in self._names:
                reasons = {served: self.failures[asked]} if asked in self.failures else {}
                record_failures(self._store, [served], reasons)

    def _checked(self, name: str, source: str, is_base: bool = False) -> Prepared:
        prepared = self._prepare(name, source, is_base)
        prepared.context_limit.check(prepared.model.name, self._options.context)
        return prepared

    def _diverge(self, base_name: str, base: Prepared) -> list[Measurement]:
        base_jobs, jobs = self._jobs(base, base), {}
        for name, prepared in self._in_turn(self._unfailed()):
            with self._surviving(name):
                own = self._jobs(prepared, base)
                jobs[name] = [beside_base(job, prepared, base_jobs[0]) for job in own]
        if not jobs:
            return []
        readers = {f"{base_name} as the base": base} | {name: self._models[name] for name in jobs}
        progress, measurements = self._progress(readers, base), []
        with base.serving(settings_to_serve(base_jobs), Role(is_base=True)) as served:
            groups = zip(base_jobs, *jobs.values(), strict=True)
            passes = [self._base_pass(group, served.score, progress) for group in groups]
            role = Role(reference=served.reference() if any(passes) else None)
        for name, own in jobs.items():
            serving = partial(self._models[name].serving, settings_to_serve(own), role)
            with self._surviving(name), serving() as served:
                for job, base_pass in zip(own, passes, strict=True):
                    score_shards = base_pass.beside(served.score)
                    measurements.append(self._measure(job, score_shards, lambda: progress))
        return measurements

    def _unless_alone_and_failed(self, measurements: list[Measurement]) -> list[Measurement]:
        if self._errors and len(self._names) == 1:
            raise self._errors[0]
        return measurements

    def _unfailed(self) -> list[str]:
        return [name for name in self._models if name not in self.failures]

    def _in_turn(self, names: list[str]) -> Iterator[tuple[str, Prepared]]:
        """While one is scored, the next one's weights are fetched."""
        for name, following in zip_longest(names, names[1:]):
            if name in self.failures:
                continue
            if following:
                self._models[name].fetch()
                threading.Thread(target=self._models[following].fetch, daemon=True).start()
            yield name, self._models[name]

    def _cut(self, reader: Prepared, number: int, may_overlap: bool = False) -> CutSample:
        sample = self._samples[number]
        settings = reader.context_limit.settings_for(sample, reader.settings, self._options)
        key = reader.tokenizer.definition, number, settings.context
        count = self._growths[number].count if self._growths else None
        if key in self._windows and self._windows[key][0] == count:
            return self._windows[key][1]
        if count is not None:
            sample = sample.first(count)
        # On a CPU, tokenising takes a thousandth of the time, and needs the same cores.
        is_fast = reader.on_gpu or bool(self._options.ray)
        is_plain_text = not (sample.is_task or sample.grader or sample.has_ids)
        waits = not (may_overlap and is_fast and is_plain_text)
        with waiting("Tokenising", self._options.progress) as advance:
            self._windows[key] = (
                count,
                CutSample(sample, reader.tokenizer, settings, advance, waits),
            )
        return self._windows[key][1]

    def _progress(
        self, models: dict[str, Prepared], base: Prepared | None = None
    ) -> LadderProgress:
        work = 0
        for name, prepared in models.items():
            with self._surviving(name):
                for number in range(len(self._samples)):
                    windows = self._cut(base or prepared, number)
                    windows.finish()
                    work += prepared.model.total_params * sum(windows.targets)
        return LadderProgress(work, self._options.progress)

    def _jobs(self, prepared: Prepared, reader: Prepared, may_overlap: bool = False) -> list[Job]:
        """`reader` is the model whose tokens are scored."""
        tokenizer, engine = reader.tokenizer, self._engines[prepared.settings.engine]
        if reader is not prepared:
            check_same_tokens(tokenizer, prepared.tokenizer)
        if prepared not in self._identified:
            self._identified[prepared] = prepared.identified()
        family = self._options.family or prepared.model.family
        model = replace(self._identified[prepared], tokenizer=tokenizer.fingerprint, family=family)
        stored, jobs = [found.manifest for found in readable_measurements(self._store)], []
        for number, sample in enumerate(self._samples):
            windows = self._cut(reader, number, may_overlap)
            prepared.context_limit.check(model.name, windows.longest)
            job = Job(
                model,
                tokenizer,
                windows,
                reader.context_limit.settings_for(sample, prepared.settings, self._options),
                is_altered=prepared.is_altered,
                on_gpu=prepared.on_gpu,
                refresh=self._options.refresh,
                scores=[name for name in engine.columns if name not in prepared.lacking],
                is_server=engine.is_server,
                breaks_ties=engine.breaks_ties,
                deployment=prepared.deployment,
                precision=self._growths[number].stated if self._growths else None,
            )
            job.check_ids()
            jobs.append(job if job.is_server else with_stored_top(job, stored))
        return jobs

    def _measure(
        self, job: Job, score_shards: ScoreShards, progress: Callable[[], LadderProgress]
    ) -> Measurement:
        with waiting(f"Tokenising, and scoring {job}", self._options.progress):
            early = head_start(job, self._store, score_shards)
        tokens = sum(job.windows.targets)
        with progress().job(str(job), tokens, job.model.total_params) as advance:
            return measure(job, self._store, score_shards, advance, early)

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
