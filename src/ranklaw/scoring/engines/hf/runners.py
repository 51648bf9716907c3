"""Where models run. cluster.py has the other place, which is Ray."""

import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Protocol

from ranklaw.scoring.engines.hf.devices import choose_device
from ranklaw.scoring.engines.hf.loading import Recipe
from ranklaw.scoring.kernels.ranks import Head
from ranklaw.scoring.run.scores import ScoreShards

_BYTES_WORTH_COLLECTING = 1 << 26


@dataclass(frozen=True)
class Served:
    score: ScoreShards
    head: Callable[[], Head | None]


class Runner(Protocol):
    on_gpu: bool

    def serving(self, recipe: Recipe) -> AbstractContextManager[Served]:
        """Loads the model on first use, and frees it at the end."""


class LocalRunner:
    def __init__(self, device: str, threads: int | None) -> None:
        self._device, self._threads = choose_device(device), threads
        self.on_gpu = self._device.startswith(("cuda", "xpu"))

    @contextmanager
    def serving(self, recipe: Recipe) -> Iterator[Served]:
        scorer = cache(lambda: recipe.scorer(self._device))
        try:
            yield Served(
                lambda shards: scorer().score(shards, self._threads), lambda: scorer().head
            )
        finally:
            was_loaded = scorer.cache_info().currsize
            scorer.cache_clear()
            # A model refers to itself, so only a full collection frees it, which takes a while.
            if was_loaded and recipe.checkpoint.stored_bytes() > _BYTES_WORTH_COLLECTING:
                gc.collect()
