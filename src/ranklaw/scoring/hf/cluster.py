"""Scores shards on Ray. The driver plans and writes; workers only compute, and share no disk."""

import os
import tempfile
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import ray
import torch

from ranklaw.errors import RanklawError, collected_notes, first_line, note
from ranklaw.host import prepare_process
from ranklaw.scoring.hf.checkpoint import Checkpoint
from ranklaw.scoring.hf.loading import Recipe
from ranklaw.scoring.hf.scorer import Scorer
from ranklaw.scoring.run.scores import Scores, ScoreShards
from ranklaw.scoring.text.window import Window

_USAGE_STATISTICS = "RAY_USAGE_STATS_ENABLED"
_RETRIES = 3
_CHUNK_BYTES = 1 << 26
_DEFAULT_CORES_PER_WORKER = 4
_TASKS_PER_WORKER = 2  # One running and one waiting, so that a worker is never idle.

# A checkpoint's files by name, each as references to its chunks in Ray's object store.
Parcel = dict[str, list[Any]]
Task = list[list[Window]]


@contextmanager
def connected(address: str, workers: int | None, device: str) -> Iterator["RayRunner"]:
    is_ours = not ray.is_initialized()
    if is_ours:
        options = {"include_dashboard": False} if address == "local" else {}
        try:
            with _without_usage_statistics():
                ray.init(address, logging_level="error", log_to_driver=False, **options)
        except (OSError, ValueError, RuntimeError) as error:
            raise RanklawError(
                f"Cannot join Ray at {address} ({first_line(error)}). "
                "Give the HOST:PORT that `ray start --head` printed, or use --ray local."
            ) from error
    try:
        yield RayRunner(
            [node["Resources"] for node in ray.nodes() if node["Alive"]], workers, device
        )
    finally:
        if is_ours:
            ray.shutdown()


@contextmanager
def _without_usage_statistics() -> Iterator[None]:
    """Ray's only switch is a variable, which the processes that it starts inherit."""
    before = os.environ.get(_USAGE_STATISTICS)
    os.environ[_USAGE_STATISTICS] = "0"
    try:
        yield
    finally:
        if before is None:
            del os.environ[_USAGE_STATISTICS]
        else:
            os.environ[_USAGE_STATISTICS] = before


