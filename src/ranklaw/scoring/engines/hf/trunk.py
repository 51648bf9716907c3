"""Runs a batch through a model as far as its head, sharing text in the ways that it allows.

Architectures differ in whether they heed a mask, given positions and a cache. So each way is tried
on the model first, and checked against a plain pass again as windows grow longer.
"""

import copy
import inspect
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from ranklaw.scoring.engines.hf import probing
from ranklaw.scoring.engines.hf.devices import sent
from ranklaw.scoring.run.batches import Abilities, Batch, Stem, plan_batches, stem_length
from ranklaw.scoring.text.window import Window

_CACHE_ARGUMENTS = ("cache", "past_key_values", "cache_params")
# A tree's mask replaces those of local attention, so it is right only within their span.
# Some models also keep a buffer as long as their context, and cut it to the row's length.
_SPANS = (
    "sliding_window", "window_size", "attention_chunk_size", "index_topk", "floor_scale",
    "max_position_embeddings",
)  # fmt: skip
_UNLIMITED = 1 << 30
_STEMS_KEPT = 4
_GROWTH_BETWEEN_CHECKS = 1.25
# Relative errors. On real text, float32's rounding alone reaches 4e-4 in the small Pythias.
_ON_PROBES, _ON_REAL_TEXT = 2e-4, 3e-3
_UNMOVED = 1e-5  # Relative. Only the order of float32 sums may differ.
_PROBE_STEM, _PROBE_BRANCH = 32, 4


