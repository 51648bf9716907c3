"""Scores several models on several corpora. One model's failure does not stop the others."""

import copy
import threading
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

from ranklaw.corpus import Sample
from ranklaw.errors import RanklawError, note
from ranklaw.models.catalog import family_of
from ranklaw.scoring.engines.hf.base_pass import BasePass, check_same_tokens
from ranklaw.scoring.engines.hf.checkpoint import Checkpoint
from ranklaw.scoring.engines.hf.loading import Recipe, explained
from ranklaw.scoring.engines.hf.runners import Runner
from ranklaw.scoring.run.job import Job
from ranklaw.scoring.run.plan import missing_parts
from ranklaw.scoring.run.progress import LadderProgress, waiting
from ranklaw.scoring.run.resuming import measure
from ranklaw.scoring.run.scores import Scores, ScoreShards
from ranklaw.scoring.text.cut_sample import CutSample
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.window import Window
from ranklaw.store import Measurement, ModelInfo, Settings
from ranklaw.store.writing import WriteError


@dataclass(frozen=True)
class Order:
    """All that was asked for, beside the models."""

    samples: Sequence[Sample]
    settings: Settings
    store: Path
    family: str | None
    trust_remote_code: bool
    refresh: bool
    show_progress: bool


@dataclass(frozen=True)
class _Entry:
    recipe: Recipe
    model: ModelInfo
    tokenizer: Tokenizer


class Ladder:
    """Checks every model at once, so that a wrong name shows before hours are spent."""

    def __init__(self, sources: Mapping[str, str], order: Order, runner: Runner) -> None:
        self.failures: dict[str, str] = {}
        self._order, self._runner, self._is_alone = order, runner, len(sources) == 1
        self._tokenizers: dict[str, Tokenizer] = {}
        self._windows: dict[Tokenizer, list[CutSample]] = {}
        self._entries: list[_Entry] = []
        for name, source in sources.items():
            with self._surviving(name):
                self._entries.append(self._check(name, source))

    def score(self) -> list[Measurement]:
        progress, measurements = self._progress(self._entries), []
        for entry in self._in_turn():
            with self._surviving(entry.model.name), self._runner.serving(entry.recipe) as served:
                for job in self._jobs(entry):
                    measurements.append(self._measure(job, served.score, progress))
        return measurements

    def diverge_from(self, name: str, source: str) -> list[Measurement]:
        """Each model reads the base's tokens. Only one model's trunk is loaded at a time."""
        base, jobs = self._check(name, source), {}
        base_jobs = self._jobs(base)
        for entry in self._in_turn():
            with self._surviving(entry.model.name):
                check_same_tokens(base.tokenizer, entry.tokenizer)
                model = replace(entry.model, tokenizer=base.model.tokenizer)
                own = self._jobs(replace(entry, model=model, tokenizer=base.tokenizer))
                jobs[entry.model.name] = [replace(job, base=base_jobs[0].model) for job in own]
        if not jobs:
            return []
        entries = [
            replace(e, tokenizer=base.tokenizer) for e in self._entries if e.model.name in jobs
        ]
        progress, measurements = self._progress([base, *entries]), []
        with self._runner.serving(replace(base.recipe, role="base")) as served:
            groups = zip(base_jobs, *jobs.values(), strict=True)
            passes = [self._base_pass(group, served.score, progress) for group in groups]
            head = copy.copy(served.head()) if any(passes) else None
        for entry in entries:
            recipe = replace(entry.recipe, role=head)
            with self._surviving(entry.model.name), self._runner.serving(recipe) as served:
                for job, base_pass in zip(jobs[entry.model.name], passes, strict=True):
                    measurements.append(
                        self._measure(job, base_pass.beside(served.score), progress)
                    )
        return measurements

    def _check(self, name: str, source: str) -> _Entry:
        with explained(name):
            checkpoint = Checkpoint.locate(source)
        recipe = Recipe(name, checkpoint, self._order.settings, self._order.trust_remote_code)
        repository = "/".join(source.partition("@")[0].split("/")[:2])
        implied = family_of(repository) if checkpoint.on_hub else None
        model, tokenizer = recipe.preview(self._order.family or implied)
        return _Entry(recipe, model, self._tokenizers.setdefault(tokenizer.definition, tokenizer))

    def _in_turn(self) -> Iterator[_Entry]:
        """While one is scored, the next one's weights are fetched."""
        entries = [entry for entry in self._entries if entry.model.name not in self.failures]
        for entry, following in zip_longest(entries, entries[1:]):
            if following and following.recipe.checkpoint.on_hub:
                checkpoints = entry.recipe.checkpoint, following.recipe.checkpoint
                _fetch(checkpoints[0])
                threading.Thread(target=_fetch, args=checkpoints[1:], daemon=True).start()
            yield entry

    def _cut(self, tokenizer: Tokenizer) -> list[CutSample]:
        if tokenizer not in self._windows:
            order = self._order
            with waiting("Tokenising", order.show_progress) as advance:
                cut = [CutSample(s, tokenizer, order.settings, advance) for s in order.samples]
            self._windows[tokenizer] = cut
        return self._windows[tokenizer]

    def _progress(self, entries: list[_Entry]) -> LadderProgress:
        work = 0
        for entry in entries:
            with self._surviving(entry.model.name):
                tokens = sum(sum(windows.targets) for windows in self._cut(entry.tokenizer))
                work += entry.model.total_params * tokens
        return LadderProgress(work, self._order.show_progress)

    def _jobs(self, entry: _Entry) -> list[Job]:
        checkpoint, order = entry.recipe.checkpoint, self._order
        model = replace(
            entry.model, weights=checkpoint.fingerprint(), file_bytes=checkpoint.stored_bytes()
        )
        checkpoint.note_copy_of_main()
        options = order.settings, entry.recipe.is_altered, order.refresh
        pairs = zip(order.samples, self._cut(entry.tokenizer), strict=True)
        return [Job(model, entry.tokenizer, sample, windows, *options) for sample, windows in pairs]

    def _measure(
        self, job: Job, score_shards: ScoreShards, progress: LadderProgress
    ) -> Measurement:
        with progress.job(str(job), sum(job.windows.targets), job.model.total_params) as advance:
            return measure(job, self._order.store, score_shards, self._runner.on_gpu, advance)

    def _base_pass(
        self, jobs: Sequence[Job], score_shards: ScoreShards, progress: LadderProgress
    ) -> BasePass:
        """Over the windows that any of `jobs` still lacks. The first of them is the base's own."""
        own, store, on_gpu = jobs[0], self._order.store, self._runner.on_gpu
        begun = [measure(job, store, None, on_gpu) for job in jobs]
        parts, tokens = missing_parts(begun), sum(own.windows.targets)
        with progress.job(str(own), tokens, own.model.total_params) as advance:

            def counted(shards: Iterable[list[Window]]) -> Generator[Scores, None, None]:
                with closing(score_shards(shards)) as results:
                    for scores in results:
                        advance(len(scores["rank"]), False)
                        yield scores

            advance(tokens - sum(sum(own.windows.targets[p.start : p.stop]) for p in parts), True)
            base_pass = BasePass(own.windows, parts, counted)
        measure(own, store, base_pass.replay, on_gpu)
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


def _fetch(checkpoint: Checkpoint) -> None:
    with suppress(Exception):  # It will fail again in its turn, and be reported then.
        checkpoint.weight_files()
