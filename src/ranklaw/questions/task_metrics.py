"""A task's own metrics, as lm-eval computes them."""

from dataclasses import dataclass

from ranklaw.analysis.measures.task_scores import task_scores
from ranklaw.analysis.views.parts import split
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import OfAModel
from ranklaw.conditions import Where
from ranklaw.errors import NotApplicableError, listing
from ranklaw.grades import OUR_NAMES
from ranklaw.models.names import short_name
from ranklaw.options.defaults import ByGroup
from ranklaw.options.reading import Store
from ranklaw.quantities import format_rate
from ranklaw.questions.common.columns import NAME, Column, is_a_share, key, label
from ranklaw.questions.common.phrases import Subjects, scope, with_interval
from ranklaw.questions.common.question import Display, Rows
from ranklaw.results import Results
from ranklaw.traits import ACCURACIES


@dataclass(frozen=True, kw_only=True)
class TaskMetric(OfAModel):
    group: str | None
    metric: str
    examples: int
    score: float | None
    score_low: float | None
    score_high: float | None
    chance: float | None
    higher_is_better: bool | None


def task_metrics(store: Source, metric: str, by: str | None) -> Results[TaskMetric]:
    """One of those that lm-eval prints for a task, or "all". `acc` is called `accuracy` here."""
    if not (views := [view for view in store.views() if task_scores(view)]):
        raise NotApplicableError(f"{store} holds no task with metrics. Score with --task.")
    rows = Results(
        TaskMetric(
            **view.names,
            group=view.part.get("group"),
            metric=name,
            examples=len(score.documents),
            **score.estimate.keyed("score"),
            chance=score.chance,
            higher_is_better=score.higher_is_better,
        )
        for view in split(views, by)
        for name, score in task_scores(view).items()
    )
    if metric == "all":
        order = {key: n for n, key in enumerate(dict.fromkeys((r.corpus, r.metric) for r in rows))}
        return Results(sorted(rows, key=lambda row: order[row.corpus, row.metric]))
    if chosen := rows.where(metric=metric) or rows.where(metric=OUR_NAMES.get(metric)):
        return chosen
    known = listing(list(dict.fromkeys(row.metric for row in rows)))
    raise NotApplicableError(f"No task in {store} has the metric {metric}. Choose from {known}.")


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


def _task_metric(first: TaskMetric, rows: Rows) -> str:
    alike = rows.where(corpus=first.corpus, group=first.group, metric=first.metric)
    scored = [row for row in alike if row.score is not None]
    is_ranked = len(scored) > 1 and first.higher_is_better is not None
    choose = max if first.higher_is_better else min
    best = choose(scored, key=lambda row: row.score) if is_ranked else first
    format = format_rate if is_a_share(vars(best)) else "{:.4g}".format
    return (
        f"On {best.corpus}, {short_name(best.model)} {'does best, with' if is_ranked else 'gets'} "
        f"{with_interval(best, 'score', format)} in {best.metric}."
    )


def _all_task_metrics(subjects: Subjects) -> str:
    metrics = dict.fromkeys(row.metric for rows in subjects.values() for row in rows)
    return f"The table has {listing(list(metrics), most=4)} for {scope(subjects)}."


TASK_METRICS = Display(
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
