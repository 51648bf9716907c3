"""Two models on the same text, paired: what did quantising or fine-tuning change?"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ranklaw.analysis.measures.task_scores import task_scores
from ranklaw.analysis.measures.totals import Totals
from ranklaw.analysis.stats.resampling import Array, Estimate
from ranklaw.analysis.stats.verdicts import Flips, Gap, mean_gap
from ranklaw.analysis.views.ladders import on_common_documents
from ranklaw.analysis.views.parts import NO_GROUPS
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.suites import bare_name, suite_weights
from ranklaw.analysis.views.view import View
from ranklaw.breakdowns.group import NO_GROUP
from ranklaw.errors import LimitError, NotApplicableError, RanklawError, note
from ranklaw.grades import USUAL_GRADING
from ranklaw.options.reading import Store
from ranklaw.questions.common.lookup import select
from ranklaw.questions.compare.changes import ChangedDocument, ChangedToken
from ranklaw.questions.compare.difference import Difference, difference
from ranklaw.questions.compare.tally import Tally, tally_of
from ranklaw.results import Results, finite
from ranklaw.traits import Metric, name_of_all, traits_of

USUAL_TOP = 10
_ANY = (None,)


@dataclass(frozen=True)
class Comparison:
    differences: Results[Difference]
    tokens: Results[ChangedToken]  # Those that changed most, like `documents`.
    documents: Results[ChangedDocument]


@dataclass(frozen=True)
class _Compared:
    row: Difference
    gap: Gap
    higher_is_better: bool | None
    text: str = ""  # Corpora that have the same err alike.


def compare_models(
    a: Store, b: Store, ks: list[int], store: Source, corpora: list[str], top: int, by: str | None
) -> Comparison:
    sides = [
        _one_per_corpus(
            [view for name in corpora or _ANY for view in select(target, store, name)], target
        )
        for target in (a, b)
    ]
    if not (pairs := _pairs(*sides)):
        raise RanklawError(f"{a} and {b} share no corpus. Score both on the same one.")
    if any(first.measurement.folder == second.measurement.folder for first, second in pairs):
        raise RanklawError(f"{a} and {b} name the same measurement. Score the other one first.")
    found, tokens, documents = list[_Compared](), list[ChangedToken](), list[ChangedDocument]()
    for first, second in pairs:
        kept = max(top, USUAL_TOP)  # So that one pass serves all of a report's questions.
        compared = partial(_compared, first, second, ks, kept, by)
        own, changed_tokens, changed_documents = first.cache.get((second, kept, by, *ks), compared)
        if not own:
            note(f"{first.names['corpus']} has no groups, and is left out.", first.names["corpus"])
        found += own
        tokens += changed_tokens[:top]
        documents += changed_documents[:top]
    if not found:
        raise NotApplicableError(NO_GROUPS)
    rows = [*([] if by else _for_all_corpora(found)), *(one.row for one in found)]
    return Comparison(Results(rows), Results(tokens), Results(documents))


def _pairs(ours: dict[str, View], theirs: dict[str, View]) -> list[tuple[View, View]]:
    if len(ours) == len(theirs) == 1:  # One text may go by two names.
        return list(zip(ours.values(), theirs.values(), strict=True))
    if ours.keys().isdisjoint(theirs):
        return []
    for name in sorted(ours.keys() ^ theirs.keys()):
        note(
            f"Only one of the two was scored on {name}, so it is left out.", name, is_omission=True
        )
    return [(view, theirs[name]) for name, view in ours.items() if name in theirs]


def _compared(
    first: View, second: View, ks: list[int], top: int, by: str | None
) -> tuple[list[_Compared], Results[ChangedToken], Results[ChangedDocument]]:
    corpus, models = first.names["corpus"], _labels(first, second)
    title = f"{models[0]} and {models[1]} on {corpus}"
    if len({view.manifest.corpus.grading or USUAL_GRADING for view in (first, second)}) > 1:
        raise LimitError(
            f"{title} were graded by different metrics, or by different releases. Repeat the "
            "command that scored the earlier one."
        )
    if not (views := on_common_documents([first, second], title)):
        raise LimitError(f"{title} have nothing to compare. Score both on the same documents.")
    tally = tally_of(views, ks, top, by, title)
    names: dict[str, Any] = {"corpus": corpus, "model_a": models[0], "model_b": models[1]}
    for side, view in zip("ab", views, strict=True):
        names[f"quantization_{side}"] = view.names["quantization"]
    parts = tally.labeller.in_order() if tally.labeller else [("", 0)]
    if parts == [(NO_GROUP, 0)]:
        parts = []
    found = []
    for label, number in parts:
        if all(number in sums for sums in tally.sums):
            own = _of_a_part(tally, number, names | ({by: label} if by else {}))
            found += [replace(one, text=first.manifest.corpus.text) for one in own]
    return _with_shares(found, tally) if by else found, *tally.changes.rows()


def _of_a_part(tally: Tally, number: int, names: dict[str, Any]) -> Iterator[_Compared]:
    tokens = int(tally.sums[0][number].tokens.sum())
    names = names | {"tokens": tokens}
    if tally.agreeing:
        names["top1_agreement"] = tally.agreeing[number] / tokens
    documents = np.arange(tally.views[0].documents)
    if tally.labeller:
        documents = np.fromiter(tally.documents.get(number, ()), int)
    of_the_task = {one.row.metric: one for one in _in_task_metrics(tally.views, documents, names)}
    yield from of_the_task.values()
    before, after = (_estimates(sums[number], tally.ks) for sums in tally.sums)
    for (metric, k), a in before.items():
        b, traits = after[metric, k], traits_of(metric)
        is_comparable = tally.is_by_token or traits.spans_tokenizers
        if is_comparable and metric not in of_the_task and not np.isnan(a.value + b.value):
            gap, keys = Gap.of(b - a), names | {"metric": metric, "k": k}
            if metric == "cross_entropy" and tally.standouts:
                keys |= tally.standouts.clearest()
            yield _Compared(
                difference(a.value, b.value, gap, traits.is_rate, **keys), gap, traits.is_rate
            )


def _in_task_metrics(
    views: list[View], documents: Array, names: dict[str, Any]
) -> Iterator[_Compared]:
    """On those of the examples that both have."""
    examples = [[score.documents for score in task_scores(view).values()] for view in views]
    if not all(examples):
        return
    shared = np.intersect1d(np.concatenate(examples[0]), np.concatenate(examples[1]))
    first, second = (task_scores(view, np.intersect1d(shared, documents)) for view in views)
    for metric in first:
        if metric not in second:
            continue
        a, b = first[metric], second[metric]
        gap, keys = Gap.of(b.estimate - a.estimate), names | {"metric": metric, "k": None}
        if a.is_right is not None and b.is_right is not None and len(a.is_right) == len(b.is_right):
            ours, theirs = a.is_right[a.documents.argsort()], b.is_right[b.documents.argsort()]
            flips = {"gained": int((theirs & ~ours).sum()), "lost": int((ours & ~theirs).sum())}
            gap, keys = Flips.count(**flips, examples=len(ours)), keys | flips
        if np.isfinite([a.estimate.value, b.estimate.value]).all():
            row = difference(a.estimate.value, b.estimate.value, gap, a.higher_is_better, **keys)
            yield _Compared(row, gap, a.higher_is_better)


def _with_shares(found: list[_Compared], tally: Tally) -> list[_Compared]:
    """A part adds its difference times its tokens, or for bits per byte its bytes, to the whole."""
    assert tally.labeller
    by, numbers = tally.labeller.by, tally.labeller.numbers

    def amount(one: _Compared) -> float:
        sums = tally.sums[0][numbers[getattr(one.row, by)]]
        if isinstance(one.gap, Flips):
            return one.gap.gained - one.gap.lost
        if one.row.metric in ("rbp", "cross_entropy"):
            return one.row.difference * sums.tokens.sum()
        return (
            one.row.difference * sums.bytes.sum() if one.row.metric == "bits_per_byte" else np.nan
        )

    wholes: dict[object, float] = defaultdict(float)
    for one in found:
        wholes[one.row.metric, one.row.k] += amount(one)
    shares = (amount(one) / (wholes[one.row.metric, one.row.k] or np.nan) for one in found)
    pairs = zip(found, shares, strict=True)
    return [replace(one, row=replace(one.row, share=finite(share))) for one, share in pairs]


def _for_all_corpora(found: list[_Compared]) -> Iterator[Difference]:
    by_metric: dict[tuple[Metric, int | None], dict[str, _Compared]] = defaultdict(dict)
    for one in found:
        by_metric[one.row.metric, one.row.k][one.row.corpus] = one
    name = name_of_all({one.row.corpus for one in found})
    for (metric, k), of_corpora in by_metric.items():
        if len(of_corpora) < 2:
            continue
        weight_of = suite_weights(of_corpora, traits_of(metric).is_task)
        own, weights = [of_corpora[c] for c in weight_of], np.array(list(weight_of.values()))
        # One task with other shots has the same examples, as one text under two names does.
        tasks: dict[str, str] = {}
        names_of_tasks = [tasks.setdefault(one.text, bare_name(one.row.corpus)) for one in own]
        clusters = np.unique(names_of_tasks, return_inverse=True)[1]
        gap = mean_gap([one.gap for one in own], weights, clusters)
        a, b = (weights @ [(one.row.a, one.row.b) for one in own]).tolist()
        names = {key: getattr(own[0].row, key) for key in _OF_THE_MODELS}
        keys = {"corpus": name, "corpora": len(of_corpora), "metric": metric, "k": k}
        yield difference(a, b, gap, own[0].higher_is_better, **names | keys)


_OF_THE_MODELS = "model_a", "model_b", "quantization_a", "quantization_b"


def _estimates(sums: Totals, ks: list[int]) -> dict[tuple[Metric, int | None], Estimate]:
    return {
        **{("rbp", k): sums.rbp(index) for index, k in enumerate(ks)},
        ("cross_entropy", None): sums.cross_entropy(),
        ("bits_per_byte", None): sums.bits_per_byte(),
    }


def _one_per_corpus(views: list[View], target: Store) -> dict[str, View]:
    by_corpus = {view.names["corpus"]: view for view in views}
    if len(by_corpus) < len(views):
        raise RanklawError(
            f"{target} stands for several measurements of one corpus. Name a model with --store, "
            "or give one of the folders that `ranklaw measurements` shows."
        )
    return by_corpus


def _labels(first: View, second: View) -> tuple[str, str]:
    a, b = first.manifest, second.manifest
    if a.conditions == b.conditions:
        if a.model.name == b.model.name and a.deployment != b.deployment:
            return f"{a.model.name} ({a.deployment})", f"{b.model.name} ({b.deployment})"
        return a.model.name, b.model.name
    if a.settings.variant != b.settings.variant:
        return f"{a.model.name}:{a.settings.variant}", f"{b.model.name}:{b.settings.variant}"
    return f"{a.model.name} ({a.conditions})", f"{b.model.name} ({b.conditions})"
