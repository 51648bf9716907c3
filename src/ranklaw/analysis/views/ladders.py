"""Groups measurements into ladders: one family on one corpus, fit to be compared."""

from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from ranklaw.analysis.views.kinship import (
    Place,
    by_tokenizer,
    place_in_training,
    title_of,
    without_offshoots,
    without_twins,
)
from ranklaw.analysis.views.view import View, document_keys
from ranklaw.errors import note


def as_ladders(
    views: list[View],
    across_families: bool = False,
    are_seeds: bool = False,
    spans_tokenizers: bool = False,
    place: Place = place_in_training,
) -> list[list[View]]:
    """With `across_families`, all ladders of a corpus keep the same documents."""
    ladders = []
    for corpus, group in groupby(views, lambda view: view.names["corpus"]):
        on_corpus = list(group)
        if across_families:
            on_corpus = on_common_documents(on_corpus, corpus)
        for _, members in groupby(on_corpus, lambda view: view.family):
            family = without_twins(list(members))
            for alike in [family] if spans_tokenizers else by_tokenizer(family):
                for ladder in [alike] if are_seeds else without_offshoots(alike, place):
                    ladders.append(on_common_documents(ladder, title_of(ladder)))
    return list(filter(None, ladders))


def on_common_documents(views: list[View], title: str) -> list[View]:
    """Cut `views` to the documents that all of them hold, numbered alike. Empty if none is."""
    corpora = [view.manifest.corpus for view in views]
    is_cut = all(view.renumbering is not None for view in views)
    if len({corpus.text for corpus in corpora}) == 1 or is_cut:
        return views
    keys = [view.cache.get("documents", partial(document_keys, view.measurement)) for view in views]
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
