"""Two models on the same text."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ranklaw.conditions import Where
from ranklaw.errors import RanklawError, listing
from ranklaw.options.defaults import (
    DEFAULT_KS,
    DEFAULT_STORE,
    Repeats,
)
from ranklaw.options.flags import Flag, check_choice
from ranklaw.options.reading import Columns, Counts, Store, StoreOrTable
from ranklaw.quantities import counted, format_size
from ranklaw.questions.columns import AXIS, Column, key, label
from ranklaw.questions.measuring import A_TARGET, IN_STORE, ON_CORPUS
from ranklaw.questions.phrases import axis_name, short_name, with_interval
from ranklaw.questions.question import (
    SERVE,
    Keywords,
    Layout,
    Output,
    Question,
    Rows,
)
from ranklaw.results import Results, whole_numbers
from ranklaw.traits import Quantity

if TYPE_CHECKING:
    from ranklaw.analysis.measures.compare import Comparison, Difference

_Part = Literal["differences", "tokens", "documents"]
_USUAL_TOP = 10


def compare(
    a: Store,
    b: Store,
    k: Counts | None = None,
    *,
    store: StoreOrTable = DEFAULT_STORE,
    corpus: str | None = None,
    metric: str | None = None,
    top: int = _USUAL_TOP,
    only: _Part | None = None,
    axis: str = "params",
    axis_table: StoreOrTable | None = None,
    repeats: Repeats | None = None,
    checkpoints: bool = False,
    where: Where = (),
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Comparison:
    """Compare `b` with `a` on every corpus that both were scored on.

    Each is a store of one model, a measurement's folder, or `MODEL[:DTYPE]` within `store`.
    Across tokenizers only bits per byte are comparable, so only they are given. With `only`, the
    other two parts of the result are empty.

    Or both are families in `store`, which may then be a table of results. They are compared at
    each size that both have, and the runs of one size count as seeds.
    """
    from ranklaw.analysis.laws.fitting.recipes import are_families, compare_recipes
    from ranklaw.analysis.laws.series.request import Request
    from ranklaw.analysis.measures.compare import Comparison, compare_models
    from ranklaw.analysis.views.source import Source

    check_choice("only", only, _Part)
    request = Request.of(k, metric=metric, axis=axis, repeats=repeats, checkpoints=checkpoints)
    if isinstance(store, str | PathLike) and not Path(store).exists():
        opened = Source.open_store(store, where)  # `a` and `b` may be folders, and need none.
    else:
        opened = Source.open(store, where, columns, encoding, axis_table)
    if are_families(opened, str(a), str(b)):
        if top != _USUAL_TOP or only not in (None, "differences"):
            raise RanklawError(
                "Families have no changed tokens or documents. Drop --top and --only."
            )
        result = Comparison(compare_recipes(opened, str(a), str(b), request), Results(), Results())
        differences = _with_value(result.differences, "corpus", corpus)
    else:
        if (
            axis != "params"
            or axis_table is not None
            or repeats
            or checkpoints
            or columns
            or encoding
        ):
            raise RanklawError(
                f"{a} and {b} are models, and options for tables need families. Drop them."
            )
        (top,) = whole_numbers(top, "top")
        result = compare_models(a, b, list(request.ks or DEFAULT_KS), opened, corpus, top)
        differences = result.differences
    if only in ("tokens", "documents") and (k is not None or metric):
        raise RanklawError(f"The changed {only} depend on no k and no metric. Drop those.")
    return Comparison(
        _with_value(differences, "metric", request.metric)
        if only in (None, "differences")
        else Results(),
        result.tokens if only in (None, "tokens") else Results(),
        result.documents if only in (None, "documents") else Results(),
    )


def _with_value(rows: Rows, key: str, value: str | None) -> Rows:
    if value is None:
        return rows
    if not (kept := rows.where(**{key: value})):
        known = listing(sorted({getattr(row, key) for row in rows}))
        raise RanklawError(f"The two have no {key} {value} in common. Choose from {known}.")
    return kept


def _output(result: Comparison, given: Keywords) -> Output:
    parts: dict[str, Rows] = vars(result)
    return Output(parts[given["only"] or "differences"], list(parts.values()))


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
    place = f"On {row.corpus}"
    if row.params:
        place += f" at {format_size(row.params)} {axis_name(row)}"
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


COMPARE = Question(
    compare,
    SERVE,
    "Which of two models, or two recipes, is better.",
    "pythia-70m pythia-70m:bfloat16",
    [
        replace(A_TARGET, keyword="a"),
        replace(A_TARGET, keyword="b"),
        replace(IN_STORE, help="The store that holds the models. For two families, or a table."),
        ON_CORPUS,
        Flag("top", int, "How many changed tokens and documents."),
        Flag("only", _Part | None, "One of the three tables. --json gives the first unless told."),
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
                AXIS,
                label("params", "size", format_size),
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
    _output,
)
