"""Runs text that examples share through the model once: the shots, and a question before choices.

The shots' keys and values are kept. The rest of several windows goes in one row, as a tree in which
each token sees only its ancestors. Not every architecture can be steered so, and some only up to a
length. So the result is checked against a plain pass whenever a window goes the furthest yet.
"""

import copy
import threading
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import Tensor

from ranklaw.scoring.engines.hf import head
from ranklaw.scoring.text.window import Window


def has_shared_text(window: Window) -> bool:
    return window.choice is not None or window.shared > 0


def shared_batches(windows: list[Window], row_tokens: int) -> Iterator[list[int]]:
    """Whole documents with the same shots, in rows of about this many further tokens."""
    order = sorted(range(len(windows)), key=lambda index: _shots(windows[index]))
    for _, alike in groupby(order, lambda index: _shots(windows[index])):
        batch: list[int] = []
        tokens = 0
        for _, document in groupby(alike, lambda index: windows[index].document):
            indices = list(document)
            size = len(_Tree([windows[index] for index in indices]).ids)
            if batch and tokens + size > row_tokens:
                yield batch
                batch, tokens = [], 0
            batch, tokens = batch + indices, tokens + size
        yield batch


class Sharing:
    """Call it while the model is stopped at its head."""

    def __init__(self, model: Any, device: torch.device) -> None:
        self.works = True
        self._model, self._device = model, device
        self._checked = np.zeros(len(_Extent._fields), int)
        self._lock, self._past = threading.Lock(), lru_cache(maxsize=2)(self._read)

    def hidden(self, windows: list[Window]) -> Tensor | None:
        """The head's input for each target, or None if this model cannot share."""
        if not self.works:
            return None
        tree = _Tree(windows)
        try:
            hidden = self._run(tree, _shots(windows[0]))
        except Exception as error:  # Whatever an architecture makes of inputs that it lacks.
            if "out of memory" in str(error):
                raise
            self.works = False
            return None
        self._check(windows, tree, hidden)
        return hidden[np.concatenate(tree.targets)] if self.works else None

    def _check(self, windows: list[Window], tree: "_Tree", hidden: Tensor) -> None:
        """Against a plain pass, for each window that goes further in some way than any before."""
        extents = np.array(tree.extents)
        is_further = extents.max(axis=0) > self._checked
        for index in set(extents.argmax(axis=0)[is_further]):
            if not self._agrees(windows[index], hidden[tree.targets[index]]):
                self.works = False  # Never set back, since other threads check too.
        self._checked = np.maximum(self._checked, extents.max(axis=0))

    def _run(self, tree: "_Tree", shots: bytes) -> Tensor:
        inputs: dict[str, Any] = {}
        if shots:
            with self._lock:
                past = copy.copy(self._past(shots))
            past.layers = [copy.copy(layer) for layer in past.layers]  # A pass extends them.
            inputs = {"cache": past, "use_cache": True}
        dtype = self._model.dtype
        mask = torch.zeros(len(tree.ids), tree.start + len(tree.ids), dtype=dtype)
        mask[:, tree.start :].masked_fill_(torch.from_numpy(~tree.sees()), torch.finfo(dtype).min)
        inputs["attention_mask"] = mask[None, None].to(self._device)
        inputs["position_ids"] = torch.tensor([tree.positions], device=self._device)
        return head.head_input(self._model, torch.tensor([tree.ids]), **inputs)[0]

    def _read(self, shots: bytes) -> Any:
        past, ids = transformers.DynamicCache(), np.frombuffer(shots, np.int32)
        head.head_input(self._model, torch.tensor(ids[None]).long(), cache=past, use_cache=True)
        return past

    def _agrees(self, window: Window, shared: Tensor) -> bool:
        plain = head.head_input(self._model, torch.tensor(window.ids[None, :-1]).long())[0]
        plain = plain[window.places - 1].float()
        tolerance = max(2e-4, 8 * torch.finfo(self._model.dtype).eps)
        return bool(((shared - plain).norm(dim=1) <= tolerance * plain.norm(dim=1)).all())


class _Extent(NamedTuple):
    """How far one window of a row goes, in each way in which an architecture can fail."""

    length: int
    span: int  # In the row, from its first token to its last. Local attention may count that.
    has_strangers: bool  # Whether tokens that it must not see come before its last.


class _Tree:
    """The distinct tokens of windows that begin with the same shots."""

    def __init__(self, windows: list[Window]) -> None:
        self.start = windows[0].shared
        self.ids: list[int] = []
        self.positions: list[int] = []
        self.targets: list[np.ndarray[Any, Any]] = []  # By window: the nodes before its targets.
        self.extents: list[_Extent] = []
        self._parents: list[int] = []
        nodes: dict[tuple[int, int], int] = {}
        for window in windows:
            path, node = [], -1
            for position, token in enumerate(window.ids[self.start : -1].tolist(), self.start):
                if (node, token) not in nodes:
                    nodes[node, token] = len(self.ids)
                    self.ids.append(token)
                    self.positions.append(position)
                    self._parents.append(node)
                path.append(node := nodes[node, token])
            self.targets.append(np.array(path)[window.places - 1 - self.start])
            span = node + self.start if self.start else node - path[0]
            self.extents.append(_Extent(len(window.ids), span, node >= len(path)))

    def sees(self) -> np.ndarray[Any, Any]:
        sees = np.eye(len(self.ids), dtype=bool)
        for node, parent in enumerate(self._parents):
            if parent >= 0:
                sees[node] |= sees[parent]
        return sees


def _shots(window: Window) -> bytes:
    return window.ids[: window.shared].tobytes()
