"""`compare`: its function, and how it is shown."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Literal

from ranklaw.analysis.series.request import Request
from ranklaw.analysis.views.source import Source
from ranklaw.conditions import Where
from ranklaw.errors import RanklawError, listing
from ranklaw.options.defaults import DEFAULT_KS, DEFAULT_STORE, Repeats
from ranklaw.options.flags import Flag, check_choice
from ranklaw.options.reading import Columns, Counts, Store, StoreOrTable
from ranklaw.quantities import format_points, format_rate, format_size
from ranklaw.questions.common.columns import AXIS, PART, SCORED, Column, detail, key, label
from ranklaw.questions.common.flags import A_TARGET, IN_STORE
from ranklaw.questions.common.question import Display, Keywords, Output, Question, Rows
from ranklaw.questions.compare import sentences
from ranklaw.questions.compare.changes import ChangedDocument, ChangedToken
from ranklaw.questions.compare.difference import Difference, judged_together
from ranklaw.questions.compare.models import USUAL_TOP, Comparison, compare_models
from ranklaw.questions.compare.recipes import are_families, compare_recipes
from ranklaw.results import Results, whole_numbers
from ranklaw.traits import WHOLE_EXAMPLES, traits_of

_Part = Literal["differences", "tokens", "documents"]


def compare(
    a: Store,
    b: Store,
    k: Counts | None = None,
    *,
    store: StoreOrTable = DEFAULT_STORE,
    corpus: str | Sequence[str] = (),
    metric: str | None = None,
    top: int = USUAL_TOP,
    only: _Part | None = None,
    axis: str = "params",
    axis_table: StoreOrTable | None = None,
    repeats: Repeats | None = None,
    checkpoints: bool = False,
    by: str | None = None,
    min_context: int = 0,
    where: Where = (),
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Comparison:
    """Compare `b` with `a` on every corpus that both were scored on.

    Each is a store of one model, a measurement's folder, or `MODEL[:DTYPE]` within `store`.
    Across tokenizers only bits per byte are comparable, so only they are given. With `only`, the
    other two parts of the result are empty. With several corpora, the rows for `all` lead.

    Or both are families in `store`, which may then be a table of results. They are compared at
    each size that both have, and the runs of one size count as seeds.
    """
    check_choice("only", only, _Part)
    corpora = list(dict.fromkeys([corpus] if isinstance(corpus, str) else corpus or ()))
    request = Request.of(
        k, metric=metric, axis=axis, repeats=repeats, checkpoints=checkpoints, by=by
    )
    if isinstance(store, str | PathLike) and not Path(store).exists():
        # `a` and `b` may be folders, which need no store.
        opened = Source.open_store(store, where, min_context)
    else:
        opened = Source.open(store, where, columns, encoding, axis_table, min_context)
    if are_families(opened, str(a), str(b)):
        if top != USUAL_TOP or only not in (None, "differences"):
            raise RanklawError(
                "Families have no changed tokens or documents. Drop --top and --only."
            )
        differences = compare_recipes(opened, str(a), str(b), request, corpora)
        result = Comparison(differences, Results(), Results())
    else:
        has_axis = axis != "params" or axis_table is not None
        if has_axis or repeats or checkpoints or columns or encoding:
            raise RanklawError(
                f"{a} and {b} are models, and options for tables need families. Drop them."
            )
        (top,) = whole_numbers(top, "top")
        result = compare_models(a, b, list(request.ks or DEFAULT_KS), opened, corpora, top, by)
        differences = result.differences
    if only in ("tokens", "documents") and (k is not None or metric or by):
        raise RanklawError(f"The changed {only} depend on no -k, --metric or --by. Drop those.")
    if only == "differences" and top != USUAL_TOP:
        raise RanklawError("--top is for the changed tokens and documents. Drop it or --only.")
    is_of_examples = request.metric and traits_of(request.metric).is_task
    if is_of_examples and (min_context or by not in (None, "group")):
        raise RanklawError(WHOLE_EXAMPLES)
    differences = Results(judged_together(_in_metric(differences, request.metric)))
    compared = {row.corpus for row in differences}
    parts: dict[str, Rows] = {
        "differences": differences,
        "tokens": Results(row for row in result.tokens if row.corpus in compared),
        "documents": Results(row for row in result.documents if row.corpus in compared),
    }
    return Comparison(
        **{name: parts[name] if only in (None, name) else Results() for name in parts}
    )


def _in_metric(rows: Rows, metric: str | None) -> Rows:
    if not (kept := rows if metric is None else rows.where(metric=metric)):
        known = listing(sorted({row.metric for row in rows}))
        raise RanklawError(f"The two have no metric {metric} in common. Choose from {known}.")
    return kept


def _output(result: Comparison, given: Keywords) -> Output:
    parts: dict[str, Rows] = vars(result)
    if only := given["only"]:
        return Output(parts[only], [parts[only]], partial(_gated, parts[only], given["metric"]))
    tables: list[Rows] = [result.differences]
    is_one_whole = len({(row.corpus, row.part) for row in result.differences}) == 1
    if is_one_whole or given["top"] != USUAL_TOP:
        tables += [result.tokens, result.documents]
    return Output(result.differences, tables, partial(_gated, result.differences, given["metric"]))


def _gated(rows: Rows, metric: str | None, key: str) -> Rows:
    """A difference is good when it is high for a rate, and low for a loss. So a gate is on one."""
    if metric or not key.startswith("difference") or not rows or not hasattr(rows[0], "metric"):
        return rows
    losses = {row.corpus: row.metric for row in rows.where(metric="bits_per_byte")}
    losses |= {row.corpus: row.metric for row in rows.where(metric="cross_entropy")}
    if len({row.metric for row in rows}) == 1:
        return rows
    if lacking := sorted({row.corpus for row in rows} - losses.keys()):
        raise RanklawError(f"{lacking[0]} has no cross-entropy for --require {key}. Give --metric.")
    return Results(row for row in rows if row.metric == losses[row.corpus])


COMPARE = Question(
    compare,
    "pythia-70m pythia-70m:bfloat16",
    [
        replace(A_TARGET, keyword="a"),
        replace(A_TARGET, keyword="b"),
        replace(IN_STORE, help="The store that holds the models. For two families, or a table."),
        Flag("corpus", list[str] | None, "Only this one of their corpora. Repeatable."),
        Flag("top", int, "How many changed tokens and documents."),
        Flag("only", _Part | None, "One of the three tables. --json gives the first unless told."),
    ],
    [
        Display(
            Difference,
            "B against A",
            [
                label("corpus"),
                *PART,
                label("model_a", "A"),
                label("quantization_a", "A quantised"),
                label("model_b", "B"),
                label("quantization_b", "B quantised"),
                AXIS,
                label("params", "size", format_size),
                label("training_tokens", "training tokens", format_size),
                label("runs_a", "runs of A"),
                label("runs_b", "runs of B"),
                label("metric"),
                label("k"),
                SCORED,
                Column("a", "A", "{:.4f}", is_detail=True, for_rates=format_rate),
                Column("b", "B", "{:.4f}", for_rates=format_rate),
                Column(
                    "difference",
                    "B − A",
                    "{:+.4f}",
                    for_rates=format_points,
                ),
                Column("share", "share", "{:.0%}", "of the whole difference"),
                detail("gained", "gained", meaning="examples that only B gets right"),
                detail("lost", "lost"),
                Column("verdict", "B is"),
                detail("runs_needed", "more seeds", meaning="of each, to settle it"),
                detail(
                    "text_needed", "needs", "{:,.2g}×", "so many times the text would settle it"
                ),
            ],
            sentences.of_one,
            sentences.of_all,
            essential=sentences.leading_rows,
        ),
        Display(
            ChangedToken,
            "Tokens that changed most",
            [
                label("corpus"),
                key("document_id", "document"),
                Column("preceding_text", "after", lambda text: repr(text[-12:])),
                Column("text", "token", repr),
                Column("rank_a", "A", meaning="its rank under A"),
                Column("rank_b", "B"),
                detail("top_text_a", "A chose", repr),
                detail("top_text_b", "B chose", repr),
                Column("logprob_difference", "Δ log p", "{:+.2f}"),
            ],
        ),
        Display(
            ChangedDocument,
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
