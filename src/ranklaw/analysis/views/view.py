"""Streams the tokens that count, each with the unit that it is resampled in."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from ranklaw.analysis.stats.resampling import Array
from ranklaw.errors import LimitError, NotApplicableError
from ranklaw.opened import Opened, once
from ranklaw.store import Measurement, current_measurements
from ranklaw.store.caveats import note_caveats
from ranklaw.store.listing import Store, latest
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
    kept: dict[Hashable, Any] = field(default_factory=dict, init=False)  # For `once`.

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


def in_parts(views: list[View], by: str | None, store: Store) -> list[tuple[str | None, View]]:
    """Each view whole, or with `by` its groups."""
    if not by:
        return [(None, view) for view in views]
    held = (
        replace(view, measurement=view.measurement.held(_REREAD + _OF_A_PAIR)) for view in views
    )
    if not (parts := [part for view in held for part in groups_of(view)]):
        raise NotApplicableError(f"No corpus in {store} has groups. Score with --group-field.")
    return list(parts)


def check_groups(view: View, count: int) -> None:
    if count > MAX_GROUPS:
        raise LimitError(
            f"{view.names['corpus']} has over {MAX_GROUPS} groups. "
            "Score with a --group-field that has fewer values."
        )


def open_views(store: Store, every_base: bool = False) -> list[View]:
    """Every current measurement in full, by corpus, family and size.

    Models that are quantised, or scored under other settings than the rest of their family, form
    a family of their own, so that no fit mixes the two. A model that was set against several
    bases appears once, unless `every_base` is asked for.
    """
    current = once(store, "measurements", lambda: _measurements(store))
    # Beside a base, a model reads the base's tokens, so its own measurement has the last word.
    own = {_subject(found) for found in current if not found.manifest.base}
    in_order = sorted(current, key=lambda found: found.manifest.requested)
    usable = [m for m in in_order if every_base or not (m.manifest.base and _subject(m) in own)]
    kept = latest(usable, every_base)
    folders = {found.folder for found in kept}
    measurements = [found for found in current if found.folder in folders]
    return once(store, frozenset(folders), lambda: _views(measurements))


def _subject(found: Measurement) -> tuple[object, ...]:
    model, corpus = found.manifest.model, found.manifest.corpus
    return model.name, model.weights, corpus.name, corpus.text, found.manifest.conditions


def _measurements(store: Store) -> list[Measurement]:
    current = current_measurements(Path(store))
    if not isinstance(store, Opened):
        return current
    return [found.held(_REREAD + _OF_A_PAIR * bool(found.manifest.base)) for found in current]


def _views(measurements: list[Measurement]) -> list[View]:
    manifests = [measurement.manifest for measurement in measurements]
    views, ladders = [], defaultdict(list)
    for manifest in manifests:
        ladders[manifest.corpus.name, manifest.model.family].append(manifest)
    for measurement, manifest in zip(measurements, manifests, strict=True):
        note_caveats(manifest)
        family = manifest.model.family
        kin = ladders[manifest.corpus.name, family]
        if manifest.conditions != Counter(other.conditions for other in kin).most_common(1)[0][0]:
            family += f" ({manifest.conditions})"
        if manifest.model.quantization and len({other.model.quantization for other in kin}) > 1:
            family += f" ({manifest.model.quantization})"
        if any(_counts_otherwise(manifest, other) for other in kin):
            family += " (earlier scoring)"
        views.append(View(measurement, family, manifest.corpus.documents))
    return sorted(views, key=lambda v: (v.names["corpus"], v.family, v.names["params"]))


def _counts_otherwise(manifest: Manifest, later: Manifest) -> bool:
    """Whether a later release scored other tokens, of the same text read in the same way."""
    if manifest.scoring_version >= later.scoring_version or manifest.tokens == later.tokens:
        return False
    ours, theirs = (
        (m.corpus.text, m.corpus.chat_template, m.model.tokenizer, m.conditions)
        for m in (manifest, later)
    )
    return ours == theirs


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
