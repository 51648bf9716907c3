"""Groups measurements into ladders: one family on one corpus, fit to be compared."""

from collections import defaultdict
from dataclasses import replace
from itertools import groupby

import numpy as np

from ranklaw.analysis.views.view import Store, View, document_keys, open_views
from ranklaw.errors import note


def open_ladders(store: Store) -> list[list[View]]:
    ladders = []
    for (corpus, family), group in groupby(
        open_views(store), lambda v: (v.names["corpus"], v.family)
    ):
        ladder, title = list(group), f"{family} on {corpus}"
        _note_oddities(ladder, title)
        if ladder := on_common_documents(ladder, title):
            ladders.append(ladder)
    return ladders


def on_common_documents(views: list[View], title: str) -> list[View]:
    """Cut `views` to the documents that all of them hold, numbered alike. Empty if none is."""
    corpora = [view.measurement.manifest.corpus for view in views]
    if len({corpus.text for corpus in corpora}) == 1:
        return views
    keys = [document_keys(view.measurement) for view in views]
    common = [key for key in keys[0] if all(key in other for other in keys)]
    if not common:
        note(f"{title}: the models share no document. Score them all on the same corpus.")
        return []
    if any(len(own) > len(common) for own in keys):
        note(
            f"{title}: the models were scored on different documents, "
            f"so only the {len(common)} that all share are used."
        )
    cut = []
    for view, own in zip(views, keys, strict=True):
        renumbering = np.full(view.documents, -1)
        renumbering[[own[key] for key in common]] = np.arange(len(common))
        cut.append(replace(view, documents=len(common), renumbering=renumbering))
    return cut


def _note_oddities(ladder: list[View], title: str) -> None:
    models = [view.measurement.manifest.model for view in ladder]
    names = defaultdict(list)
    for model in models:
        names[model.weights].append(model.name)
    for twins in names.values():
        if len(twins) > 1:
            note(
                f"{title}: {' and '.join(twins)} have the same weights, so the fit counts one "
                "model twice. Delete one of their folders, which `ranklaw measurements` names."
            )
    if len({model.tokenizer for model in models}) > 1:
        note(f"{title}: the models' tokenizers differ, so their ranks are not strictly comparable.")
