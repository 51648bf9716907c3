"""Streams the tokens that count, each with the unit that it is resampled in."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypedDict

import numpy as np

from ranklaw.analysis.stats.resampling import Array
from ranklaw.cache import Cache
from ranklaw.errors import LimitError, NotApplicableError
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
MAX_GROUPS = 1000


class Names(TypedDict):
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
    """A measurement, or the part of it that it shares with others."""

    measurement: Measurement
    family: str
    documents: int
    renumbering: Array | None = None  # Each document's number among the shared ones, or -1.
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

    def has(self, column: str) -> bool:
        return column in self.manifest.columns

    def renumbered(self, documents: Array) -> Array:
        """From their places in the sample to those in this view, or −1."""
        return documents if self.renumbering is None else self.renumbering[documents]

    def read(self, *columns: str) -> Iterator[Chunk]:
        """`columns`, with `document` and `unit`. In a task, only answer tokens count."""
        is_task = self.manifest.corpus.is_task
        wanted = {"document", *columns, *(["is_answer"] if is_task else [])}
        for table in self.measurement.read(sorted(wanted)):
            chunk = {name: table[name].to_numpy() for name in wanted}
            chunk["document"] = self.renumbered(chunk["document"])
            keep = (chunk["document"] >= 0) & chunk.get("is_answer", True)
            if not keep.all():
                chunk = {name: column[keep] for name, column in chunk.items()}
            if keep.any():
                yield chunk | {"unit": chunk["document"] % self.units}

    def total(self, units: Array, values: Array | None = None) -> Array:
        """[units]: the sum of `values`, or the count, in each unit."""
        return np.bincount(units, values, self.units)

    def count_up_to(self, units: Array, values: Array, bounds: Sequence[int]) -> Array:
        """[bounds, units]: how many of the non-negative `values` are at most each sorted bound."""
        # A lookup table is several times faster than a binary search per value.
        bins = np.searchsorted(bounds, np.arange(values.max(initial=0) + 1))[values]
        counts = np.bincount(bins * self.units + units, minlength=(len(bounds) + 1) * self.units)
        return counts.reshape(-1, self.units)[:-1].cumsum(0)


def groups_of(view: View) -> Iterator[tuple[str, View]]:
    """A view of each group's documents."""
    members: dict[str, set[int]] = defaultdict(set)
    for table in view.measurement.read(["document", "group"]):
        for row in table.group_by(["document", "group"]).aggregate([]).drop_null().to_pylist():
            members[row["group"]].add(row["document"])
        check_groups(view, len(members))
    for group, documents in sorted(members.items()):
        renumbering = np.full(view.documents, -1)
        renumbering[sorted(documents)] = np.arange(len(documents))
        yield group, replace(view, documents=len(documents), renumbering=renumbering)


def in_parts(views: list[View], by: str | None) -> list[tuple[str | None, View]]:
    """Each view whole, or with `by` its groups."""
    if not by:
        return [(None, view) for view in views]
    parts: list[tuple[str | None, View]] = []
    for view in views:
        parts += groups_of(replace(view, measurement=held(view.measurement)))
    if not parts:
        raise NotApplicableError("No corpus here has groups. Score with --group-field.")
    return parts


def check_groups(view: View, count: int) -> None:
    if count > MAX_GROUPS:
        raise LimitError(
            f"{view.names['corpus']} has over {MAX_GROUPS} groups. "
            "Score with a --group-field that has fewer values."
        )


def held(measurement: Measurement) -> Measurement:
    """For reading many times over."""
    return measurement.held(_REREAD + _OF_A_PAIR if measurement.manifest.base else _REREAD)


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
