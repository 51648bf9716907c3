"""transformers as an engine, in this process or on Ray."""

import gc
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from typing import Protocol

from ranklaw.errors import RanklawError
from ranklaw.options.scoring import ScoringOptions
from ranklaw.scoring.engines.hf.devices import choose_device
from ranklaw.scoring.engines.hf.loading import Loader
from ranklaw.scoring.kernels.head import Reference
from ranklaw.scoring.run.engine import ALONE, Prepare, Prepared, Role, Served
from ranklaw.store.manifest import ModelInfo, Settings

_BYTES_WORTH_COLLECTING = 1 << 26


class Runner(Protocol):
    on_gpu: bool

    def serving(self, loader: Loader) -> AbstractContextManager[Served]: ...


@contextmanager
def started(options: ScoringOptions) -> Iterator[Prepare]:
    if not options.ray:
        yield partial(_Model, options, LocalRunner(options.device, options.workers))
        return
    from ranklaw.scoring.engines.hf.cluster import connected

    with connected(options.ray, options.workers, options.device) as runner:
        yield partial(_Model, options, runner)


class _Model(Prepared):
    def __init__(
        self, options: ScoringOptions, runner: Runner, name: str, source: str, settings: Settings
    ) -> None:
        loader = Loader.locate(name, source, settings, options.trust_remote_code)
        self._loader, self._runner = loader, runner
        self.model, self.tokenizer = loader.preview()
        self.settings, self.is_altered = loader.settings, loader.is_altered
        self.on_gpu, self.context_limit = runner.on_gpu, loader.context_limit(self.tokenizer)

    def fetch(self) -> None:
        with suppress(Exception):
            self._loader.checkpoint.weight_files()

    def identified(self) -> ModelInfo:
        return self._loader.checkpoint.identify(self.model)

    def serving(self, settings: Settings, role: Role = ALONE) -> AbstractContextManager[Served]:
        if not isinstance(role.reference, Reference | None):
            raise RanklawError(
                f"{self.model.name} runs in transformers, which cannot diverge from a base that "
                "runs in llama.cpp. Swap the two, or run both in one engine."
            )
        return self._runner.serving(replace(self._loader, settings=settings, role=role))


class LocalRunner:
    def __init__(self, device: str, threads: int | None) -> None:
        self._device, self._threads = choose_device(device), threads
        self.on_gpu = self._device.startswith(("cuda", "xpu"))

    @contextmanager
    def serving(self, loader: Loader) -> Iterator[Served]:
        scorer = cache(lambda: loader.scorer(self._device))
        try:
            yield Served(
                lambda shards: scorer().score(shards, self._threads), lambda: scorer().reference
            )
        finally:
            was_loaded = scorer.cache_info().currsize
            scorer.cache_clear()
            # A model refers to itself, so only a full collection frees it, which takes a while.
            if was_loaded and loader.checkpoint.stored_bytes() > _BYTES_WORTH_COLLECTING:
                gc.collect()
