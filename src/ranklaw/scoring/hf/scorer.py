"""Runs one loaded model over windows: batches, threads, and recovery from a full device."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from typing import Any

import torch

from ranklaw.errors import RanklawError, note
from ranklaw.scoring.hf import adapters, head
from ranklaw.scoring.hf.devices import enter_device
from ranklaw.scoring.hf.precision import float32_head, full_float32
from ranklaw.scoring.kernels.ranks import score_hidden, score_logits
from ranklaw.scoring.run.scores import Scores, join, split
from ranklaw.scoring.text.window import Window
from ranklaw.store import Settings

# Tokens per batch, padding included.
CPU_BATCH_TOKENS = 1024
GPU_BATCH_TOKENS = 16384
_PADDING_SHARE = 0.04
_CPU = torch.device("cpu")

_Batches = list[tuple[list[int], Future[list[Scores]]]]


class Scorer:
    """Scores with a model that is in evaluation mode. It leaves no hook behind."""

    def __init__(self, model: Any, name: str, settings: Settings) -> None:
        self._model, self._name = model, name
        ids = head.probe_ids(model, settings.context)
        self._device = next((p.device for p in model.parameters() if not p.is_meta), _CPU)
        with torch.no_grad(), full_float32(), torch.autocast(self._device.type, enabled=False):
            head.check_model(model, ids, name)
            self.head = None if settings.plain else head.find_head(model, ids)
        on_cpu = self._device == _CPU
        self._batch_tokens = CPU_BATCH_TOKENS if on_cpu else GPU_BATCH_TOKENS
        # Small products use several cores badly, so on a CPU each core takes its own batch.
        self._is_parallel = on_cpu
        if self.head is None and not settings.plain:
            note(
                f"{name} has an output head that cannot be tiled, so its own logits are used. "
                "That is slower, and takes more memory."
            )
        if getattr(model, "is_loaded_in_8bit", False):
            note(
                f"{name} has 8-bit layers, whose ranks depend on the batch. "
                "Each window is scored on its own."
            )
        if self.head is None or _changes_while_running(model):
            self._batch_tokens, self._is_parallel = 1, False

    def score(
        self, shards: Iterable[list[Window]], cores: int | None = None
    ) -> Generator[Scores, None, None]:
        """The scores of each shard's targets. Batches never span shards, so resuming is exact."""
        with ExitStack() as stack:
            stack.enter_context(full_float32())
            at_head = float32_head if self.head is None else head.stopped_at_head
            stack.enter_context(at_head(self._model))
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            cores = cores or torch.get_num_threads()
            threads, each = (cores, 1) if self._is_parallel else (1, cores)
            pool = ThreadPoolExecutor(threads, "ranklaw", self._start_thread, (each,))
            stack.callback(pool.shutdown, cancel_futures=True)
            queued: deque[_Batches] = deque()
            for windows in shards:
                queued.append(
                    [
                        (
                            batch,
                            pool.submit(
                                copy_context().run, self._score_batch, [windows[i] for i in batch]
                            ),
                        )
                        for batch in self._batches(windows)
                    ]
                )
                # Wait for a shard only once later ones can keep every thread busy.
                while sum(map(len, queued)) - len(queued[0]) >= threads:
                    yield _collect(queued.popleft())
            yield from map(_collect, queued)

    def _start_thread(self, cores: int) -> None:
        torch.set_num_threads(cores)
        enter_device(self._device)

    def _batches(self, windows: list[Window]) -> Iterator[list[int]]:
        """Longest first, within the token budget, and with little padding."""
        batch: list[int] = []
        width = padding = 0
        for index in sorted(range(len(windows)), key=lambda i: -len(windows[i].ids)):
            length = len(windows[index].ids) - 1
            padding += width - length
            too_large = (len(batch) + 1) * width > self._batch_tokens
            if batch and (too_large or padding > _PADDING_SHARE * self._batch_tokens):
                yield batch
                batch = []
            if not batch:
                width, padding = length, 0
            batch.append(index)
        yield batch

    def _score_batch(self, windows: list[Window]) -> list[Scores]:
        tokens = len(windows) * (len(windows[0].ids) - 1)
        if len(windows) == 1 or tokens <= self._batch_tokens:
            try:
                return self._run(windows)
            except RuntimeError as error:
                if "out of memory" not in str(error):  # MPS has no exception class for it.
                    raise
            if len(windows) == 1:
                raise RanklawError(
                    f"{self._name} runs out of device memory on a single window. "
                    "Lower --context, or use --dtype bfloat16 or --device cpu."
                )
            self._batch_tokens = tokens // 2
            note(f"{self._name} ran out of device memory, and goes on with smaller batches.")
        half = len(windows) // 2
        return self._score_batch(windows[:half]) + self._score_batch(windows[half:])

    @torch.no_grad()
    def _run(self, windows: list[Window]) -> list[Scores]:
        ids = torch.zeros(len(windows), len(windows[0].ids), dtype=torch.int64)
        is_target = torch.zeros_like(ids, dtype=torch.bool)
        for row, window in enumerate(windows):
            length = len(window.ids)
            ids[row, :length] = torch.from_numpy(window.ids.copy())
            is_target[row, window.places] = True
        inputs, predicts, targets = ids[:, :-1], is_target[:, 1:], ids[is_target]
        if _has_dynamic_rope(self._model):  # It keeps the last window's scale, until a short one.
            (head.own_logits if self.head is None else head.head_input)(self._model, ids[:1, :1])
        if self.head is None:
            logits = head.own_logits(self._model, inputs)[predicts]
            total, scores = logits.amax(1).sum(dtype=torch.float32), score_logits(logits, targets)
        else:
            hidden = head.head_input(self._model, inputs)[predicts]
            total = hidden.sum(dtype=torch.float32)
            scores = score_hidden(self.head, hidden, targets)
        if not (total.isfinite() and scores["logprob"].isfinite().all()):
            dtype = str(self._model.dtype).removeprefix("torch.")
            raise RanklawError(
                f"{self._name} gives NaN or infinite logits in {dtype}, so it has no ranks. "
                "Use --dtype float32. If that fails too, its weights are broken."
            )
        arrays = {name: column.cpu().numpy() for name, column in scores.items()}
        return split(arrays, [window.targets for window in windows])


def _collect(batches: _Batches) -> Scores:
    by_window = {
        index: scores
        for batch, future in batches
        for index, scores in zip(batch, future.result(), strict=True)
    }
    return join([by_window[index] for index in sorted(by_window)])


def _changes_while_running(model: Any) -> bool:
    """Some layers follow what the batch holds, and offloaded ones come and go."""
    is_offloaded = any(parameter.is_meta for parameter in model.parameters())
    is_8_bit = getattr(model, "is_loaded_in_8bit", False)
    return _has_dynamic_rope(model) or is_offloaded or is_8_bit or not adapters.is_stateless(model)


def _has_dynamic_rope(model: Any) -> bool:
    rope = str(getattr(model.config.get_text_config(), "rope_parameters", ""))
    return "dynamic" in rope or "longrope" in rope
