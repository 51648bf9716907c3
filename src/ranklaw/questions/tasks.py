"""Tasks: choices, and whole answers."""

from collections import defaultdict
from collections.abc import Callable

from ranklaw.analysis.measures.answers import AnswerRate, answer_rates
from ranklaw.analysis.measures.choices import ChoiceAccuracy, choice_accuracies
from ranklaw.analysis.measures.task_metrics import TaskMetric, task_metrics
from ranklaw.analysis.views.source import Source
from ranklaw.conditions import Where
from ranklaw.errors import NotApplicableError, listing
from ranklaw.models.names import short_name
from ranklaw.options.defaults import DEFAULT_KS, DEFAULT_STORE, ByGroup
from ranklaw.options.flags import Flag, check_choice
from ranklaw.options.reading import Counts, Store
from ranklaw.quantities import format_rate
from ranklaw.questions.columns import NAME, SIZE, Column, is_a_share, key, label
from ranklaw.questions.phrases import Subjects, place_name, scope, spread, with_interval
from ranklaw.questions.question import Keywords, Layout, Output, Question, Rows
from ranklaw.results import Results, whole_numbers
from ranklaw.traits import ACCURACIES, ALL_LENGTHS


def choices(
    store: Store = DEFAULT_STORE, *, by: ByGroup | None = None, where: Where = ()
) -> Results[ChoiceAccuracy]:
    """lm-eval's `acc` and `acc_norm`, for each measurement of a task with choices."""

    check_choice("by", by, ByGroup)
    return choice_accuracies(Source.open_store(store, where), by)


def answers(
    store: Store = DEFAULT_STORE, k: Counts = DEFAULT_KS, *, where: Where = ()
) -> Results[AnswerRate]:
    """The share of a task's answers that lie wholly in the top k, overall and by length."""

    return answer_rates(Source.open_store(store, where), whole_numbers(k, "k"))


def _all_tasks(key: str, name: str, chosen: Callable[[Rows], Rows]) -> Callable[[Subjects], str]:
    """The sentence on several tasks, from the rows that are `chosen` of each."""

    def sentence(subjects: Subjects) -> str:
        own = {
            task: [r for r in chosen(rows) if getattr(r, key) is not None]
            for task, rows in subjects.items()
        }
        totals: dict[str, float] = defaultdict(float)
        for row in (row for rows in own.values() for row in rows):
            totals[row.model] += getattr(row, key)
        if not totals:
            return ""
        model = max(totals, key=totals.__getitem__)
        values = {
            task: getattr(r, key) for task, rows in own.items() for r in rows if r.model == model
        }
        has_rivals = any(len(rows) > 1 for rows in own.values())
        lead = (
            f"{short_name(model)} does best on average, and its"
            if has_rivals
            else f"{short_name(model)}'s"
        )
        return f"Over {scope(subjects)}, {lead} {name} goes {spread(values, format_rate)}."

    return sentence


def _of_whole_answers(rows: Rows) -> Rows:
    return rows.where(k=rows[0].k, answer_length=ALL_LENGTHS)


def _all_task_metrics(subjects: Subjects) -> str:
    metrics = dict.fromkeys(row.metric for rows in subjects.values() for row in rows)
    return f"The table has {listing(list(metrics), most=4)} for {scope(subjects)}."


def _choices(first: ChoiceAccuracy, rows: Rows) -> str:
    alike = [row for row in rows.where(corpus=first.corpus) if row.accuracy is not None]
    if not alike:
        return ""
    best = max(alike, key=lambda row: row.accuracy)
    place = f"On {best.corpus}"
    verb = "does best, choosing" if len(alike) > 1 else "chooses"
    chance = best.chance or 0
    is_guessing = (best.accuracy_low or 0) <= chance
    return (
        f"{place}, {short_name(best.model)} {verb} rightly "
        f"{with_interval(best, 'accuracy', format_rate)} of the time against {chance:.0%} "
        f"by chance.{' That is not clearly better than guessing.' if is_guessing else ''}"
    )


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


def _task_metric(first: TaskMetric, rows: Rows) -> str:
    alike = rows.where(corpus=first.corpus, group=first.group, metric=first.metric)
    scored = [row for row in alike if row.score is not None]
    is_ranked = len(scored) > 1 and first.higher_is_better is not None
    best = (
        (max if first.higher_is_better else min)(scored, key=lambda row: row.score)
        if is_ranked
        else first
    )
    format = format_rate if is_a_share(vars(best)) else "{:.4g}".format
    return (
        f"On {best.corpus}, {short_name(best.model)} {'does best, with' if is_ranked else 'gets'} "
        f"{with_interval(best, 'score', format)} in {best.metric}."
    )


def further_metrics(
    store: Store, where: Where = (), by: ByGroup | None = None, beside: Rows | None = None
) -> Rows:
    """Those of its tasks that have more than accuracies, without any that `beside` shows."""

    try:
        rows = task_metrics(Source.open_store(store, where), "all", by)
    except NotApplicableError:
        return Results()
    corpora = {row.corpus for row in rows if row.metric not in ACCURACIES}
    shown = {(row.corpus, metric) for row in beside or () for metric in ACCURACIES}
    return Results(r for r in rows if r.corpus in corpora and (r.corpus, r.metric) not in shown)


def _with_further_metrics(accuracies: Rows, given: Keywords) -> Output:
    further = further_metrics(given["store"], given["where"], given["by"], beside=accuracies)
    return Output(accuracies, [with_an_accuracy(accuracies), further])


def with_an_accuracy(rows: Rows) -> Rows:
    return Results(row for row in rows if (row.accuracy, row.accuracy_norm) != (None, None))


TASK_METRICS = Layout(
    TaskMetric,
    "The task's own metrics",
    [
        *NAME,
        key("group"),
        label("examples"),
        label("metric"),
        Column("score", "score", "{:.4g}", "as lm-eval computes it", for_rates=format_rate),
    ],
    _task_metric,
    _all_task_metrics,
)
CHOICES = Question(
    choices,
    "piqa",
    [Flag("by", ByGroup | None, "One row for each group.")],
    [
        Layout(
            ChoiceAccuracy,
            "Multiple choice",
            [
                *NAME,
                key("group"),
                label("examples"),
                label("chance", format=format_rate),
                SIZE,
                Column("accuracy", "accuracy", format_rate),
                Column("accuracy_norm", "normalised", format_rate, "by each choice's characters"),
            ],
            _choices,
            _all_tasks("accuracy", "accuracy", lambda rows: rows),
        )
    ],
    _with_further_metrics,
)
ANSWERS = Question(
    answers,
    "quiz -k 1,10",
    [],
    [
        Layout(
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
            _all_tasks("rate", "share of whole answers", _of_whole_answers),
            essential=_of_whole_answers,
        )
    ],
)
