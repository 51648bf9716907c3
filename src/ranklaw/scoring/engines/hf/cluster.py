"""Scores shards on Ray. The driver plans and writes; workers only compute, and share no disk."""

import os
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, product
from typing import Any

import ray

from ranklaw.errors import RanklawError, first_line, note
from ranklaw.scoring.engines.hf.loading import Loader
from ranklaw.scoring.engines.hf.worker import Parcel, Worker
from ranklaw.scoring.run.engine import Served
from ranklaw.scoring.run.scores import Scores
from ranklaw.scoring.text.window import Window

_USAGE_STATISTICS = "RAY_USAGE_STATS_ENABLED"
_RETRIES = 3
_DEFAULT_CORES_PER_WORKER = 4
_TASKS_PER_WORKER = 2  # One running and one waiting, so that a worker is never idle.
_SECONDS_OF_PATIENCE = 45

Resources = dict[str, float]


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
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        yield RayRunner(plan_workers(nodes, _room_to_grow(), workers, device))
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


def _room_to_grow() -> Resources:
    """The most that an autoscaler may provide. Ray has no public way to ask."""
    state = ray._private.state.state
    return getattr(state, "get_max_resources_from_cluster_config", dict)() or {}


@dataclass(frozen=True)
class WorkerPlan:
    resource: str
    workers: int
    each: int  # GPUs or cores. No worker spans two nodes.


def plan_workers(
    nodes: list[Resources], limits: Resources, workers: int | None, device: str
) -> WorkerPlan:
    if device.startswith("cuda:"):
        raise RanklawError(f"Ray assigns devices itself. Use --device auto, not {device}.")
    has_gpus = any(part.get("GPU") for part in [*nodes, limits])
    resource = "CPU" if device == "cpu" or (device == "auto" and not has_gpus) else "GPU"
    amounts = [int(node.get(resource, 0)) for node in nodes]

    def fitting(each: int) -> int:
        return sum(amount // each for amount in amounts)

    if fitting(1) < (workers or 1):
        if limits.get(resource, 0) >= (workers or 1):
            return WorkerPlan(resource, workers or 1, 1)
        raise RanklawError(
            f"The Ray cluster has {fitting(1)} {resource}s, too few for {workers or 1} worker(s). "
            "Lower --workers, change --device, or add nodes."
        )
    if workers is None:
        each = 1 if resource == "GPU" else min(_DEFAULT_CORES_PER_WORKER, *filter(None, amounts))
        return WorkerPlan(resource, fitting(each), each)
    return WorkerPlan(
        resource, workers, max(n for n in range(1, max(amounts) + 1) if fitting(n) >= workers)
    )


class RayRunner:
    def __init__(self, plan: WorkerPlan) -> None:
        self._plan, self.on_gpu = plan, plan.resource == "GPU"

    @contextmanager
    def serving(self, loader: Loader) -> Iterator[Served]:
        cores, gpus = (0, self._plan.each) if self.on_gpu else (self._plan.each, 0)

        @cache
        def pool() -> _Pool:
            # A fresh copy holds no parsed configuration, whose class only the driver may have.
            parts = loader.checkpoint, loader.checkpoint.base
            arguments = ray.put(replace(loader)), [Parcel.of(part) for part in parts if part]
            actor = ray.remote(num_cpus=cores, num_gpus=gpus)(Worker)
            device = "auto" if self.on_gpu else "cpu"  # Only the worker knows what its GPU is.
            return _Pool(
                lambda: actor.remote(*arguments, device, cores or 1), self._plan, loader.name
            )

        def score(shards: Iterable[list[Window]]) -> Generator[Scores, None, None]:
            # A core works through one batch at a time, so a task brings a shard for each.
            remaining = iter(shards)
            return pool().map("score", iter(lambda: list(islice(remaining, cores or 1)), []))

        try:
            yield Served(score, lambda: next(pool().map("reference", [None])))
        finally:
            if pool.cache_info().currsize:
                pool().close()


class _Pool:
    """Only workers that have started get tasks, so one that never does holds nothing up."""

    def __init__(self, start: Callable[[], Any], plan: WorkerPlan, name: str) -> None:
        self._start, self._plan, self._name = start, plan, name
        self._ready: list[Any] = []
        self._starting: dict[Any, Any] = {}  # From the answer that it is ready to the worker.
        self._deaths = 0  # Since the last result.
        for _ in range(plan.workers):
            self._add_worker()

    def close(self) -> None:
        for worker in [*self._ready, *self._starting.values()]:
            ray.kill(worker)

    def map(self, method: str, tasks: Iterable[Any]) -> Generator[Any, None, None]:
        """The results of each task, in order."""
        numbered, given = enumerate(tasks), 0
        queue = deque(islice(numbered, 2 * _TASKS_PER_WORKER * self._plan.workers))
        running: dict[Any, tuple[Any, tuple[int, Any]]] = {}
        results: dict[int, list[Any]] = {}
        while queue or running:
            load = Counter(worker for worker, _ in running.values())
            for level, worker in product(range(_TASKS_PER_WORKER), self._ready):
                if queue and load[worker] <= level:
                    task = queue.popleft()
                    running[getattr(worker, method).remote(task[1])] = worker, task
            if (answer := self._next_answer(list(running))) is None:
                continue
            worker, task = running.pop(answer)
            if (received := self._receive(answer, worker)) is None:
                queue.appendleft(task)
                continue
            results[task[0]], notes = received
            for message in notes:
                note(message)
            while given in results:
                yield from results.pop(given)
                queue.extend(islice(numbered, 1))
                given += 1

    def _next_answer(self, running: list[Any]) -> Any:
        """None if a worker became ready instead, or nothing happened for a while."""
        done, _ = ray.wait([*self._starting, *running], timeout=_SECONDS_OF_PATIENCE)
        if not done and not self._ready:
            note(
                f"Waiting for Ray to find {self._plan.each} free {self._plan.resource}(s) on one "
                "node. Another job may hold them, or a node may be starting. See `ray status`."
            )
        if not done or done[0] in running:
            return done[0] if done else None
        worker = self._starting.pop(done[0])
        self._ready.append(worker)
        self._receive(done[0], worker)
        return None

    def _receive(self, answer: Any, worker: Any) -> Any:
        """None if the worker died, in which case another is asked for."""
        try:
            result = ray.get(answer)
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None) or error
            if isinstance(cause, RanklawError):
                raise RanklawError(str(cause)) from None
            self._deaths += worker in self._ready
            is_fault = isinstance(error, ray.exceptions.RayTaskError)
            if is_fault or self._deaths > _RETRIES * self._plan.workers:
                raise RanklawError(
                    f"A Ray worker failed on {self._name} ({first_line(cause)}). Check that every "
                    "node has ranklaw and enough memory, then repeat the command to resume."
                ) from error
            if worker in self._ready:
                self._ready.remove(worker)
                ray.kill(worker)
                self._add_worker()
            return None
        if result is not None:
            self._deaths = 0
        return result

    def _add_worker(self) -> None:
        worker = self._start()
        self._starting[worker.ready.remote()] = worker
