"""The one way in which --by divides views. Any measure takes a part as it takes the whole."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ranklaw.analysis.stats.resampling import Array
from ranklaw.analysis.views.labeller import Labeller
from ranklaw.analysis.views.view import Chunk, View, take
from ranklaw.breakdowns.group import NO_GROUP
from ranklaw.errors import LimitError, NotApplicableError, note
from ranklaw.spool import Spool

MAX_PARTS = 1000
NO_GROUPS = "No corpus here has groups. Score with --group-field."


def split(views: list[View], by: str | None) -> list[View]:
    """Each view's parts, which together have all its tokens. Without `by`, the views."""
    if by is None:
        return views
    parts = {view: _parts_of(view, by) for view in views}
    if views and not any(parts.values()):
        raise NotApplicableError(NO_GROUPS)
    for corpus in dict.fromkeys(view.names["corpus"] for view in views if not parts[view]):
        note(f"{corpus} has no groups, and is left out.", about=corpus)
    return [part for own in parts.values() for part in own]


def rows_by_number(numbers: Array) -> Iterator[tuple[int, Array]]:
    narrow = numbers.astype(np.min_scalar_type(numbers.max()))  # Few bits sort in linear time.
    order = np.argsort(narrow, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
        yield int(numbers[rows[0]]), rows


def check_count(labeller: Labeller, corpus: str) -> None:
    if len(labeller.numbers) > MAX_PARTS:
        raise LimitError(
            f"{corpus} has over {MAX_PARTS} groups. Score with a --group-field that has fewer."
        )


def _parts_of(view: View, by: str) -> list[View]:
    labeller, present = Labeller(by), set[int]()
    of_documents = np.full(view.documents + 1, -1)  # The last stands for those that it lacks.
    for chunk in view.read(labellers=[labeller]):
        check_count(labeller, view.names["corpus"])
        present.update(np.flatnonzero(np.bincount(chunk[labeller.key])).tolist())
        if labeller.breakdown.has_whole_documents:
            of_documents[chunk["document"]] = chunk[labeller.key]
    if labeller.numbers.keys() == {NO_GROUP}:
        return []
    sorter, parts = _Sorter(view, labeller), []
    documents = view.renumbered(np.arange(view.manifest.corpus.documents))
    for label, number in labeller.in_order():
        if number in present:
            part = replace(view, part={by: label}, own_chunks=partial(sorter.chunks, number))
            if labeller.breakdown.has_whole_documents:
                own = np.where(of_documents[documents] == number, documents, -1)
                part = replace(part, renumbering=own.astype(np.int32))
            parts.append(part)
    return parts


class _Sorter:
    """Sorts the tokens onto disk by their part, once for each choice of columns."""

    def __init__(self, view: View, labeller: Labeller) -> None:
        self._view, self._labeller = view, labeller
        self._sorted: dict[frozenset[str], tuple[Spool[Chunk], dict[int, list[int]]]] = {}

    def chunks(self, number: int, columns: Sequence[str]) -> Iterator[Chunk]:
        if (key := frozenset(columns)) not in self._sorted:
            places: dict[int, list[int]] = defaultdict(list)
            self._sorted[key] = Spool(self._pieces(columns, places)), places
        pieces, places = self._sorted[key]
        for place in places[number]:
            chunk = pieces[place]
            yield chunk | {"unit": self._view.units_of(chunk["document"])}

    def _pieces(self, columns: Sequence[str], places: dict[int, list[int]]) -> Iterator[Chunk]:
        count = 0
        for chunk in self._view.read(*columns, labellers=[self._labeller]):
            del chunk["unit"]
            for number, rows in rows_by_number(chunk.pop(self._labeller.key)):
                places[number].append(count)
                count += 1
                yield take(chunk, rows)
