"""Which of a store's measurements analysis sees, and in which family."""

from collections import Counter

from ranklaw.analysis.views.view import View
from ranklaw.grouping import grouped_by
from ranklaw.store import Measurement
from ranklaw.store.listing import latest
from ranklaw.store.manifest import Manifest


def one_per_model(current: list[Measurement]) -> list[Measurement]:
    """Beside a base, a model reads the base's tokens, so its own measurement has the last word."""
    own = {_subject(found) for found in current if not found.manifest.base}
    in_order = sorted(current, key=lambda found: found.manifest.requested)
    usable = [found for found in in_order if not (found.manifest.base and _subject(found) in own)]
    folders = {found.folder for found in latest(usable, by_base=False)}
    return [found for found in current if found.folder in folders]


def _subject(found: Measurement) -> tuple[object, ...]:
    model, corpus = found.manifest.model, found.manifest.corpus
    return model.name, model.weights, corpus.name, corpus.text, found.manifest.conditions


def views_of(measurements: list[Measurement], min_context: int) -> list[View]:
    """Each in full, by corpus, family and size."""
    ladders = grouped_by((found.manifest for found in measurements), "corpus.name", "model.family")
    views = []
    for found in measurements:
        kin = ladders[found.manifest.corpus.name, found.manifest.model.family]
        family, documents = _family(found.manifest, kin), found.manifest.corpus.documents
        views.append(View(found, family, documents, min_context=min_context))
    return sorted(views, key=lambda view: (view.names["corpus"], view.family, view.names["params"]))


def _family(manifest: Manifest, kin: list[Manifest]) -> str:
    """A model that was measured unlike its kin gets a family of its own, so no fit mixes them."""
    family = manifest.model.family
    ((usual_conditions, _),) = Counter(other.conditions for other in kin).most_common(1)
    if manifest.conditions != usual_conditions:
        family += f" ({manifest.conditions})"
    if manifest.model.quantization and len({other.model.quantization for other in kin}) > 1:
        family += f" ({manifest.model.quantization})"
    if any(_counts_otherwise(manifest, other) for other in kin):
        family += " (earlier scoring)"
    return family


def _counts_otherwise(manifest: Manifest, later: Manifest) -> bool:
    """Whether a later release scored other tokens, of the same text read in the same way."""
    if manifest.scoring_version >= later.scoring_version or manifest.tokens == later.tokens:
        return False
    ours, theirs = (
        (one.corpus.text, one.corpus.chat_template, one.model.tokenizer, one.conditions)
        for one in (manifest, later)
    )
    return ours == theirs