class Trunk:
    """Call it while the model is stopped at its head."""

    def __init__(self, model: Any, device: torch.device) -> None:
        self._model, self._device = model, device
        self._checked = 0
        self._reader = lru_cache(_STEMS_KEPT)(lambda stem: _Once(lambda: self._read(stem)))

    def abilities(self) -> Abilities:
        config = self._model.config.get_text_config()
        spans = [getattr(config, name, None) for name in _SPANS]
        reach = min((span for span in spans if isinstance(span, int) and span > 0), default=None)
        return Abilities(
            stems=_succeeds(self._stems_work),
            reach=(reach or _UNLIMITED) if _succeeds(self._trees_work) else 0,
        )

    def hidden(self, batch: Batch) -> Tensor:
        """The head's input for each target."""
        inputs: dict[str, Any] = {}
        if batch.stem:
            inputs = self._continuing(self._cache(batch.stem, len(batch.ids)))
        if batch.ends is not None:
            inputs["attention_mask"] = self._mask(batch.ends, stem_length(batch.stem))
            inputs["position_ids"] = sent(batch.positions, self._device)
        hidden = probing.head_input(self._model, sent(batch.ids, self._device), **inputs)
        return hidden.flatten(0, 1)[sent(np.concatenate(batch.sources), hidden.device)]

    def checked_hidden(self, batch: Batch, windows: list[Window]) -> Tensor | None:
        """None if sharing fails on this batch."""
        try:
            hidden = self.hidden(batch)
        except Exception as error:
            if not batch.is_shared or "out of memory" in str(error):
                raise
            return None
        return hidden if self._holds(batch, windows, hidden) else None

    def _holds(self, batch: Batch, windows: list[Window], hidden: Tensor) -> bool:
        """False if this batch goes further than those before, and departs from a plain pass."""
        extent = stem_length(batch.stem) + batch.ids.shape[1]
        if not batch.is_shared or extent <= _GROWTH_BETWEEN_CHECKS * self._checked:
            return True
        parts = hidden.split([window.targets for window in windows])
        longest = max(range(len(windows)), key=lambda index: len(windows[index].ids))
        furthest = max(range(len(windows)), key=lambda i: batch.sources[i][-1] % batch.ids.shape[1])
        if not all(self._agrees(windows[i], parts[i], _ON_REAL_TEXT) for i in {longest, furthest}):
            return False
        self._checked = max(self._checked, extent)
        return True

    def _agrees(self, window: Window, shared: Tensor, tolerance: float = _ON_PROBES) -> bool:
        (batch,) = plan_batches([window], 1, Abilities())
        tolerance = max(tolerance, 8 * torch.finfo(self._model.dtype).eps)
        return _is_within(shared, self.hidden(batch), tolerance)

    def _mask(self, ends: np.ndarray[Any, Any], stem: int) -> Tensor:
        dtype, (rows, width) = self._model.dtype, ends.shape
        places = torch.arange(width, device=self._device)
        is_hidden = (places[:, None] < places) | (
            places[:, None] >= sent(ends, self._device)[:, None]
        )
        mask = torch.zeros(rows, 1, width, stem + width, dtype=dtype, device=self._device)
        mask[:, 0, :, stem:].masked_fill_(is_hidden, torch.finfo(dtype).min)
        return mask

    def _continuing(self, cache: Any) -> dict[str, Any]:
        plain = getattr(self._model, "get_base_model", lambda: self._model)()
        accepted = inspect.signature(plain.forward).parameters
        return {
            next(name for name in _CACHE_ARGUMENTS if name in accepted): cache,
            "use_cache": True,
        }

    def _cache(self, stem: Stem, rows: int) -> Any:
        """A copy to go on from. Keys and values never change in place, but other states do."""
        if not stem:
            return transformers.DynamicCache(config=self._model.config)
        cache = self._reader(stem).get()
        kept = [getattr(layer, name, None) for layer in cache.layers for name in ("keys", "values")]
        cache = copy.deepcopy(cache, {id(tensor): tensor for tensor in kept})
        if rows > 1:
            cache.reorder_cache(torch.zeros(rows, dtype=torch.int64, device=self._device))
        return cache

    def _read(self, stem: Stem) -> Any:
        cache, ids = self._cache(stem[:-1], 1), np.frombuffer(stem[-1], np.int32).astype(np.int64)
        probing.head_input(self._model, sent(ids[None], self._device), **self._continuing(cache))
        return cache

    def _stems_work(self) -> bool:
        windows = self._probe_windows(_PROBE_STEM + 1)
        (batch,) = plan_batches(windows, _UNLIMITED, Abilities(stems=True))
        if self._model.dtype != torch.float32:  # Its rounding could hide a state that was lost.
            for layer in self._cache(batch.stem, 1).layers:
                if (
                    type(layer) not in (DynamicLayer, DynamicSlidingWindowLayer)
                    or layer.keys is None
                ):
                    return False
        # Twice, since the first use must leave the stem's cache as it was.
        return self._probe_agrees(batch, windows) and self._probe_agrees(batch, windows)

    def _trees_work(self) -> bool:
        windows = self._probe_windows(_PROBE_BRANCH)
        (batch,) = plan_batches(windows, _UNLIMITED, Abilities(reach=_UNLIMITED))
        last = windows[batch.windows[-1]].targets
        before = self.hidden(batch)[-last:]
        # The later branch must ignore the earlier one, and must heed its own positions.
        earlier, changed, moved = batch.sources[0][1:], copy.deepcopy(batch), copy.deepcopy(batch)
        changed.ids[0, earlier] = abs(batch.ids[0, earlier] - 1)
        moved.positions[0] = np.arange(batch.ids.shape[1])
        return (
            _is_within(self.hidden(changed)[-last:], before, _UNMOVED)
            and not _is_within(self.hidden(moved)[-last:], before, _UNMOVED)
            and self._probe_agrees(batch, windows)
        )

    def _probe_agrees(self, batch: Batch, windows: list[Window]) -> bool:
        parts = self.hidden(batch).chunk(len(windows))
        return all(map(self._agrees, (windows[index] for index in batch.windows), parts))

    def _probe_windows(self, common: int) -> list[Window]:
        """Two that begin alike."""
        vocabulary = self._model.config.get_text_config().vocab_size
        ids = np.random.default_rng(0).choice(vocabulary, common + 2 * _PROBE_BRANCH, replace=False)
        return [
            Window.of(np.append(ids[:common], branch), answer_tokens=_PROBE_BRANCH)
            for branch in np.split(ids[common:], 2)
        ]


class _Once:
    """A value that the first thread to ask computes, while others that ask wait."""

    def __init__(self, compute: Callable[[], Any]) -> None:
        self._compute, self._lock = lru_cache(1)(compute), threading.Lock()

    def get(self) -> Any:
        with self._lock:
            return self._compute()


def _succeeds(probe: Callable[[], bool]) -> bool:
    try:
        return probe()
    except Exception:  # Whatever an architecture makes of inputs that it lacks.
        return False


def _is_within(ours: Tensor, theirs: Tensor, tolerance: float) -> bool:
    error = (ours.float() - theirs.float()).norm(dim=1)
    return bool((error <= tolerance * theirs.float().norm(dim=1)).all())
