"""Runs a base model once, and keeps what every other model's divergence from it needs."""

from collections import deque
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace
from operator import ne

from ranklaw.errors import RanklawError, note
from ranklaw.scoring.run.engine import Prepared
from ranklaw.scoring.run.job import Job
from ranklaw.scoring.run.scores import Scores, ScoreShards, base_column, join, split
from ranklaw.scoring.text.cut_sample import CutSample
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.window import Window
from ranklaw.spool import Spool
from ranklaw.store.manifest import fingerprint

_COPIED = ("logprob", "top_token_id")


class BasePass:
    """The base's scores and its head's input for some windows, in a temporary file."""

    def __init__(self, windows: CutSample, parts: list[range], score_shards: ScoreShards) -> None:
        self._places: dict[tuple[int, int | None, int], int] = {}

        def by_window() -> Generator[Scores, None, None]:
            with closing(score_shards(map(windows.load, parts))) as results:
                for part, scores in zip(parts, results, strict=True):
                    shard = windows.load(part)
                    for window, own in zip(
                        shard, split(scores, [w.targets for w in shard]), strict=True
                    ):
                        self._places[_key(window)] = len(self._places)
                        yield own

        self._spool = Spool(by_window() if parts else ())

    def __len__(self) -> int:
        return len(self._spool)

    def replay(self, shards: Iterable[list[Window]]) -> Generator[Scores, None, None]:
        """The base's own scores, for its own measurement."""
        for shard in shards:
            scores = join([self._of(window) for window in shard])
            yield {name: column for name, column in scores.items() if name != "hidden"}

    def beside(self, score_shards: ScoreShards) -> ScoreShards:
        """Gives each window its base, and each shard's scores the base's own."""

        def score(shards: Iterable[list[Window]]) -> Generator[Scores, None, None]:
            copied: deque[Scores] = deque()

            def with_base(shard: list[Window]) -> list[Window]:
                windows = [replace(window, base=self._of(window)) for window in shard]
                copied.append({f"base_{name}": base_column(windows, name) for name in _COPIED})
                return windows

            with closing(score_shards(map(with_base, shards))) as results:
                for scores in results:
                    yield scores | copied.popleft()

        return score

    def _of(self, window: Window) -> Scores:
        if _key(window) not in self._places:
            raise RanklawError("The store changed while the base ran. Repeat the command.")
        return self._spool[self._places[_key(window)]]


def beside_base(job: Job, prepared: Prepared, base_job: Job) -> Job:
    """The job as a divergence from the base, whose identity covers how the base was run."""
    base, settings = base_job.model, base_job.settings
    if base.weights == job.model.weights and settings.dtype == job.settings.dtype != "float32":
        raise RanklawError(
            f"The base has the weights of {job.model.name} and is run alike, so nothing differs. "
            "For what a precision costs, drop --dtype and write BASE MODEL:bfloat16."
        )
    templates = (one.original.chat_template for one in (prepared.tokenizer, job.tokenizer))
    if job.sample.documents[0].conversation and ne(*templates):
        note(f"{job.model.name} reads chats as the base's template renders them, not as its own.")
    if settings != job.settings:
        name = base.name if settings.variant == "float32" else f"{base.name}:{settings.variant}"
        base = replace(base, name=name, weights=fingerprint(base.weights, str(settings)))
    return replace(job, base=base)


def check_same_tokens(base: Tokenizer, other: Tokenizer) -> None:
    """One may have tokens added at the end, as an instruct model or a GGUF file often has."""
    fewer, more = sorted([base.vocabulary, other.vocabulary], key=len)
    fewer = {text: token for text, token in fewer.items() if not text.startswith("[PAD")}
    if not fewer.items() <= more.items():
        raise RanklawError(
            f"{other.model_name} and {base.model_name} have different tokenizers, so their "
            "distributions cannot be set side by side. Score both, and use `ranklaw compare`."
        )


def _key(window: Window) -> tuple[int, int | None, int]:
    return window.document, window.choice, window.position
