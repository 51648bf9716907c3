"""Tasks: how often every token of an answer is in the top k."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from ranklaw.analysis.measures.answers import answer_ranks
from ranklaw.analysis.measures.task_scores import task_scores
from ranklaw.analysis.measures.totals import perplexity_keys
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import OfAModel, View
from ranklaw.conditions import Where
from ranklaw.drawing.grid import Figures, Grid
from ranklaw.drawing.marks import RATE, SIZE_LABEL, arrays, name_points, ramp
from ranklaw.errors import NotApplicableError
from ranklaw.grouping import grouped_by
from ranklaw.models.names import short_name
from ranklaw.options.defaults import DEFAULT_KS, DEFAULT_STORE
from ranklaw.options.reading import Counts, Store
from ranklaw.quantities import format_rate
from ranklaw.questions.common.columns import NAME, Column, key, label
from ranklaw.questions.common.phrases import over_tasks, place_name, with_interval
from ranklaw.questions.common.question import Display, Question, Rows
from ranklaw.results import Results, whole_numbers
from ranklaw.traits import ALL_LENGTHS


@dataclass(frozen=True, kw_only=True)
class AnswerRate(OfAModel):
    """At k = 1, `rate` is the share of prompts whose greedy decoding begins with the answer."""

    k: int
    answer_length: str  # In tokens: a range, or "all".
    examples: int
    rate: float
    rate_low: float | None
    rate_high: float | None
    answer_perplexity: float | None = None  # Per answer, as lm-eval gives it, and not per token.
    answer_perplexity_low: float | None = None
    answer_perplexity_high: float | None = None


def answers(
    store: Store = DEFAULT_STORE, k: Counts = DEFAULT_KS, *, where: Where = ()
) -> Results[AnswerRate]:
    """The share of a task's answers that lie wholly in the top k, overall and by length."""
    source, ks = Source.open_store(store, where), whole_numbers(k, "k")
    if not (rows := Results(row for view in source.views() for row in _rows(view, ks))):
        raise NotApplicableError(
            f"{source} holds no task that fits the context. Score with --prompt-field and "
            "--answer-field."
        )
    return rows


def _rows(view: View, ks: Sequence[int]) -> Iterator[AnswerRate]:
    by_length = answer_ranks(view)
    own = {} if view.has("choice") else task_scores(view)  # Where lm-eval has a figure, it holds.
    for k, (length, part) in product(ks, by_length.items()):
        rate = part.success(k)
        perplexity = perplexity_keys("answer_perplexity", part.nats_per_answer())
        if length == ALL_LENGTHS and k == 1 and "accuracy" in own:
            rate = own["accuracy"].estimate
        if length == ALL_LENGTHS and "perplexity" in own:
            perplexity = own["perplexity"].estimate.keyed("answer_perplexity")
        yield AnswerRate(
            **view.names,
            k=k,
            answer_length=length,
            examples=len(part.unit),
            **rate.keyed("rate"),
            **perplexity,
        )


def _of_whole_answers(rows: Rows) -> Rows:
    return rows.where(k=rows[0].k, answer_length=ALL_LENGTHS)


def _answers(first: AnswerRate, rows: Rows) -> str:
    best = max(
        rows.where(corpus=first.corpus, k=first.k, answer_length=ALL_LENGTHS),
        key=lambda row: row.rate,
    )
    if not best.rate:
        return (
            f"On {best.corpus}, no model ranks any of {best.examples:,} whole answers "
            f"{place_name(best.k)}, so a forecast with --answers must tell when one will."
        )
    return (
        f"On {best.corpus}, {short_name(best.model)} does best, ranking the whole answer "
        f"{place_name(best.k)} "
        f"for {with_interval(best, 'rate', format_rate)} of {best.examples:,} examples."
    )


def answer_figures(results: Results[AnswerRate]) -> Figures:
    grid = Grid()
    lengths = {row.answer_length for row in results} - {ALL_LENGTHS}
    colours = ramp(sorted(lengths, key=lambda length: int(length.partition("-")[0])))
    for (corpus, family, k), rows in grouped_by(results, "corpus", "family", "k").items():
        if panel := grid.panel(
            f"{family} on {corpus}",
            f"whole answers in the top {k}",
            SIZE_LABEL,
            f"rate{RATE}",
            log_y=False,
        ):
            for length, own in grouped_by(rows, "answer_length").items():
                size, rate, low, high = arrays(own, "params", "rate", "rate_low", "rate_high")
                if length == ALL_LENGTHS:
                    panel.plot(size, rate, "s--", color="black", label="all answers", zorder=3)
                    panel.vlines(size, low, high, color="black", lw=0.8)
                    name_points(panel, [row.model for row in own], size, rate, "black")
                else:
                    panel.plot(size, rate, "o-", color=colours[length], label=f"{length} tokens")
    yield from grid.finish(
        "answers", "At k = 1, the share of prompts whose greedy decoding gives the answer."
    )


ANSWERS = Question(
    answers,
    "quiz -k 1,10",
    [],
    [
        Display(
            AnswerRate,
            "Whole answers in the top k",
            [
                *NAME,
                label("k"),
                key("answer_length", "answer tokens"),
                Column("examples", "examples", "{:,}"),
                Column("rate", "rate", format_rate),
                Column(
                    "answer_perplexity",
                    "perplexity",
                    "{:.4g}",
                    "per answer, as in lm-eval",
                    is_bare=True,
                ),
            ],
            _answers,
            over_tasks("rate", "share of whole answers", _of_whole_answers),
            essential=_of_whole_answers,
        )
    ],
)
