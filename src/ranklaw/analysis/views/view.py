"""Streams the tokens that count, each with the unit that it is resampled in."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np

from ranklaw.analysis.stats.resampling import Array
from ranklaw.analysis.views.labeller import Labeller
from ranklaw.breakdowns import BREAKDOWNS
from ranklaw.cache import Cache
from ranklaw.errors import LimitError
from ranklaw.store import Measurement
from ranklaw.store.manifest import Manifest

Chunk = dict[str, Array]
# A document's hash, and how many documents with the same text precede it.
DocumentKey = tuple[int, int]

# More documents than this are pooled at random, which keeps memory flat and intervals valid.
MAX_UNITS = 2048
# What several questions read. Text is needed only for the few tokens that are shown.
_REREAD = (
    "document", "is_answer", "position", "context", "rank", "logprob", "bytes", "group",
    "top_logprob", "mass_above",
)  # fmt: skip
_OF_A_PAIR = "kl", "acceptance", "base_logprob", "top_token_id", "base_top_token_id", "delta_p"


@dataclass(frozen=True, kw_only=True)
class OfAModel:
    """A row about one measurement."""

    model: str
    corpus: str
    family: str
    params: int
    quantization: str | None
    engine: str  # What ran the model.
    context: int | None  # None where every example was read whole.
    deployment: str | None


class Names(TypedDict):
    """The keys of `OfAModel`."""

    model: str
    corpus: str
    family: str
    params: int
    quantization: str | None
    engine: str
    context: int | None
    deployment: str | None


@dataclass(frozen=True, eq=False)
class View:
    """A measurement, or some of its documents or tokens."""

    measurement: Measurement
    family: str
    documents: int
    renumbering: Array | None = None  # Each document's number among the shared ones, or -1.
    min_context: int = 0
    part: dict[str, Any] = field(default_factory=dict)  # As a row's key, such as kind="number".
    own_chunks: Callable[[Sequence[str]], Iterator[Chunk]] | None = None  # A part's, by columns.
    cache: Cache = field(default_factory=Cache, init=False)

    @property
    def manifest(self) -> Manifest:
        return self.measurement.manifest

    @property
    def units(self) -> int:
        return min(self.documents, MAX_UNITS)

    @property
    def names(self) -> Names:
        manifest = self.manifest
        return Names(
            model=manifest.model.name,
            corpus=manifest.corpus.name,
            family=self.family,
            params=manifest.model.params,
            quantization=manifest.model.quantization,
            engine=manifest.settings.engine,
            context=manifest.context,
            deployment=str(manifest.deployment) if manifest.deployment else None,
        )

    @property
    def has_whole_documents(self) -> bool:
        return not self.min_context and all(BREAKDOWNS[by].has_whole_documents for by in self.part)

    def has(self, column: str) -> bool:
        return column in self.manifest.columns

    def renumbered(self, documents: Array) -> Array:
        """From their places in the sample to those in this view, or −1."""
        return documents if self.renumbering is None else self.renumbering[documents]

    def read(
        self,
        *columns: str,
        labellers: Sequence[Labeller] = (),
        near: Collection[int] | None = None,
    ) -> Iterator[Chunk]:
        """`columns`, with `document` and `unit`. In a task, only answer tokens count.

        With `near`, shards that hold none of those documents are passed over.
        """
        if self.own_chunks:
            yield from self.own_chunks(columns)
            return
        wanted = {"document", *columns}
        if self.manifest.corpus.is_task:
            wanted.add("is_answer")
        if self.min_context:
            wanted.add("context")
        stored = wanted | {labeller.breakdown.column for labeller in labellers}
        if near is not None and self.renumbering is not None:
            near = np.flatnonzero(np.isin(self.renumbering, list(near))).tolist()
        is_empty = near is None
        for table in self.measurement.read(sorted(stored), near):
            chunk = {name: table[name].to_numpy() for name in wanted}
            chunk |= {labeller.key: labeller.numbered(table) for labeller in labellers}
            chunk["document"] = self.renumbered(chunk["document"])
            keep = (chunk["document"] >= 0) & chunk.get("is_answer", True)
            if self.min_context:
                keep &= chunk["context"] >= self.min_context
            if keep.any():
                is_empty, chunk = False, chunk if keep.all() else take(chunk, keep)
                yield chunk | {"unit": self.units_of(chunk["document"])}
        if is_empty and self.min_context:
            raise LimitError(
                f"{self.measurement} has no token with {self.min_context} before it. "
                "Lower --min-context."
            )

    def units_of(self, documents: Array) -> Array:
        """As the type that numpy counts by, which spares each sum a conversion."""
        if self.manifest.corpus.stretch > 1:
            documents = self.cache.get("stretches", self._stretches)[documents]
        return (documents % self.units if self.documents > MAX_UNITS else documents).astype(np.intp)

    def _stretches(self) -> Array:
        """[documents]: the same number for windows that lie close together in their file."""
        stretches = np.zeros(self.documents + 1, np.int64)  # The last is for those that it lacks.
        for table in self.measurement.read(["document", "document_id"]):
            documents, rows = np.unique(table["document"].to_numpy(), return_index=True)
            places = table["document_id"].take(rows).cast("int64").to_numpy()
            stretches[self.renumbered(documents)] = places // self.manifest.corpus.stretch
        return np.unique(stretches[:-1], return_inverse=True)[1]

    def total(self, units: Array, values: Array | None = None) -> Array:
        """[units]: the sum of `values`, or the count, in each unit."""
        return np.bincount(units, values, self.units)

    def count_up_to(self, units: Array, values: Array, bounds: Sequence[int]) -> Array:
        """[bounds, units]: how many of the non-negative `values` are at most each sorted bound."""
        # A lookup table is several times faster than a binary search per value.
        firsts = np.searchsorted(bounds, np.arange(values.max(initial=0) + 1)) * self.units
        counts = np.bincount(firsts.take(values) + units, minlength=(len(bounds) + 1) * self.units)
        return counts.reshape(-1, self.units)[:-1].cumsum(0)


def take(chunk: Chunk, rows: Array) -> Chunk:
    return {name: column[rows] for name, column in chunk.items()}


def decoded_once(measurement: Measurement) -> Measurement:
    """For reading many times over."""
    return measurement.decoded_once(_REREAD + _OF_A_PAIR if measurement.manifest.base else _REREAD)


def document_keys(measurement: Measurement) -> dict[DocumentKey, int]:
    """Each scored document's number, under a key that other measurements share."""
    hashes: dict[int, int] = {}
    for table in measurement.read(["document", "document_hash"]):
        documents, first = np.unique(table["document"].to_numpy(), return_index=True)
        hashes.update(
            zip(documents.tolist(), table["document_hash"].take(first).to_pylist(), strict=True)
        )
    seen: Counter[int] = Counter()
    keys = {}
    for document, text in hashes.items():
        keys[text, seen[text]] = document
        seen[text] += 1
    return keys
