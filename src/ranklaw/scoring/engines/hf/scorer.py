"""Runs one loaded model over windows: batches, threads, and recovery from a full device."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ranklaw.errors import RanklawError, note
from ranklaw.scoring.engines.hf import adapters, head
from ranklaw.scoring.engines.hf.devices import enter_device
from ranklaw.scoring.engines.hf.precision import float32_head, full_float32
from ranklaw.scoring.engines.hf.sharing import Sharing, has_shared_text, shared_batches
from ranklaw.scoring.kernels.divergence import Side, diverge
from ranklaw.scoring.kernels.ranks import Columns, Head, score_hidden, score_logits
from ranklaw.scoring.run.engine import Role
from ranklaw.scoring.run.scores import Scores, join, split
from ranklaw.scoring.text.window import Window
from ranklaw.store import Settings

# Tokens per batch, padding included.
CPU_BATCH_TOKENS = 1024
GPU_BATCH_TOKENS = 16384
_PADDING_SHARE = 0.04
_LONGEST_SHARED_ROW = 2048  # Its mask grows as the square of this.
_CPU = torch.device("cpu")


_Batches = list[tuple[list[int], Future[list[Scores]]]]


class Scorer:
    """Scores with a model that is in evaluation mode. It leaves no hook behind."""

    def __init__(self, model: Any, name: str, settings: Settings, role: Role = None) -> None:
        self._model, self._name = model, name
        ids = head.probe_ids(model, settings.context)
        self._device = next((p.device for p in model.parameters() if not p.is_meta), _CPU)
        with torch.no_grad(), full_float32(), torch.autocast(self._device.type, enabled=False):
            head.check_model(model, ids, name)
            self.head = None if settings.plain else head.find_head(model, ids)
        if role and self.head is None:
            raise RanklawError(
                f"Divergence tiles both output heads, and that of {name} cannot be tiled. Drop "
                "--plain, and use a model whose head is neither offloaded nor quantised."
            )
        self._is_base = role == "base"
        self._base_head = (
            role.to(self.head.weight.device) if self.head and isinstance(role, Head) else None
        )
        self._sharing = Sharing(model, self._device)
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
            self._batch_tokens, self._is_parallel, self._sharing.works = 1, False, False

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

            def submit(batch: list[int], windows: list[Window]) -> tuple[list[int], Future[Any]]:
                chosen = [windows[index] for index in batch]
                return batch, pool.submit(copy_context().run, self._score_batch, chosen)

            queued: deque[_Batches] = deque()
            for windows in shards:
                queued.append([submit(batch, windows) for batch in self._batches(windows)])
                # Wait for a shard only once later ones can keep every thread busy.
                while sum(map(len, queued)) - len(queued[0]) >= threads:
                    yield _collect(queued.popleft())
            yield from map(_collect, queued)

    def _start_thread(self, cores: int) -> None:
        torch.set_num_threads(cores)
        enter_device(self._device)

    def _batches(self, windows: list[Window]) -> Iterator[list[int]]:
        if self._sharing.works and any(map(has_shared_text, windows)):
            return shared_batches(windows, min(self._batch_tokens // 2, _LONGEST_SHARED_ROW))
        return _by_length(windows, self._batch_tokens)

    def _score_batch(self, windows: list[Window]) -> list[Scores]:
        tokens = len(windows) * (max(len(window.ids) for window in windows) - 1)
        is_shared = self._sharing.works and has_shared_text(windows[0])
        if len(windows) == 1 or tokens <= self._batch_tokens or is_shared:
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
            self._batch_tokens = min(self._batch_tokens, tokens) // 2
            note(f"{self._name} ran out of device memory, and goes on with smaller batches.")
        half = len(windows) // 2
        return self._score_batch(windows[:half]) + self._score_batch(windows[half:])

    @torch.no_grad()
    def _run(self, windows: list[Window]) -> list[Scores]:
        targets = torch.from_numpy(np.concatenate([window.target_ids for window in windows])).long()
        if self.head is None:
            logits = self._padded(head.own_logits, windows)
            total, scores = logits.amax(1).sum(dtype=torch.float32), score_logits(logits, targets)
        else:
            hidden = self._sharing.hidden(windows) if has_shared_text(windows[0]) else None
            hidden = self._padded(head.head_input, windows) if hidden is None else hidden
            hidden = hidden.to(self.head.weight.device, torch.float32)
            total, scores = hidden.sum(), score_hidden(self.head, hidden, targets)
            scores |= {"hidden": hidden} if self._is_base else {}
            scores |= self._divergence(windows, Side(self.head, hidden, scores["log_norm"]))
        if not (total.isfinite() and scores["logprob"].isfinite().all()):
            dtype = str(self._model.dtype).removeprefix("torch.")
            raise RanklawError(
                f"{self._name} gives NaN or infinite logits in {dtype}, so it has no ranks. "
                "Use --dtype float32. If that fails too, its weights are broken."
            )
        arrays = {name: column.cpu().numpy() for name, column in scores.items()}
        return split(arrays, [window.targets for window in windows])

    def _padded(self, forward: Callable[[Any, Tensor], Tensor], windows: list[Window]) -> Tensor:
        """What `forward` gives before each target, from a row per window."""
        ids = np.zeros((len(windows), max(len(window.ids) for window in windows)), dtype=np.int64)
        is_target = np.zeros_like(ids, dtype=bool)
        for row, window in enumerate(windows):
            ids[row, : len(window.ids)] = window.ids
            is_target[row, window.places] = True
        inputs = torch.from_numpy(ids[:, :-1].copy())
        if _has_dynamic_rope(self._model):  # It keeps the last window's scale, until a short one.
            forward(self._model, inputs[:1, :1])
        return forward(self._model, inputs)[torch.from_numpy(is_target[:, 1:])]

    def _divergence(self, windows: list[Window], ours: Side) -> Columns:
        if self._base_head is None:
            return {}
        given = join([window.base or {} for window in windows])
        base = {name: torch.from_numpy(given[name]).to(ours.hidden.device) for name in given}
        copied = {f"base_{name}": base[name] for name in ("logprob", "top_token_id")}
        return diverge(Side(self._base_head, base["hidden"], base["log_norm"]), ours) | copied


def _by_length(windows: list[Window], batch_tokens: int) -> Iterator[list[int]]:
    """Longest first, within the token budget, and with little padding."""
    batch: list[int] = []
    width = padding = 0
    for index in sorted(range(len(windows)), key=lambda i: -len(windows[i].ids)):
        length = len(windows[index].ids) - 1
        padding += width - length
        too_large = (len(batch) + 1) * width > batch_tokens
        if batch and (too_large or padding > _PADDING_SHARE * batch_tokens):
            yield batch
            batch = []
        if not batch:
            width, padding = length, 0
        batch.append(index)
    yield batch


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
