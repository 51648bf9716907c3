"""Brings one measurement to completion, scoring only what the store lacks."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import count
from pathlib import Path

from ranklaw.corpus import Sample
from ranklaw.errors import RanklawError, note
from ranklaw.scoring.kernels.ranks import Scores
from ranklaw.scoring.run.plan import plan_shards, window_ranges
from ranklaw.scoring.run.rows import shard_table
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.windows import Window, Windows
from ranklaw.store import CorpusInfo, Manifest, Measurement, ModelInfo, Settings, writing
from ranklaw.store.listing import readable_measurements

_LIBRARIES = ("ranklaw", "torch", "transformers", "tokenizers")
_TIES_TO_MENTION = 0.01

# Takes the windows of each shard, and gives each shard's scores in the same order.
ScoreShards = Callable[[Iterable[list[Window]]], Generator[Scores, None, None]]


@dataclass(frozen=True)
class Job:
    """One model on one sample."""

    model: ModelInfo
    tokenizer: Tokenizer
    sample: Sample
    windows: Windows
    settings: Settings


def measure(
    job: Job,
    store: Path,
    score_shards: ScoreShards,
    on_gpu: bool,
    advance: Callable[[int, bool], None] = lambda tokens, reused: None,
) -> Measurement:
    """`score_shards` is called only if shards are missing. `advance` hears of each one done."""
    if job.windows.highest_id >= job.model.vocab_size:
        raise RanklawError(
            f"{job.model.name} has {job.model.vocab_size} vocabulary entries, but its tokenizer "
            f"gives the id {job.windows.highest_id}. Use the tokenizer that it was trained with."
        )
    manifest = _manifest(job, readable_measurements(store))
    folder = store / manifest.folder_name
    with writing.locked(folder):
        relatives = [
            other
            for other in readable_measurements(store)
            if other.manifest.model.weights == job.model.weights
        ]
        # Its own plan comes first, to win ties: a resumed run must keep its shard boundaries.
        relatives.sort(key=lambda other: other.folder != folder)
        plans = [other.manifest.shards for other in relatives]
        plan = plan_shards(job.windows, job.model, job.settings.dtype, on_gpu, plans)
        manifest = replace(manifest, shards=plan)
        for other in relatives:
            if other.manifest.shards == plan and not other.missing_shards():
                manifest = replace(manifest, versions=other.manifest.versions)  # They scored it.
        measurement = writing.begin(folder, manifest, relatives)
        missing = measurement.missing_shards()
        advance(measurement.manifest.tokens - sum(plan[index].tokens for index in missing), True)
        if missing:
            _score_missing(job, measurement, score_shards, advance)
    return measurement


def _score_missing(
    job: Job,
    measurement: Measurement,
    score_shards: ScoreShards,
    advance: Callable[[int, bool], None],
) -> None:
    missing, parts = measurement.missing_shards(), window_ranges(measurement.manifest.shards)
    tied = tokens = 0
    with closing(score_shards(job.windows.load(parts[index]) for index in missing)) as results:
        for index, scores in zip(missing, results, strict=True):
            table = shard_table(job.windows.load(parts[index]), scores, job.tokenizer)
            writing.write_shard(measurement, index, table)
            tied, tokens = tied + int(scores.ties.count_nonzero()), tokens + len(table)
            advance(len(table), False)
    if tied > _TIES_TO_MENTION * tokens:
        note(
            f"{measurement}: {tied / tokens:.0%} of true tokens tie with other tokens, and ties "
            "count against the model. Its output head may be untrained or coarsely rounded."
        )


def _manifest(job: Job, existing: list[Measurement]) -> Manifest:
    sample = job.sample
    corpus = CorpusInfo(
        name=sample.name,
        source=sample.source,
        fields=list(sample.fields),
        seed=sample.seed,
        is_task=sample.is_task,
        documents=len(sample.documents),
        skipped=job.windows.skipped.total(),
        text=sample.fingerprint,
        windows=job.windows.fingerprint(range(len(job.windows))),
    )
    return Manifest(
        model=job.model,
        corpus=replace(corpus, name=_free_name(corpus, [m.manifest.corpus for m in existing])),
        settings=job.settings,
        shards=[],
        versions={library: version(library) for library in _LIBRARIES},
        requested=datetime.now(UTC).isoformat(timespec="microseconds"),
    )


def _free_name(corpus: CorpusInfo, existing: list[CorpusInfo]) -> str:
    """Two files called test.jsonl are two corpora, and the later must not hide the earlier."""

    def is_free(name: str) -> bool:
        holders = [other for other in existing if other.name == name]
        return not holders or any(
            other.text == corpus.text
            or (other.source, other.fields, other.is_task)
            == (corpus.source, corpus.fields, corpus.is_task)
            for other in holders
        )

    if is_free(corpus.name):
        return corpus.name
    name = next(filter(is_free, (f"{corpus.name}-{number}" for number in count(2))))
    note(f"The store has another corpus named {corpus.name}, so this one is called {name}.")
    return name
