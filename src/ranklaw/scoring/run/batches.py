"""Lays windows out as batches, in which text that several begin with is read once.

A long beginning is a *stem*: the model reads it alone and keeps its cache. What follows goes in
rows. A row may be a tree of several windows, in which each token sees only its ancestors.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ranklaw.scoring.text.window import Window, common_length

_SHORTEST_STEM = 32
_LEAST_SAVING = 0.1  # Of the tokens. Less would not pay for the masks.
_TREE_TOKENS = 512  # Attention over a row costs the square of this.
_PADDING_SHARE = 0.04

Indices = NDArray[np.int64]
Stem = tuple[bytes, ...]  # Runs of int32 ids. Stems that begin alike share those runs' cache.


@dataclass(frozen=True)
class Abilities:
    """The ways in which a model can share."""

    stems: bool = False
    reach: int = 0  # The most tokens, stem and row together, over which trees work.


@dataclass(frozen=True)
class Batch:
    windows: list[int]  # Their places in the shard.
    stem: Stem
    ids: Indices  # [rows, width], padded on the right.
    positions: Indices
    # For trees: the token at j is seen by those from j up to, but not including, ends[j].
    ends: Indices | None
    sources: list[Indices]  # By window: the token before each target, in `ids.flatten()`.

    @property
    def is_shared(self) -> bool:
        return bool(self.stem) or self.ends is not None


@dataclass(frozen=True)
class _Row:
    windows: list[int]  # In the order of their tokens.
    size: int
    is_tree: bool = False


def plan_batches(windows: list[Window], batch_tokens: int, can: Abilities) -> list[Batch]:
    if can != Abilities() and is_worth_sharing(windows):
        groups = _Sorted(windows, can).rows_by_stem()
    else:
        groups = [((), [_Row([index], len(w.ids) - 1) for index, w in enumerate(windows)])]
    return [
        _lay_out(windows, stem, chosen)
        for stem, own in groups
        for is_tree in (True, False)
        for chosen in _by_size([row for row in own if row.is_tree == is_tree], stem, batch_tokens)
    ]


def is_worth_sharing(windows: list[Window]) -> bool:
    if not any(window.is_task for window in windows):
        return False
    inputs = sorted((window.ids[:-1] for window in windows), key=np.ndarray.tobytes)
    saved = sum(common_length(*pair) for pair in pairwise(inputs))
    return saved >= _LEAST_SAVING * sum(map(len, inputs))


def stem_length(stem: Stem) -> int:
    return sum(map(len, stem)) // np.int32().itemsize


class _Sorted:
    """Windows in the order of their tokens, so that those which begin alike are neighbours."""

    def __init__(self, windows: list[Window], can: Abilities) -> None:
        self._can = can
        self._order = sorted(range(len(windows)), key=lambda i: windows[i].ids[:-1].tobytes())
        self._inputs = [windows[index].ids[:-1] for index in self._order]
        self._lengths = np.array([len(ids) for ids in self._inputs])
        self._first_sources = np.array([windows[index].places[0] - 1 for index in self._order])
        self._common = np.array([0, *(common_length(*pair) for pair in pairwise(self._inputs))])

    def rows_by_stem(self) -> list[tuple[Stem, list[_Row]]]:
        rows: dict[Stem, list[_Row]] = defaultdict(list)
        for stem, row in self._subtrees():
            own, room = rows[stem], self._room(stem)
            if own and own[-1].size + row.size <= room:
                last = own.pop()
                row = _Row(last.windows + row.windows, last.size + row.size, is_tree=True)
            own.append(row)
        return sorted(rows.items())

    def _room(self, stem: Stem) -> int:
        return min(_TREE_TOKENS, self._can.reach - stem_length(stem))

    def _subtrees(self) -> Iterator[tuple[Stem, _Row]]:
        """The largest runs of neighbours that each fit in a row."""
        pending: list[tuple[int, int, Stem]] = [(0, len(self._order), ())]
        while pending:
            start, stop, stem = pending.pop()
            lengths, common = self._lengths[start:stop], self._common[start + 1 : stop]
            distinct, read = int(lengths.sum() - common.sum()), stem_length(stem)
            is_tree = bool(distinct > lengths.max())
            if not is_tree or distinct - read <= self._room(stem):
                yield stem, _Row(self._order[start:stop], distinct - read, is_tree)
                continue
            # A stem gives no scores, so it ends before the first token that predicts a target.
            end = min(common.min(), self._first_sources[start:stop].min())
            if self._can.stems and end - read >= _SHORTEST_STEM:
                pending.append((start, stop, (*stem, self._inputs[start][read:end].tobytes())))
                continue
            forks = [start, *(start + 1 + np.flatnonzero(common == common.min())), stop]
            pending += [(first, last, stem) for first, last in pairwise(forks)][::-1]


def _by_size(rows: list[_Row], stem: Stem, batch_tokens: int) -> Iterator[list[_Row]]:
    """Longest first, within the budget, and with little padding. Each row copies the stem."""
    chosen: list[_Row] = []
    width = padding = 0
    for row in sorted(rows, key=lambda row: -row.size):
        padding += width - row.size
        too_large = (len(chosen) + 1) * (width + stem_length(stem)) > batch_tokens
        if chosen and (too_large or padding > _PADDING_SHARE * batch_tokens):
            yield chosen
            chosen = []
        if not chosen:
            width, padding = row.size, 0
        chosen.append(row)
    if chosen:
        yield chosen


def _one_to_a_row(windows: list[Window], chosen: list[int]) -> Batch:
    width = max(len(windows[index].ids) for index in chosen) - 1
    ids, sources = np.zeros((len(chosen), width), np.int64), []
    for number, window in enumerate(windows[index] for index in chosen):
        ids[number, : len(window.ids) - 1] = window.ids[:-1]
        sources.append(window.places + (number * width - 1))
    return Batch(chosen, (), ids, np.tile(np.arange(width), (len(chosen), 1)), None, sources)


def _lay_out(windows: list[Window], stem: Stem, rows: list[_Row]) -> Batch:
    if not stem and all(len(row.windows) == 1 for row in rows):
        return _one_to_a_row(windows, [row.windows[0] for row in rows])
    read, width = stem_length(stem), max(row.size for row in rows)
    ids, positions = np.zeros((2, len(rows), width), np.int64)
    ends = np.tile(np.arange(1, width + 1), (len(rows), 1))
    sources, used = [], 0
    for number, row in enumerate(rows):
        path, count = np.arange(0), 0  # Where the last window's tokens stand, and how many do.
        for index in row.windows:
            inputs = windows[index].ids[read:-1]
            shared = common_length(ids[number, path], inputs)
            new = np.arange(count, count + len(inputs) - shared)
            ids[number, new] = inputs[shared:]
            positions[number, new] = np.arange(read + shared, read + len(inputs))
            path, count = np.append(path[:shared], new), count + len(new)
            ends[number, path] = count
            sources.append((number, path[windows[index].places - 1 - read]))
        used = max(used, count)
    return Batch(
        windows=[index for row in rows for index in row.windows],
        stem=stem,
        ids=ids[:, :used].copy(),
        positions=positions[:, :used].copy(),
        ends=ends[:, :used].copy() if rows[0].is_tree else None,
        sources=[number * used + places for number, places in sources],
    )
