"""Two models on the same text, paired: what did quantising or fine-tuning change?"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from ranklaw.analysis.measures.metrics import SUMMED, Totals
from ranklaw.analysis.results import NotApplicableError, Results, whole_numbers
from ranklaw.analysis.stats.resampling import Estimate
from ranklaw.analysis.views.ladders import on_common_documents
from ranklaw.analysis.views.lookup import select
from ranklaw.analysis.views.view import Store, View
from ranklaw.errors import RanklawError, note
from ranklaw.options import DEFAULT_KS, DEFAULT_STORE

if TYPE_CHECKING:
    import pandas as pd

Compared = Literal["rbp", "cross_entropy", "bits_per_byte"]

_COLUMNS = ("position", "token_id", "rank", "logprob", "top_token_id", "bytes")
_TEXT_COLUMNS = ("text", "top_text", "lead_text", "document_id")
_PRECEDING_TOKENS = 8


@dataclass(frozen=True)
class Difference:
    corpus: str
    model_a: str
    model_b: str
    metric: Compared
    k: int | None
    a: float
    b: float
    difference: float  # b − a
    difference_low: float | None
    difference_high: float | None
    top1_agreement: float | None  # The share of tokens where both models' first choice is the same.


@dataclass(frozen=True)
class ChangedToken:
    corpus: str
    document_id: str
    position: int
    preceding_text: str
    text: str
    rank_a: int
    rank_b: int
    top_text_a: str
    top_text_b: str
    logprob_difference: float


@dataclass(frozen=True)
class ChangedDocument:
    corpus: str
    document_id: str
    bits_per_byte_a: float
    bits_per_byte_b: float
    difference: float


@dataclass(frozen=True)
class Comparison:
    differences: Results[Difference]
    tokens: Results[ChangedToken]  # Those that changed most, like `documents`.
    documents: Results[ChangedDocument]


def compare(
    a: Store,
    b: Store,
    k: int | Iterable[int] = DEFAULT_KS,
    *,
    store: Store = DEFAULT_STORE,
    corpus: str | None = None,
    top: int = 10,
) -> Comparison:
    """Compare `b` with `a` on every corpus that both were scored on.

    Each is a store of one model, a measurement's folder, or `MODEL[:DTYPE]` within `store`.
    Across tokenizers only bits per byte are comparable, so only they are given.
    """
    ks, (top,) = whole_numbers(k, "k"), whole_numbers(top, "top")
    sides = [_one_per_corpus(select(target, store, corpus), target) for target in (a, b)]
    if all(len(side) == 1 for side in sides):  # One text may go by two names.
        pairs = [(*sides[0].values(), *sides[1].values())]
    else:
        pairs = [(view, sides[1][name]) for name, view in sides[0].items() if name in sides[1]]
    if not pairs:
        raise RanklawError(f"{a} and {b} share no corpus. Score both on the same one.")
    parts = [compare_views(first, second, ks, top) for first, second in pairs]
    return Comparison(
        Results(row for part in parts for row in part.differences),
        Results(row for part in parts for row in part.tokens),
        Results(row for part in parts for row in part.documents),
    )


def compare_views(first: View, second: View, ks: list[int], top: int) -> Comparison:
    corpus, models = first.names["corpus"], _labels(first, second)
    title = f"{models[0]} and {models[1]} on {corpus}"
    if not (views := on_common_documents([first, second], title)):
        raise NotApplicableError(
            f"{title} have nothing to compare. Score both on the same documents."
        )
    a, b = map(_frame, views)
    tokens = _pair_tokens(a, b, views, title)
    if tokens is None:
        a, b = _on_the_same_text(a, b, views, title)
    else:
        a, b = tokens

    agreement = float((a["top_token_id"] == b["top_token_id"]).mean()) if tokens else None
    before, after = (_estimates(views[0], frame, ks) for frame in (a, b))
    differences = []
    for metric, k in before:
        if tokens or metric == "bits_per_byte":
            change = after[metric, k] - before[metric, k]
            values = before[metric, k].value, after[metric, k].value, change.value
            differences.append(
                Difference(corpus, *models, metric, k, *values, *change.interval(), agreement)
            )
    return Comparison(
        Results(differences),
        Results(_changed_tokens(a, b, corpus, top) if tokens else ()),
        Results(_changed_documents(a, b, corpus, top)),
    )


def _estimates(
    view: View, frame: "pd.DataFrame", ks: list[int]
) -> dict[tuple[Compared, int | None], Estimate]:
    sums = Totals.of(view, {name: frame[name].to_numpy() for name in ("unit", *SUMMED)}, ks)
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
    a, b = first.measurement.manifest, second.measurement.manifest
    if a.settings == b.settings:
        return a.model.name, b.model.name
    if a.settings.variant != b.settings.variant:
        return f"{a.model.name}:{a.settings.variant}", f"{b.model.name}:{b.settings.variant}"
    return f"{a.model.name} ({a.settings})", f"{b.model.name} ({b.settings})"


def _frame(view: View) -> "pd.DataFrame":
    import pandas as pd

    return pd.concat(map(pd.DataFrame, view.read(*_COLUMNS, *_TEXT_COLUMNS)), ignore_index=True)


def _pair_tokens(
    a: "pd.DataFrame", b: "pd.DataFrame", views: list[View], title: str
) -> tuple["pd.DataFrame", "pd.DataFrame"] | None:
    """The tokens that both scored, row for row. None if the two split the text differently."""
    if len({view.measurement.manifest.model.tokenizer for view in views}) > 1:
        return None
    keys = ["document", "position"]
    pairs = a[keys].reset_index().merge(b[keys].reset_index(), on=keys)
    left, right = (
        f.iloc[pairs[i]].reset_index(drop=True) for f, i in ((a, "index_x"), (b, "index_y"))
    )
    if not left["token_id"].equals(right["token_id"]):
        return None
    if len(pairs) < max(len(a), len(b)):
        note(f"{title}: only the {len(pairs):,} tokens that both scored are compared.")
    return left, right


def _on_the_same_text(
    a: "pd.DataFrame", b: "pd.DataFrame", views: list[View], title: str
) -> tuple["pd.DataFrame", "pd.DataFrame"]:
    """Truncation cuts a document at another place for each tokenizer, so such documents go."""
    note(
        f"{title}: the tokenizers differ, so ranks and cross-entropy per token are not comparable. "
        "Only bits per byte are compared."
    )
    covered = [
        (f["text"].str.len() + f["lead_text"].str.len()).groupby(f["document"]).sum()
        for f in (a, b)
    ]
    mismatch = (covered[0] - covered[1]).abs()
    manifests = [view.measurement.manifest for view in views]
    may_be_cut = any(m.settings.truncate for m in manifests) and not manifests[0].corpus.is_task
    same = mismatch.index[mismatch == 0 if may_be_cut else mismatch.notna()]
    if not len(same):
        raise NotApplicableError(
            f"{title}: no document was scored in full by both. Drop --truncate."
        )
    if len(same) < len(mismatch):
        note(f"{title}: only the {len(same)} documents that both scored in full are compared.")
    return a[a["document"].isin(same)], b[b["document"].isin(same)]


def _changed_tokens(
    a: "pd.DataFrame", b: "pd.DataFrame", corpus: str, top: int
) -> Iterator[ChangedToken]:
    change = b["logprob"] - a["logprob"]
    for row in change[change != 0].abs().nlargest(top).index:
        before, after = a.loc[row], b.loc[row]
        near = a.loc[max(0, row - _PRECEDING_TOKENS) : row]
        near = near[near["document"] == before["document"]]
        yield ChangedToken(
            corpus=corpus,
            document_id=before["document_id"],
            position=int(before["position"]),
            preceding_text="".join([near["lead_text"].iloc[0], *near["text"].iloc[:-1]]),
            text=before["text"],
            rank_a=int(before["rank"]),
            rank_b=int(after["rank"]),
            top_text_a=before["top_text"],
            top_text_b=after["top_text"],
            logprob_difference=float(change[row]),
        )


def _changed_documents(
    a: "pd.DataFrame", b: "pd.DataFrame", corpus: str, top: int
) -> Iterator[ChangedDocument]:
    totals = [frame.groupby("document")[["logprob", "bytes"]].sum() for frame in (a, b)]
    before, after = (-total["logprob"] / total["bytes"] / math.log(2) for total in totals)
    change, names = after - before, a.groupby("document")["document_id"].first()
    for row in change[np.isfinite(change) & (change != 0)].abs().nlargest(top).index:
        yield ChangedDocument(
            corpus, names[row], float(before[row]), float(after[row]), float(change[row])
        )
