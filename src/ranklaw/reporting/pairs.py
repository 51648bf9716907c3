"""The report's comparisons: of models of one size, and of a table's families."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

from ranklaw.breakdowns import BREAKDOWNS
from ranklaw.errors import note
from ranklaw.questions.common.question import Keywords
from ranklaw.questions.compare.figures import part_figures, suite_figures
from ranklaw.questions.compare.question import COMPARE
from ranklaw.reporting.asking import Answers, Asker
from ranklaw.reporting.topics import Section, Topic

_NO_LADDER: Keywords = dict.fromkeys(
    ["axis", "axis_table", "repeats", "checkpoints", "columns", "encoding"]
)
_MOST_PAIRS = 6
_MOST_BREAKDOWNS = 4  # Each takes a pass over both models' tokens.


def of_models(asker: Asker, ks: list[int] | None, entries: Answers) -> Iterator[Section]:
    couples = _couples(entries)
    if len(couples) > _MOST_PAIRS:
        note(
            f"The report compares {_MOST_PAIRS} of {len(couples)} pairs. "
            "`ranklaw compare` does any other."
        )
    differences, parts, tokens, documents = Answers(), Answers(), Answers(), Answers()
    for number, (a, b) in enumerate(couples[:_MOST_PAIRS]):
        ask = partial(asker.ask, COMPARE, a=a, b=b, **_NO_LADDER)
        differences += ask(k=ks, only="differences")
        tokens += ask(top=5, only="tokens")
        documents += ask(top=5, only="documents")
        if number < _MOST_BREAKDOWNS:
            for by in BREAKDOWNS:
                parts += ask(notes="never", by=by, metric="cross_entropy", only="differences")
    figures = suite_figures(answer.rows for answer in differences)
    yield Section("comparisons", Topic.PAIRS, differences, figures, lead=0)
    figures = part_figures(answer.rows for answer in parts)
    yield Section("comparison_parts", Topic.PAIRS, parts, figures)
    yield Section("changed_tokens", Topic.PAIRS, tokens)
    yield Section("changed_documents", Topic.PAIRS, documents)


def of_families(asker: Asker, ks: list[int] | None) -> Section:
    """Each against the first, wherever they have runs of one size."""
    differences = Answers()
    families = [] if asker.source.is_store else list(dict.fromkeys(asker.table().texts("family")))
    for other in families[1:][:_MOST_PAIRS]:
        differences += asker.ask(COMPARE, a=families[0], b=other, k=ks, only="differences")
    figures = suite_figures(answer.rows for answer in differences)
    return Section("recipes", Topic.RECIPES, differences, figures, lead=0)


def _couples(entries: Answers) -> list[tuple[str, str]]:
    """Models of one size and tokenizer are a quantised, tuned or later copy of one another.

    Each goes by its name, which stands for it on all corpora, unless it has several measurements.
    """
    twins: dict[object, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for row, found in entries.pairs:
        if row.status == "current" and not row.base:  # A divergence says more.
            twins[row.params, found.manifest.model.tokenizer][found.manifest.spelling].append(found)
    couples: list[tuple[str, str]] = []
    for alike in twins.values():
        folders = defaultdict(list)
        for found in (found for own in alike.values() for found in own):
            folders[found.manifest.corpus.name].append(found.folder.name)
        is_named = all(
            len({f.manifest.corpus.name for f in own}) == len(own) for own in alike.values()
        )
        for names in [list(alike)] if is_named else folders.values():
            couples += pairwise(names)
    return couples
