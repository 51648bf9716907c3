"""What the report asks, in order, and what it draws from the answers."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from ranklaw.analysis.series.budgets import log_compute
from ranklaw.analysis.series.points import Series
from ranklaw.analysis.series.shapes import is_in_step
from ranklaw.drawing.grid import Figures
from ranklaw.errors import RanklawError, collected_notes, merged, note
from ranklaw.options.defaults import DEFAULT_KS
from ranklaw.quantities import format_size
from ranklaw.questions.answers import ANSWERS, answer_figures
from ranklaw.questions.backtest import BACKTEST, backtest_figures
from ranklaw.questions.choices import CHOICES
from ranklaw.questions.common.question import Keywords, Rows
from ranklaw.questions.divergence import DIVERGENCE, divergence_figures
from ranklaw.questions.drafts import DRAFTS
from ranklaw.questions.emergence.laws import emergence_figures
from ranklaw.questions.emergence.question import EMERGENCE
from ranklaw.questions.emergence.streaks import streak_figures
from ranklaw.questions.fit.joint import joint_figures
from ranklaw.questions.fit.over_size import law_figures
from ranklaw.questions.fit.question import FIT
from ranklaw.questions.forecast.figures import (
    accuracy_figures,
    answer_forecast_figures,
    loss_figures,
    run_figures,
)
from ranklaw.questions.forecast.planning_figures import frontier_figures, setting_figures
from ranklaw.questions.forecast.question import FORECAST
from ranklaw.questions.inspect import INSPECT
from ranklaw.questions.lognormal.question import LOGNORMAL, distribution_figures, lognormal_figures
from ranklaw.questions.measurements import MEASUREMENTS
from ranklaw.questions.metrics import METRICS, position_figures
from ranklaw.questions.sampling.question import SAMPLING, sampling_figures
from ranklaw.questions.surface import SURFACE, surface_figures
from ranklaw.questions.sweep import SWEEP, sweep_figures
from ranklaw.questions.tradeoff import TRADEOFF, tradeoff_figures
from ranklaw.reporting import pairs
from ranklaw.reporting.asking import Answers, Asker
from ranklaw.reporting.topics import Section, Topic
from ranklaw.store import Measurement
from ranklaw.traits import ACCURACIES

_Ks = list[int] | None  # None for a table without RBP.

_ANY_K = [1]  # It asks a table for its losses, and never its accuracies.
_USUAL_REACH = 10
_TOKENS_SHOWN = 250
_SAMPLERS: Keywords = {
    "top_k": [1, 3, 10, 40, 100, 1000],
    "top_p": [0.5, 0.7, 0.8, 0.9, 0.95, 0.99],
    "min_p": [0.001, 0.01, 0.02, 0.05, 0.1, 0.3],
}
_STREAKS: Keywords = {"k": [1, 10, 100, 1000, 10_000], "n": [1, 2, 4, 8, 16, 32, 128, 1000]}


@dataclass(frozen=True)
class Report:
    sections: list[Section]  # Those without answers too.
    laws: Rows
    measurements: list[Measurement]
    notes: list[str]  # Each once, and not yet merged.
    is_planned: bool  # Whether the user asked for a forecast.


def compile_report(asker: Asker, wanted_ks: list[int], planned: Keywords) -> Report:
    """`planned` has the size, training tokens and compute of the run to forecast, where given."""
    given = planned = {name: value for name, value in planned.items() if value is not None}
    end = None
    if given.keys() == {"training_tokens"}:  # As for `forecast`, it is the end of a run.
        planned, end = {}, given["training_tokens"]
    with collected_notes() as notes:
        ks = wanted_ks if asker.source.is_store else _ks_of_a_table(asker, wanted_ks)
        entries = asker.ask(MEASUREMENTS)
        answers, choices = asker.ask(ANSWERS, k=ks), asker.ask(CHOICES)
        has_one_size = len({row.params for row in entries.rows}) == 1  # Nobody expects a law.
        joint_laws = asker.ask(FIT, k=ks, joint=True)
        laws = asker.ask(FIT, k=ks or _ANY_K, notes="with rows" if has_one_size else "always")
        size = planned.get("size") or _beyond(series for _, series in laws.pairs)
        with_budgets = [series for _, series in joint_laws.pairs]
        with_budgets += [series for _, series in laws.pairs if is_in_step(series)]
        run = {"size": size}
        if len(planned) > 1:  # Any two of size, tokens and compute say which run it is.
            run = {} if with_budgets else planned
        sections = [
            Section("entries", Topic.PROVENANCE, entries),
            *_of_tokens(asker, ks),
            Section("choices", Topic.TASKS, choices, lead=3),
            Section("answers", Topic.TASKS, answers, answer_figures(answers.rows), lead=3),
            Section("laws", Topic.LAW, laws, law_figures(laws.pairs), lead=7),
            *_of_sizes(asker, ks, run if laws else {}, not joint_laws),
            _of_runs(asker, ks, end),
            *_of_budgets(asker, ks, planned, joint_laws, with_budgets),
            _of_accuracy(asker, ks, planned),
            # With choices, accuracy says more than whole answers do.
            *_of_answers(asker, ks, size, is_wanted=bool(answers and not choices)),
            *pairs.of_models(asker, ks, entries),
            pairs.of_families(asker, ks),
            *_of_serving(asker, entries),
            *_over_k(asker, laws),
            *_of_ranks(asker, entries),
        ]
    if not any(section.answers for section in sections):
        raise RanklawError(f"There is nothing to report. {asker.reasons[0]}")
    _check_heeded(given, sections, asker)
    report = Report(
        sections, laws.rows, [found for _, found in entries.pairs], notes, bool(planned)
    )
    for message in merged(notes):
        note(message)
    return report


def _check_heeded(planned: Keywords, sections: list[Section], asker: Asker) -> None:
    """A run that no section forecasts is refused, for the reason that `forecast` gives."""
    asked = (answer.keywords for section in sections for answer in section.answers)
    if any(planned.items() <= keywords.items() for keywords in asked):
        return
    reason = "" if asker.ask(FORECAST, notes="never", **planned) else f" {asker.reasons[-1]}"
    flags = " and ".join(flag.spelling for flag in FORECAST.flags if flag.keyword in planned)
    raise RanklawError(f"The report has no forecast for {flags}.{reason} Or else drop {flags}.")


def _ks_of_a_table(asker: Asker, wanted: list[int]) -> _Ks:
    """By default the usual ones that it has, or else its own."""
    if wanted == _ANY_K and not asker.table().has_rbp:
        return None
    if tuple(wanted) != DEFAULT_KS:
        return wanted
    listed = sorted({row.k for row in asker.ask(FIT, notes="never").rows} - {None})
    return [k for k in wanted if k in listed] or listed or None


def _first(ks: _Ks) -> int:
    return ks[0] if ks else 1


def _beyond(ladders: Iterable[Series]) -> str:
    """One size for all families, so that they can be compared."""
    largest = max((point.size for series in ladders for point in series.points), default=1)
    return format_size(_USUAL_REACH * largest)


def _of_tokens(asker: Asker, ks: _Ks) -> Iterator[Section]:
    metrics = asker.ask(METRICS, k=ks)
    yield Section("metrics", Topic.BREAKDOWNS, metrics, lead=5)
    # That a small part has no interval shows in its row.
    parts = asker.ask(METRICS, k=ks, by="position", notes="never")
    figures = position_figures(parts.rows, _first(ks))
    yield Section("by_position", Topic.BREAKDOWNS, parts, figures)
    yield Section("by_group", Topic.BREAKDOWNS, asker.ask(METRICS, k=ks, by="group", notes="never"))
    own = asker.ask(METRICS, metric="all", notes="never").rows
    has_more = any(row.metric not in ACCURACIES for row in own)
    further = asker.ask(METRICS, metric="all") if has_more else Answers()
    yield Section("task_metrics", Topic.TASKS, further, lead=3)
    documents = Answers()
    for corpus in dict.fromkeys(row.corpus for row in metrics.rows):
        documents += asker.ask(INSPECT, corpus=corpus, limit=_TOKENS_SHOWN)
    yield Section("tokens", Topic.TOKENS, documents)


def _of_sizes(asker: Asker, ks: _Ks, run: Keywords, has_no_budget: bool) -> Iterator[Section]:
    ahead = asker.ask(FORECAST, k=ks, **run) if run else Answers()
    figures: Figures = chain(
        setting_figures(ahead.pairs if has_no_budget else [], _first(ks)),
        loss_figures(ahead.pairs, _first(ks)),
    )
    yield Section("forecasts", Topic.OUTLOOK, ahead, figures, lead=-1, is_a_guess=True)
    yield Section("backtests", Topic.OUTLOOK, asker.ask(BACKTEST, k=ks) if run else Answers())


def _of_runs(asker: Asker, ks: _Ks, end: str | float | None) -> Section:
    ends = asker.ask(FORECAST, k=ks, training_tokens=end)
    figures = run_figures(ends.pairs, _first(ks))
    return Section("run_forecasts", Topic.OUTLOOK, ends, figures, lead=-1 if end else 8)


def _of_budgets(
    asker: Asker, ks: _Ks, planned: Keywords, joint_laws: Answers, with_budgets: list[Series]
) -> Iterator[Section]:
    budgets = Answers()
    lead = None if planned.keys() == {"size"} else -2  # Nobody asked for the budget then.
    if with_budgets:
        if planned.keys() <= {"size"}:
            most = math.exp(max(log_compute(series).max() for series in with_budgets))
            planned = {"compute": f"{_USUAL_REACH * most:.3g}"}
        budgets = asker.ask(FORECAST, k=ks, **planned)
    backtests = asker.ask(BACKTEST, k=ks, joint=True) if joint_laws else Answers()
    figures: Figures = chain(
        frontier_figures(budgets.pairs, _first(ks)),
        setting_figures(budgets.pairs if joint_laws else [], _first(ks)),
    )
    yield Section("budgets", Topic.PLAN, budgets, figures, lead=lead, is_a_guess=True)
    figures = joint_figures(joint_laws.pairs, _first(ks))
    yield Section("joint_laws", Topic.PLAN, joint_laws, figures, lead=6)
    figures = backtest_figures(backtests.rows)
    yield Section("joint_backtests", Topic.PLAN, backtests, figures)


def _of_accuracy(asker: Asker, ks: _Ks, planned: Keywords) -> Section:
    ahead = Answers()
    has_only_norms = {row.metric for row in asker.ask(FIT, notes="never").rows} >= {"accuracy_norm"}
    metric = None if has_only_norms else "accuracy"
    if len(planned) > 1:
        ahead = asker.ask(FORECAST, metric=metric, **planned)
    elif trial := asker.ask(FORECAST, metric=metric, size=1, notes="never").pairs:
        size = planned.get("size") or _beyond(forecaster.series for _, forecaster in trial)
        ahead = asker.ask(FORECAST, metric=metric, size=size)
    figures = accuracy_figures(ahead.pairs, _first(ks))
    return Section("choice_forecasts", Topic.TASKS, ahead, figures, lead=-3, is_a_guess=True)


def _of_answers(asker: Asker, ks: _Ks, size: str | float, is_wanted: bool) -> Iterator[Section]:
    ahead = asker.ask(FORECAST, k=ks, answers=True, size=size) if is_wanted else Answers()
    figures = answer_forecast_figures(ahead.pairs, _first(ks))
    yield Section("answer_forecasts", Topic.TASKS, ahead, figures, lead=-3, is_a_guess=True)
    laws = asker.ask(FIT, k=ks, answers=True) if is_wanted else Answers()
    yield Section("answer_laws", Topic.TASKS, laws)


def _of_serving(asker: Asker, entries: Answers) -> Iterator[Section]:
    divergences = asker.ask(DIVERGENCE)
    figures = divergence_figures(divergences.rows)
    yield Section("divergences", Topic.SERVING, divergences, figures, lead=1)
    manifests = [found.manifest for _, found in entries.pairs]
    has_drafts = any(one.base and one.model.params < one.base.params for one in manifests)
    yield Section("drafts", Topic.SERVING, asker.ask(DRAFTS) if has_drafts else Answers(), lead=2)
    coverage = asker.ask(SAMPLING, notes="never", **_SAMPLERS)
    coverage = coverage or asker.ask(SAMPLING, notes="never", top_k=_SAMPLERS["top_k"])
    yield Section("coverage", Topic.SAMPLERS, coverage, sampling_figures(coverage.rows))


def _over_k(asker: Asker, laws: Answers) -> Iterator[Section]:
    """These know only parameters, and would ignore another axis."""
    sweep, tradeoffs, surface = (
        asker.ask(question) if asker.axis == "params" else Answers()
        for question in (SWEEP, TRADEOFF, SURFACE)
    )
    yield Section("sweep", Topic.LIMITS, sweep, sweep_figures(sweep.pairs, laws.rows))
    yield Section("tradeoffs", Topic.TRADEOFF, tradeoffs, tradeoff_figures(tradeoffs.pairs))
    yield Section("surface", Topic.DISTRIBUTION, surface, surface_figures(surface.rows))


def _of_ranks(asker: Asker, entries: Answers) -> Iterator[Section]:
    streaks, laws = Answers(), Answers()
    if not all(found.manifest.corpus.is_task for _, found in entries.pairs):
        streaks = asker.ask(EMERGENCE, **_STREAKS)
        # Its notes would be about values of N that nobody asked for.
        laws = asker.ask(EMERGENCE, target=0.5, notes="never", **_STREAKS)
    yield Section("emergence", Topic.EMERGENCE, streaks, streak_figures(streaks.rows))
    figures = emergence_figures(laws.rows, streaks.rows)
    yield Section("emergence_laws", Topic.EMERGENCE, laws, figures)
    shifted, papers = asker.ask(LOGNORMAL, form="shifted"), asker.ask(LOGNORMAL)
    figures = lognormal_figures(shifted.rows, papers.rows)
    yield Section("shifted_fits", Topic.DISTRIBUTION, shifted, figures)
    figures = distribution_figures(papers.pairs, shifted.pairs)
    yield Section("rank_fits", Topic.DISTRIBUTION, papers, figures)
