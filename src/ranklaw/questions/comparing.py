"""Two models on the same text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

import ranklaw
from ranklaw.errors import note
from ranklaw.options.flags import Flag, flags_of
from ranklaw.options.series import AxisOptions
from ranklaw.quantities import counted, format_size
from ranklaw.questions.columns import Column, key, label
from ranklaw.questions.measuring import A_TARGET, IN_STORE, ON_CORPUS
from ranklaw.questions.phrases import short_name, with_interval
from ranklaw.questions.question import KS, SERVE, Exhibit, Inquiry, Keywords, Layout, Question, Rows
from ranklaw.traits import Quantity

if TYPE_CHECKING:
    from ranklaw import Difference

_Part = Literal["differences", "tokens", "documents"]
_MOST_PAIRS = 6


def _difference(first: Difference, rows: Rows) -> str:
    own = rows.where(corpus=first.corpus)
    own = own.where(params=own[-1].params, training_tokens=own[-1].training_tokens)
    beside_rbp = [row for row in own if row.metric != "rbp"]  # A task's metrics come first.
    row = (own.where(metric="accuracy") or beside_rbp or own)[0]
    a, b = (
        (row.model_a, row.model_b)
        if short_name(row.model_a) == short_name(row.model_b)
        else map(short_name, (row.model_a, row.model_b))
    )
    change = (
        f"{Quantity(row.metric, row.k)} differs by "
        f"{with_interval(row, 'difference', '{:+.3g}'.format)}"
    )
    if row.gained is not None:
        change += f", with {counted(row.gained, 'example')} gained and {row.lost} lost"
    elif row.top1_agreement:
        change += f", and they agree on {row.top1_agreement:.1%} of first choices"
    place = f"On {row.corpus}" + (f" at {format_size(row.params)} parameters" if row.params else "")
    if row.verdict in ("better", "worse"):
        return f"{place}, {b} is {row.verdict} than {a}: {change}."
    if row.verdict is None and row.difference_low is not None:
        return f"{place}, {b} against {a}: {change}. The task does not say which way is better."
    if row.verdict is None:
        needs = (
            "One seed a side cannot show how much seeds scatter, so train another of each"
            if row.runs_a
            else "An interval takes three documents of like length, so score more"
        )
        return f"{place}, {b} against {a} has no interval, and so no verdict: {change}. {needs}."
    needed = ""
    if row.runs_needed:
        needed = f" About {counted(row.runs_needed, 'more seed')} of each would settle it."
    elif row.text_needed:
        needed = f" About {row.text_needed:,.3g} times the text would settle it."
    return f"{place}, {b} and {a} are too close to tell: {change}.{needed}"


def _answer(only: _Part | None = None, **keywords: Any) -> list[Rows]:
    parts = vars(ranklaw.compare(**keywords))
    return [parts[only]] if only else list(parts.values())


def _twins(report: Inquiry, only: _Part) -> Iterator[Keywords]:
    """Models of one size and tokenizer are a quantised, tuned or later copy of one another."""
    twins = defaultdict(list)
    for row, found in zip(report["entries"], report["entries"].basis, strict=True):
        if row.status == "current" and not row.base:  # A divergence says more.
            twins[row.corpus, row.params, found.manifest.model.tokenizer].append(found.folder.name)
    couples = [couple for folders in twins.values() for couple in pairwise(folders)]
    if len(couples) > _MOST_PAIRS:
        note(
            f"The report compares {_MOST_PAIRS} of {len(couples)} pairs. "
            "`ranklaw compare` does any other."
        )
    for a, b in couples[:_MOST_PAIRS]:
        yield {"a": a, "b": b, "k": report.ks, "top": 5, "only": only}


COMPARE = Question(
    "compare",
    SERVE,
    "Which of two models, or two recipes, is better.",
    "pythia-70m pythia-70m:bfloat16",
    [
        replace(A_TARGET, keyword="a"),
        replace(A_TARGET, keyword="b"),
        KS,
        replace(IN_STORE, help="The store that holds the models. For two families, or a table."),
        ON_CORPUS,
        Flag("top", int, "How many changed tokens and documents.", 10),
        Flag("only", _Part | None, "One of the three tables. --json gives the first unless told."),
        *flags_of(AxisOptions),
    ],
    [
        Layout(
            "Difference",
            "B against A",
            [
                label("corpus"),
                label("model_a", "A"),
                label("quantization_a", "A quantised"),
                label("model_b", "B"),
                label("quantization_b", "B quantised"),
                label("params", "S", format_size),
                label("training_tokens", "training tokens", format_size),
                label("runs_a", "runs of A"),
                label("runs_b", "runs of B"),
                key("metric"),
                key("k"),
                Column("a", "A", "{:.4f}"),
                Column("b", "B", "{:.4f}"),
                Column("difference", "B − A", "{:+.4f}"),
                Column("gained", "gained", meaning="examples that only B gets right"),
                Column("lost", "lost"),
                Column("verdict", "B is"),
                Column("runs_needed", "more seeds", meaning="of each, to settle it"),
                Column(
                    "text_needed", "needs", "{:,.2g}×", "so many times the text would settle it"
                ),
            ],
            _difference,
        ),
        Layout(
            "ChangedToken",
            "Tokens that changed most",
            [
                label("corpus"),
                key("document_id", "document"),
                Column("preceding_text", "after", lambda text: repr(text[-12:])),
                Column("text", "token", repr),
                Column("rank_a", "A", meaning="its rank under A"),
                Column("rank_b", "B"),
                Column("top_text_a", "A chose", repr),
                Column("top_text_b", "B chose", repr),
                Column("logprob_difference", "Δ log p", "{:+.2f}"),
            ],
        ),
        Layout(
            "ChangedDocument",
            "Documents that changed most, in bits per byte",
            [
                label("corpus"),
                key("document_id", "document"),
                Column("bits_per_byte_a", "A", "{:.3f}"),
                Column("bits_per_byte_b", "B", "{:.3f}"),
                Column("difference", "B − A", "{:+.3f}"),
            ],
        ),
    ],
    [
        Exhibit("comparisons", "pairs", partial(_twins, only="differences"), lead=10),
        Exhibit("changed_tokens", "pairs", partial(_twins, only="tokens")),
        Exhibit("changed_documents", "pairs", partial(_twins, only="documents")),
    ],
    _answer,
)
