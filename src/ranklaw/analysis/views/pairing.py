"""Lines up the tokens of two views, in flat memory whatever the order of their documents."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ranklaw.analysis.stats.resampling import Array
from ranklaw.analysis.views.view import Chunk, View
from ranklaw.spool import Spool

_BUCKET_TOKENS = 1 << 17


def paired_chunks(a: View, b: View, columns: Sequence[str]) -> Iterator[tuple[Chunk, Chunk]]:
    """The tokens that both hold, row for row, with their `position`."""
    lengths = np.zeros(a.documents, dtype=np.int64)
    for view in a, b:
        for chunk in view.read("position"):
            np.maximum.at(lengths, chunk["document"], chunk["position"].astype(np.int64) + 1)
    starts = lengths.cumsum() - lengths
    loaders = [_in_buckets(view, columns, starts) for view in (a, b)]
    for bucket in range(int(lengths.sum()) // _BUCKET_TOKENS + 1):
        left, right = (load(bucket) for load in loaders)
        if left and right:
            _, ours, theirs = np.intersect1d(left["key"], right["key"], True, return_indices=True)
            if len(ours):
                yield take(left, ours), take(right, theirs)


def take(chunk: Chunk, rows: Array) -> Chunk:
    return {name: column[rows] for name, column in chunk.items()}


def _in_buckets(view: View, columns: Sequence[str], starts: Array) -> Callable[[int], Chunk]:
    """Sorts the tokens onto disk, by their place in the whole sample."""
    pieces_of = defaultdict(list)

    def pieces() -> Iterator[Chunk]:
        count = 0
        for chunk in view.read("position", *columns):
            chunk["key"] = starts[chunk["document"]] + chunk["position"]
            buckets = chunk["key"] // _BUCKET_TOKENS
            order = np.argsort(buckets, kind="stable")
            for rows in np.split(order, np.flatnonzero(np.diff(buckets[order])) + 1):
                pieces_of[int(buckets[rows[0]])].append(count)
                count += 1
                yield take(chunk, rows)

    spool = Spool(pieces())

    def load(bucket: int) -> Chunk:
        parts = [spool[index] for index in pieces_of[bucket]]
        return (
            {name: np.concatenate([p[name] for p in parts]) for name in parts[0]} if parts else {}
        )

    return load