def share_out(nodes: list[dict[str, float]], resource: str, workers: int | None) -> tuple[int, int]:
    """The number of workers, and the GPUs or cores of each. No worker spans two nodes."""
    amounts = [int(node.get(resource, 0)) for node in nodes]

    def fitting(each: int) -> int:
        return sum(amount // each for amount in amounts)

    if fitting(1) < (workers or 1):
        raise RanklawError(
            f"The Ray cluster has {fitting(1)} {resource}s, too few for {workers or 1} worker(s). "
            "Lower --workers, change --device, or add nodes."
        )
    if workers is None:
        each = 1 if resource == "GPU" else min(_DEFAULT_CORES_PER_WORKER, *filter(None, amounts))
        return fitting(each), each
    return workers, max(each for each in range(1, max(amounts) + 1) if fitting(each) >= workers)


class RayRunner:
    def __init__(self, nodes: list[dict[str, float]], workers: int | None, device: str) -> None:
        if device not in ("auto", "cpu", "cuda"):
            raise RanklawError(f"Ray assigns devices itself. Use --device auto, not {device}.")
        self.on_gpu = device == "cuda" or (device == "auto" and any("GPU" in n for n in nodes))
        self._workers, self._each = share_out(nodes, "GPU" if self.on_gpu else "CPU", workers)

    @contextmanager
    def serving(self, recipe: Recipe) -> Iterator[ScoreShards]:
        actors: list[Any] = []
        parcels: list[Parcel] = []  # Held to the end, for workers that Ray restarts.

        def score_shards(shards: Iterable[list[Window]]) -> Generator[Scores, None, None]:
            if not actors:
                checkpoint = recipe.checkpoint
                parcels.extend(_pack(part) for part in (checkpoint, checkpoint.base) if part)
                actors.extend(self._start(recipe, parcels) for _ in range(self._workers))
            # A core works through one batch at a time, so a task brings a shard for each.
            tasks = _in_groups(shards, 1 if self.on_gpu else self._each)
            return _distribute(actors, tasks, recipe.name)

        try:
            yield score_shards
        finally:
            for actor in actors:
                ray.kill(actor)

    def _start(self, recipe: Recipe, parcels: list[Parcel]) -> Any:
        cores, gpus = (0, self._each) if self.on_gpu else (self._each, 0)
        actor = ray.remote(
            num_cpus=cores, num_gpus=gpus, max_restarts=_RETRIES, max_task_retries=_RETRIES
        )(Worker)
        return actor.remote(recipe, parcels, "cuda" if self.on_gpu else "cpu", cores or 1)


class Worker:
    def __init__(self, recipe: Recipe, parcels: list[Parcel], device: str, cores: int) -> None:
        prepare_process()
        torch.set_num_threads(cores)
        self._recipe, self._parcels, self._device = recipe, parcels, device
        self._scorer: Scorer | None = None

    def score(self, shards: Task) -> tuple[list[Scores], list[str]]:
        """Each shard's scores, and the notes that the driver should pass on."""
        with collected_notes() as notes:
            # Loading waits for the first shard, because Ray hides the errors of a constructor.
            self._scorer = self._scorer or self._load()
            scores = list(self._scorer.score(shards))
        return scores, notes

    def _load(self) -> Scorer:
        with tempfile.TemporaryDirectory(prefix="ranklaw-") as scratch:
            checkpoint = None
            for number, parcel in reversed(list(enumerate(self._parcels))):
                folder = _unpack(parcel, Path(scratch, str(number)))
                checkpoint = Checkpoint(self._recipe.name, folder, base=checkpoint)
            assert checkpoint
            return replace(self._recipe, checkpoint=checkpoint).scorer(self._device)


def _in_groups(shards: Iterable[list[Window]], size: int) -> Iterator[Task]:
    remaining = iter(shards)
    while task := list(islice(remaining, size)):
        yield task


def _distribute(
    actors: list[Any], tasks: Iterable[Task], name: str
) -> Generator[Scores, None, None]:
    """Send each task to the least busy worker, and give the results in order."""
    sent: deque[Any] = deque()
    busy: dict[Any, int] = {}
    for task in tasks:
        while len(sent) >= _TASKS_PER_WORKER * len(actors):
            yield from _receive(sent.popleft(), name)
        unfinished = ray.wait(list(busy), num_returns=len(busy), timeout=0)[1] if busy else []
        busy = {result: busy[result] for result in unfinished}
        worker = min(range(len(actors)), key=list(busy.values()).count)
        sent.append(actors[worker].score.remote(task))
        busy[sent[-1]] = worker
    for result in sent:
        yield from _receive(result, name)


def _receive(result: Any, name: str) -> list[Scores]:
    scores: list[Scores]
    try:
        scores, notes = ray.get(result)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None) or error
        if isinstance(cause, RanklawError):
            raise RanklawError(str(cause)) from None
        raise RanklawError(
            f"A Ray worker failed on {name} ({first_line(cause)}). Check that every node has "
            "ranklaw installed and enough memory, then repeat the command to resume."
        ) from error
    for message in notes:
        note(message)
    return scores


def _pack(checkpoint: Checkpoint) -> Parcel:
    parcel: Parcel = {}
    for path in checkpoint.files():
        with path.open("rb") as file:
            parcel[path.name] = []
            while chunk := file.read(_CHUNK_BYTES):
                parcel[path.name].append(ray.put(chunk))
    return parcel


def _unpack(parcel: Parcel, folder: Path) -> Path:
    folder.mkdir()
    for name, chunks in parcel.items():
        with (folder / name).open("wb") as file:
            file.writelines(map(ray.get, chunks))
    return folder
