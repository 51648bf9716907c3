"""Lines up the tokens of two views, in flat memory whatever the order of their documents."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ranklaw.analysis.stats.resampling import Array
from ranklaw.analysis.views.labeller import Labeller
from ranklaw.analysis.views.parts import rows_by_number
from ranklaw.analysis.views.view import Chunk, View, take
from ranklaw.spool import Spool

_BUCKET_TOKENS = 1 << 17


def have_the_same_rows(a: View, b: View) -> bool:
    layouts = [(v.manifest.corpus.windows, [s.tokens for s in v.manifest.shards]) for v in (a, b)]
    return layouts[0] == layouts[1] and a.renumbering is None and b.renumbering is None


def paired_chunks(
    a: View, b: View, columns: Sequence[str], labellers: Sequence[Labeller]
) -> Iterator[tuple[Chunk, Chunk]]:
    """The tokens that both hold, row for row, with their `position`. `a` gives the labels."""
    chunks = a.read("position", *columns, labellers=labellers), b.read("position", *columns)
    if have_the_same_rows(a, b):
        yield from zip(*chunks, strict=True)
        return
    lengths = np.zeros(a.documents, dtype=np.int64)
    for view in a, b:
        for chunk in view.read("position"):
            np.maximum.at(lengths, chunk["document"], chunk["position"].astype(np.int64) + 1)
    loaders = [_in_buckets(own, lengths.cumsum() - lengths) for own in chunks]
    for bucket in range(int(lengths.sum()) // _BUCKET_TOKENS + 1):
        left, right = (load(bucket) for load in loaders)
        if left and right:
            _, ours, theirs = np.intersect1d(left["key"], right["key"], True, return_indices=True)
            if len(ours):
                yield take(left, ours), take(right, theirs)


def _in_buckets(chunks: Iterator[Chunk], starts: Array) -> Callable[[int], Chunk]:
    """Sorts the tokens onto disk, by their place in the whole sample."""
    pieces_of = defaultdict(list)

    def pieces() -> Iterator[Chunk]:
        count = 0
        for chunk in chunks:
            chunk["key"] = starts[chunk["document"]] + chunk["position"]
            for bucket, rows in rows_by_number(chunk["key"] // _BUCKET_TOKENS):
                pieces_of[bucket].append(count)
                count += 1
                yield take(chunk, rows)

    spool = Spool(pieces())

    def load(bucket: int) -> Chunk:
        parts = [spool[index] for index in pieces_of[bucket]]
        return (
            {name: np.concatenate([p[name] for p in parts]) for name in parts[0]} if parts else {}
        )

    return load
