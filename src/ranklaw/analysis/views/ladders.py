"""Groups measurements into ladders: one family on one corpus, fit to be compared."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from ranklaw.analysis.views.view import View, document_keys
from ranklaw.errors import listing, note
from ranklaw.opened import once


def as_ladders(
    views: list[View], across_families: bool = False, are_seeds: bool = False
) -> list[list[View]]:
    """With `across_families`, all ladders of a corpus keep the same documents."""
    ladders = []
    for corpus, group in groupby(views, lambda view: view.names["corpus"]):
        on_corpus = list(group)
        if across_families:
            on_corpus = on_common_documents(on_corpus, corpus)
        for family, members in groupby(on_corpus, lambda view: view.family):
            ladder, title = list(members), f"{family} on {corpus}"
            _note_oddities(ladder, title, are_seeds)
            if ladder := on_common_documents(ladder, title):
                ladders.append(ladder)
    return ladders


def on_common_documents(views: list[View], title: str) -> list[View]:
    """Cut `views` to the documents that all of them hold, numbered alike. Empty if none is."""
    corpora = [view.manifest.corpus for view in views]
    is_cut = all(view.renumbering is not None for view in views)
    if len({corpus.text for corpus in corpora}) == 1 or is_cut:
        return views
    keys = [once(view, "documents", partial(document_keys, view.measurement)) for view in views]
    common = [key for key in keys[0] if all(key in other for other in keys)]
    if not common:
        note(
            f"{title}: the models share no document. Score them all on the same corpus.",
            about=title,
        )
        return []
    if any(len(own) > len(common) for own in keys):
        note(
            f"{title}: the models were scored on different documents, "
            f"so only the {len(common)} that all share are used.",
            about=title,
        )
    cut = []
    for view, own in zip(views, keys, strict=True):
        renumbering = np.full(view.documents, -1)
        renumbering[[own[key] for key in common]] = np.arange(len(common))
        cut.append(replace(view, documents=len(common), renumbering=renumbering))
    return cut


def _note_oddities(ladder: list[View], title: str, are_seeds: bool) -> None:
    models = [view.manifest.model for view in ladder]
    names = defaultdict(list)
    for model in models:
        names[model.weights].append(model.name)
    for twins in names.values():
        if len(twins) > 1:
            note(
                f"{title}: {' and '.join(twins)} have the same weights, so the fit counts one "
                "model twice. Delete one of their folders, which `ranklaw measurements` names.",
                about=title,
            )
    runs = Counter((model.params, model.trained_on) for model in models)
    repeated = [model for model in models if runs[model.params, model.trained_on] > 1]
    if len({model.weights for model in repeated}) > 1 and not are_seeds:
        note(
            f"{title}: {listing([model.name for model in repeated])} repeat a size, and count as "
            "runs of one recipe. Give a fine-tune or a checkpoint a --family of its own.",
            about=title,
        )
    if len({model.tokenizer for model in models}) > 1:
        note(
            f"{title}: the models' tokenizers differ, so their ranks are not strictly comparable.",
            about=title,
        )
