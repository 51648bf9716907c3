"""Two models on the same text, paired: what did quantising or fine-tuning change?"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from ranklaw.analysis.measures.changes import ChangedDocument, ChangedToken, Changes
from ranklaw.analysis.measures.metrics import SUMMED, Totals
from ranklaw.analysis.measures.task_metrics import figures_of
from ranklaw.analysis.stats.resampling import Array, Estimate, Interval, bounded, paired_interval
from ranklaw.analysis.views.ladders import on_common_documents
from ranklaw.analysis.views.lookup import select
from ranklaw.analysis.views.pairing import paired_chunks, take
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import View
from ranklaw.errors import LimitError, RanklawError, note
from ranklaw.grades import USUAL_GRADING
from ranklaw.options.reading import Store
from ranklaw.results import Results, Standing, finite, standing
from ranklaw.traits import Metric, traits_of


@dataclass(frozen=True)
class Difference:
    corpus: str
    model_a: str
    model_b: str
    metric: Metric
    k: int | None
    a: float
    b: float
    difference: float  # b − a
    difference_low: float | None
    difference_high: float | None
    top1_agreement: float | None  # The share of tokens where both models' first choice is the same.
    verdict: Standing | None = None  # Of b.
    text_needed: float | None = None  # If too close to tell: how many times the text would tell.
    quantization_a: str | None = None
    quantization_b: str | None = None
    gained: int | None = None  # For accuracy: examples that only b gets right.
    lost: int | None = None
    params: int | None = None  # For two families: the size at which their runs are compared.
    training_tokens: float | None = None
    runs_a: int | None = None
    runs_b: int | None = None
    runs_needed: int | None = None  # If too close to tell: how many more a side would tell.
    axis: str | None = None  # What `params` counts.


@dataclass(frozen=True)
class Comparison:
    differences: Results[Difference]
    tokens: Results[ChangedToken]  # Those that changed most, like `documents`.
    documents: Results[ChangedDocument]


def compare_models(
    a: Store, b: Store, ks: list[int], store: Source, corpus: str | None, top: int
) -> Comparison:
    sides = [_one_per_corpus(select(target, store, corpus), target) for target in (a, b)]
    if all(len(side) == 1 for side in sides):  # One text may go by two names.
        pairs = [(*sides[0].values(), *sides[1].values())]
    else:
        pairs = [(view, sides[1][name]) for name, view in sides[0].items() if name in sides[1]]
    if not pairs:
        raise RanklawError(f"{a} and {b} share no corpus. Score both on the same one.")
    if any(first.measurement.folder == second.measurement.folder for first, second in pairs):
        raise RanklawError(f"{a} and {b} name the same measurement. Score the other one first.")
    parts = [
        first.cache.get((second, top, *ks), partial(compare_views, first, second, ks, top))
        for first, second in pairs
    ]
    return Comparison(
        Results(row for part in parts for row in part.differences),
        Results(row for part in parts for row in part.tokens),
        Results(row for part in parts for row in part.documents),
    )


def compare_views(first: View, second: View, ks: list[int], top: int) -> Comparison:
    corpus, models = first.names["corpus"], _labels(first, second)
    title = f"{models[0]} and {models[1]} on {corpus}"
    if len({view.manifest.corpus.grading or USUAL_GRADING for view in (first, second)}) > 1:
        raise LimitError(
            f"{title} were graded by different metrics, or by different releases. Repeat the "
            "command that scored the earlier one."
        )
    if not (views := on_common_documents([first, second], title)):
        raise LimitError(f"{title} have nothing to compare. Score both on the same documents.")
    tally = _token_by_token(views, ks, top, title) or _document_by_document(views, ks, top, title)
    before, after = (_estimates(sums, ks) for sums in tally.sums)
    names: dict[str, Any] = {"corpus": corpus, "model_a": models[0], "model_b": models[1]}
    for side, view in zip("ab", views, strict=True):
        names[f"quantization_{side}"] = view.names["quantization"]
    names["top1_agreement"] = tally.agreement
    differences = list(_in_task_metrics(views, names))
    of_the_task = {row.metric for row in differences}
    for metric, k in (key for key in before if key[0] not in of_the_task):
        a, b = before[metric, k], after[metric, k]
        is_comparable = tally.is_by_token or traits_of(metric).spans_tokenizers
        if is_comparable and not np.isnan(a.value + b.value):
            differences.append(difference(metric, k, a.value, b.value, (b - a).interval(), **names))
    return Comparison(Results(differences), *tally.changes.rows())


def difference(
    metric: Metric, k: int | None, a: float, b: float, interval: Interval, **others: Any
) -> Difference:
    return _directed(metric, k, a, b, interval, traits_of(metric).is_rate, **others)


def _directed(
    metric: Metric,
    k: int | None,
    a: float,
    b: float,
    interval: Interval,
    higher_is_better: bool | None,
    **others: Any,
) -> Difference:
    low, high = interval
    verdict = needed = None
    if low is not None and high is not None and higher_is_better is not None:
        verdict = standing(-high, -low) if higher_is_better else standing(low, high)
        if verdict == "too close to tell" and a != b:
            needed = finite(((high - low) / 2 / (b - a)) ** 2)
    keys: dict[str, Any] = bounded("difference", b - a, interval) | {
        "verdict": verdict,
        "text_needed": needed,
    }
    return Difference(metric=metric, k=k, a=a, b=b, **{**keys, **others})


def _in_task_metrics(views: list[View], names: dict[str, Any]) -> Iterator[Difference]:
    """On the examples that both have."""
    examples = [[figure.documents for figure in figures_of(view).values()] for view in views]
    if not all(examples):
        return
    shared = np.intersect1d(np.concatenate(examples[0]), np.concatenate(examples[1]))
    first, second = (figures_of(view, shared) for view in views)
    for metric in filter(second.__contains__, first):
        a, b = first[metric], second[metric]
        interval, flips = (b.estimate - a.estimate).interval(), {}
        if a.is_right is not None and b.is_right is not None and len(a.is_right) == len(b.is_right):
            ours, theirs = a.is_right[a.documents.argsort()], b.is_right[b.documents.argsort()]
            flips = {"gained": int((theirs & ~ours).sum()), "lost": int((ours & ~theirs).sum())}
            interval = paired_interval(**flips, examples=len(ours))
        values: tuple[float, float] = a.estimate.value, b.estimate.value
        if np.isfinite(values).all():
            yield _directed(metric, None, *values, interval, a.higher_is_better, **names | flips)


@dataclass(frozen=True)
class _Tally:
    sums: list[Totals]
    changes: Changes
    is_by_token: bool
    agreement: float | None = None


def _token_by_token(views: list[View], ks: list[int], top: int, title: str) -> _Tally | None:
    """None if the two split the text differently."""
    models = [view.manifest.model for view in views]
    # A GGUF file pads its vocabulary, so its fingerprint differs where its tokens do not.
    if len({m.tokenizer for m in models}) > 1 and len({m.vocab_size for m in models}) > 1:
        return None
    tops = ["top_token_id"] * all(view.has("top_token_id") for view in views)
    sums: list[Totals] = []
    changes, agreeing = Changes(views, top), 0
    for a, b in paired_chunks(views[0], views[1], ["token_id", *tops, *SUMMED]):
        if not np.array_equal(a["token_id"], b["token_id"]):
            return None
        parts = [Totals.of(view, chunk, ks) for view, chunk in zip(views, (a, b), strict=True)]
        sums = [sums[0] + parts[0], sums[1] + parts[1]] if sums else parts
        agreeing += sum(int(np.count_nonzero(a[top] == b[top])) for top in tops)
        changes.add_pair(a, b)
    if not sums:
        return None
    tokens = int(sums[0].tokens.sum())
    if any(sum(len(chunk["unit"]) for chunk in view.read()) > tokens for view in views):
        note(f"{title}: only the {tokens:,} tokens that both scored are compared.")
    if not tops:
        note("One side has no first choices stored, so how often they agree is unknown.")
    return _Tally(sums, changes, True, agreeing / tokens if tops else None)


def _document_by_document(views: list[View], ks: list[int], top: int, title: str) -> _Tally:
    has_one_tokenizer = len({view.manifest.model.tokenizer for view in views}) == 1
    cause = "tokenizers"
    if has_one_tokenizer:
        cause = "chat templates" if views[0].manifest.corpus.is_task else "ways of splitting text"
    note(
        f"{title}: the {cause} differ, so ranks and cross-entropy per token are not comparable. "
        "Only bits per byte are compared."
    )
    is_shared, changes = _with_the_same_text(views, title), Changes(views, top)

    def parts(side: int) -> Iterator[Totals]:
        for chunk in views[side].read(*SUMMED):
            chunk = take(chunk, is_shared[chunk["document"]])
            changes.add(side, chunk)
            yield Totals.of(views[side], chunk, ks)

    return _Tally([reduce(add, parts(side)) for side in (0, 1)], changes, False)


def _with_the_same_text(views: list[View], title: str) -> Array:
    """Truncation cuts a document at another place for each tokenizer, so such documents go."""
    covered = np.zeros((2, views[0].documents))
    for lengths, view in zip(covered, views, strict=True):
        for chunk in view.read("bytes", "lead_text"):
            np.add.at(lengths, chunk["document"], chunk["bytes"])
            for row in np.flatnonzero(chunk["lead_text"] != ""):
                lengths[chunk["document"][row]] += len(chunk["lead_text"][row].encode())
    manifests = [view.manifest for view in views]
    is_shared = np.asarray(covered.all(axis=0))
    if any(m.settings.truncate for m in manifests) and not manifests[0].corpus.is_task:
        is_shared &= covered[0] == covered[1]
    if not is_shared.any():
        raise LimitError(f"{title}: no document was scored in full by both. Drop --truncate.")
    if is_shared.sum() < covered.any(axis=0).sum():
        note(
            f"{title}: only the {is_shared.sum()} documents that both scored in full are compared."
        )
    return is_shared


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
