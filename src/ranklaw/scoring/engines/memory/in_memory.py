"""Scores a model that is already in memory, and leaves it as it was."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

from ranklaw.corpus import Corpus, Sample, draw_samples
from ranklaw.errors import RanklawError
from ranklaw.options.scoring import ScoringOptions
from ranklaw.scoring.engines.memory import distributed
from ranklaw.scoring.engines.memory.any_model import AnyModel
from ranklaw.scoring.engines.memory.pretrained import Pretrained, is_pretrained
from ranklaw.scoring.engines.memory.state import evaluating, kept_random_state, unwrapped
from ranklaw.scoring.engines.memory.tokenizer import as_tokenizer
from ranklaw.scoring.run.job import Job
from ranklaw.scoring.run.resuming import measure
from ranklaw.scoring.run.scores import Scores, ScoreShards
from ranklaw.scoring.text.cut_sample import CutSample
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.window import Window
from ranklaw.store import Measurement, Settings

Result = TypeVar("Result")


class InMemory:
    """Reads and tokenises the corpora once, for a model whose weights may go on changing."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        corpora: list[Corpus],
        options: ScoringOptions,
        params: int | None = None,
    ) -> None:
        self._given_tokenizer, self._corpora = tokenizer, corpora
        self._options, self._params = options, params
        Settings.of(options)  # Refuses bad ones before the model runs.
        self.use(model)

    def use(self, model: Any) -> None:
        if not callable(model):
            raise RanklawError("This takes a model in memory. For a name or a folder, use score.")
        model = unwrapped(model)
        self._model: Pretrained | AnyModel
        if is_pretrained(model):
            self._model = Pretrained(model, self._given_tokenizer)
        else:
            with kept_random_state():
                self._model = AnyModel(model, self._options.context)
        self._model.limit.check("The model", self._options.context)
        is_short = self._model.dtype.itemsize == 2
        dtype: Any = str(self._model.dtype).removeprefix("torch.") if is_short else "float32"
        settings = Settings.of(replace(self._options, dtype=dtype))
        self._settings = replace(settings, engine=self._model.engine)

    @property
    def is_sharded(self) -> bool:
        return distributed.is_sharded(self._model.module)

    def measure(
        self,
        store: Path,
        read: Callable[[list[Measurement]], Result],
        together: bool,
        **identity: Any,
    ) -> Result:
        """`identity` has the model's name and family, and may have its step and training tokens.

        `together` means that every rank makes this call. Only the first writes, and calls `read`.
        """
        scorer = cache(lambda: self._model.scorer(identity["name"], self._settings))

        def score(shards: Iterable[list[Window]]) -> Generator[Scores, None, None]:
            yield from scorer()(shards)

        def lead(score_shards: ScoreShards) -> Result:
            return read([measure(job, store, score_shards) for job in self._jobs(**identity)])

        with self._running():
            return distributed.on_all_ranks(lead, score) if together else lead(score)

    def try_out(self, together: bool) -> int:
        """Reads the corpora, checks their ids and scores the longest window. Gives the size."""

        def prepare() -> tuple[Window, int]:
            jobs = self._jobs("The model", None)
            for job in jobs:
                job.check_ids()
            windows = (job.windows.longest_window() for job in jobs)
            return max(windows, key=lambda window: len(window.ids)), jobs[0].model.params

        with self._running():
            longest, params = self.on_first_rank(prepare) if together else prepare()
            list(self._model.scorer("The model", self._settings)([[longest]]))
        return params

    def on_first_rank(self, work: Callable[[], Result]) -> Result:
        """Every rank must call it, and gets the first one's result or error."""
        return distributed.on_all_ranks(lambda _: work(), cast(ScoreShards, None))

    @cached_property
    def samples(self) -> list[Sample]:
        return [cut.sample for cut in self._cut]

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return as_tokenizer(self._given_tokenizer)

    @cached_property
    def _cut(self) -> list[CutSample]:
        tokenizer, samples = self._tokenizer, draw_samples(self._corpora)
        return [CutSample(sample, tokenizer, self._settings_for(sample)) for sample in samples]

    @contextmanager
    def _running(self) -> Iterator[None]:
        module = self._model.module
        with (
            kept_random_state(),
            distributed.whole_weights(module),
            evaluating(module),
            self._model.running(),
        ):
            yield

    def _settings_for(self, sample: Sample) -> Settings:
        return self._model.limit.settings_for(sample, self._settings, self._options)

    def _jobs(self, name: str, family: str | None, **progress: Any) -> list[Job]:
        info = replace(self._model.described(self._tokenizer, name, family), **progress)
        if self._params is not None:
            outer = info.total_params - info.params
            info = replace(info, params=self._params, total_params=self._params + outer)
        on_gpu = any(weight.is_cuda for weight in self._model.module.parameters())
        return [
            Job(info, self._tokenizer, cut, self._settings_for(cut.sample), True, on_gpu)
            for cut in self._cut
        ]
