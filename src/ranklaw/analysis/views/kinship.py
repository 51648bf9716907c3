"""Which models of a family belong on one line."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace

from ranklaw.analysis.views.view import View
from ranklaw.errors import LimitError, listing, note
from ranklaw.grouping import grouped, grouped_by

Place = Callable[[View], Hashable]  # Where a model stands on the axes of a law.


def place_in_training(view: View) -> Hashable:
    return view.manifest.model.params, view.manifest.model.trained_on


def title_of(ladder: list[View]) -> str:
    return f"{ladder[0].family} on {ladder[0].names['corpus']}"


def without_twins(family: list[View]) -> list[View]:
    """One set of weights counts once, at the first step that had it, whatever its names."""
    by_step = sorted(family, key=lambda view: view.manifest.model.step or math.inf)
    twins = grouped_by(by_step, "manifest.model.weights")
    for own in twins.values():
        if len(own) == 1:
            continue
        title, names = title_of(own), [view.names["model"] for view in own]
        note(f"{title}: {listing(names)} have the same weights, and count once.", about=title)
    return [view for view in family if view is twins[view.manifest.model.weights][0]]


def by_tokenizer(family: list[View]) -> list[list[View]]:
    """Tokenizers that differ only in tokens which the text lacks are as good as one."""
    groups: list[list[View]] = []
    for view in family:
        alike = (group for group in groups if any(_have_one_tokenizer(view, v) for v in group))
        if group := next(alike, None):
            group.append(view)
        else:
            groups.append([view])
    largest = max(groups, key=len)
    if len(groups) > 1:
        title = title_of(family)
        note(f"{title}: models with different tokenizers are fitted apart.", about=title)
    return [
        group if group is largest else _apart(group, f"tokenizer of {group[0].names['model']}")
        for group in groups
    ]


def without_offshoots(family: list[View], place: Place) -> list[list[View]]:
    """Two models in one place are seeds only in a family that someone named."""
    by_place = grouped(family, place)
    if len(by_place) == 1:  # It has no law in any case.
        return [family]
    title, offshoots = title_of(family), defaultdict(list)
    for rivals in by_place.values():
        if len(rivals) == 1:
            continue
        names = [view.names["model"] for view in rivals]
        if not _is_guessed(rivals[0]):
            note(f"{title}: {listing(names)} repeat a size, and count as seeds.", about=title)
            continue
        base = min(names, key=len)
        if not all(re.match(rf"{re.escape(base)}($|\W|_)", name) for name in names):
            raise LimitError(
                f"{title}: {listing(names)} have one size, and may be seeds, or a model and its "
                "fine-tune. For seeds, add --repeats mean. Otherwise score the fine-tune with a "
                "--family of its own, or leave it out with --where."
            )
        for name, view in zip(names, rivals, strict=True):
            if name != base:
                offshoots[name.removeprefix(base).strip("-_./ ")].append(view)
                note(f"{title}: {name} is fitted apart from {base}.", about=title)
    moved = {view for views in offshoots.values() for view in views}
    rest = [view for view in family if view not in moved]
    return [rest, *(_apart(views, ending) for ending, views in offshoots.items())]


def _is_guessed(view: View) -> bool:
    """Whether its family is only that of its architecture and tokenizer."""
    model = view.manifest.model
    return model.family == f"{model.architecture}-{model.tokenizer[:6]}"


def _have_one_tokenizer(first: View, second: View) -> bool:
    a, b = first.manifest, second.manifest
    return a.model.tokenizer == b.model.tokenizer or a.corpus.windows == b.corpus.windows


def _apart(views: list[View], reason: str) -> list[View]:
    return [replace(view, family=f"{view.family} ({reason})") for view in views]
