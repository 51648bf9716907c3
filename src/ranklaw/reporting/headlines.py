"""The answer that a set of rows gives, in one plain sentence. It is about the first ladder."""

from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np

from ranklaw.analysis.laws.backtest import Backtest
from ranklaw.analysis.laws.emergence import Emergence, EmergenceLaw
from ranklaw.analysis.laws.fit import Law
from ranklaw.analysis.laws.joint import JointLaw
from ranklaw.analysis.laws.outlook import Forecast
from ranklaw.analysis.laws.series import Quantity
from ranklaw.analysis.laws.simulation import Simulation
from ranklaw.analysis.laws.surface import SurfacePoint
from ranklaw.analysis.laws.sweep import MIN_R2, SweepPoint
from ranklaw.analysis.laws.tradeoff import Tradeoff
from ranklaw.analysis.measures.answers import ALL_LENGTHS, AnswerRate
from ranklaw.analysis.measures.choices import ChoiceAccuracy
from ranklaw.analysis.measures.compare import Difference
from ranklaw.analysis.measures.divergence import Divergence
from ranklaw.analysis.measures.drafts import Draft
from ranklaw.analysis.measures.inventory import StoreEntry
from ranklaw.analysis.measures.lognormal import RankFit
from ranklaw.analysis.measures.metrics import Metrics
from ranklaw.analysis.measures.sampling import Coverage
from ranklaw.analysis.results import Results
from ranklaw.quantities import format_rate, format_size

Rows = Results[Any]
_FEWEST_SUCCESSES = 20


def headline(rows: Rows) -> str:
    return _sentence(rows[0], rows) if rows else ""


@singledispatch
def _sentence(first: object, rows: Rows) -> str:
    return ""


@_sentence.register
def _metrics(first: Metrics, rows: Rows) -> str:
    alike = rows.where(corpus=first.corpus, k=first.k)
    best, place = max(alike, key=lambda row: row.rbp), _place(first.k)
    part = f" in group {best.group}" if best.group else ""
    part += f" with {best.position} tokens of context" if best.position else ""
    rank = (
        ", the most of any row" if part else f", the most of {len(alike)} models" * (len(alike) > 1)
    )
    return (
        f"On {best.corpus}{part}, {_name(best.model)} ranks the true token {place} "
        f"{_with_interval(best, 'rbp', format_rate)} of the time{rank}."
    )


@_sentence.register
def _law(first: Law, rows: Rows) -> str:
    row = _most_specific(rows)
    subject, exponent = (
        f"For {_ladder(row)}, {_loss(row)}",
        _with_interval(row, "alpha", "{:.3f}".format),
    )
    if row.alpha <= 0 or (row.r2 is not None and row.r2 < MIN_R2):
        return f"{subject} does not follow a falling power law well: α = {exponent}."
    part = "its part above the floor" if row.floor else "it"
    return (
        f"{subject} falls as a power of {_axis(row)} with α = {exponent}, so ten times as much "
        f"cuts {part} by {1 - 10**-row.alpha:.0%}."
    )


@_sentence.register
def _joint_law(first: JointLaw, rows: Rows) -> str:
    return (
        f"For {_ladder(first)}, {_loss(first)} falls towards {first.floor:.3g} with α = "
        f"{first.alpha:.2f} in size and β = {first.beta:.2f} in tokens, so the best size grows as "
        f"compute to the power {_with_interval(first, 'size_exponent', '{:.2f}'.format)}."
    )


@_sentence.register
def _forecast(first: Forecast, rows: Rows) -> str:
    quantity = Quantity(first.metric or "rbp", first.k, first.n, first.answer_length)
    key = quantity.metric if quantity.metric == "rbp" or not quantity.is_rate else "success"
    format = format_rate if quantity.is_rate else "{:.3f}".format
    if first.size is None or (first.target and getattr(first, key) is None):
        return (
            f"{_ladder(first)} is not forecast to reach {format(first.target or 0)} within what "
            "the runs support."
        )
    run = f"{_with_interval(first, 'size', format_size)} {_axis(first)}"
    if first.training_tokens:
        run += f" and {_with_interval(first, 'training_tokens', format_size)} training tokens"
    if first.versus:
        cross = f"; they cross near {format_size(first.crossover)}" if first.crossover else ""
        verdict = {"better": "better than", "worse": "worse than"}.get(
            str(first.standing), "too close to tell from"
        )
        return (
            f"At {run}, {_ladder(first)} is {verdict} {first.versus}: the difference in "
            f"{_loss(first)} is {_with_interval(first, 'difference', '{:+.3f}'.format)}{cross}."
        )
    reach = first.extrapolation or 0
    reach_text = f", at {reach:,.3g} times the largest size measured" if reach > 1 else ""
    reach_text += ", which is too far to trust" if first.verdict == "unsupported" else ""
    if first.k_low or first.k_high:
        return (
            f"At {run}, {_ladder(first)} needs k = {_with_interval(first, 'k', str)} for an RBP "
            f"of {format(first.target or 0)}{reach_text}."
        )
    if first.target:
        verb = "has already reached" if first.verdict == "already met" else "should reach"
        return f"{_ladder(first)} {verb} {format(first.target)} in {quantity} at {run}{reach_text}."
    is_split = first.compute and first.size_low
    opening = (
        f"{first.compute:.2g} FLOPs are best spent on {run}, where" if is_split else f"At {run},"
    )
    return (
        f"{opening} {_ladder(first)} should reach {_with_interval(first, key, format)} in "
        f"{quantity}{reach_text}."
    )


@_sentence.register
def _backtest(first: Backtest, rows: Rows) -> str:
    return (
        f"Predicted from smaller runs, the largest model's loss is off by "
        f"{np.mean([abs(row.error) for row in rows]):.1%} on average, and lies inside the interval "
        f"in {sum(row.covered for row in rows)} of {len(rows)} backtests."
    )


@_sentence.register
def _sweep(first: SweepPoint, rows: Rows) -> str:
    extent = f"holds up to k = {first.k_limit:,}" if first.k_limit else "does not hold at any k"
    return f"For {_ladder(first)}, the law {extent}."


@_sentence.register
def _surface(first: SurfacePoint, rows: Rows) -> str:
    own = rows.where(corpus=first.corpus, family=first.family, holds=True)
    gaps = [abs(row.alpha - row.alpha_predicted) for row in own if row.alpha_predicted]
    return (
        f"For {_ladder(first)}, one distribution gives α to within {max(gaps, default=np.nan):.3f} "
        f"at every k up to {own[-1].k:,}."
    )


@_sentence.register
def _tradeoff(first: Tradeoff, rows: Rows) -> str:
    row = rows.where(corpus=first.corpus, family=first.family)[-1]
    subject = f"For {_name(row.model)} on {row.corpus}, doubling k"
    if row.size_per_doubling is None:
        return f"{subject} cuts −log RBP by {1 - 2**-row.alpha_k:.0%}."
    return f"{subject} gains as much as a model {row.size_per_doubling:.3g} times larger."


@_sentence.register
def _emergence(first: Emergence, rows: Rows) -> str:
    own = rows.where(corpus=first.corpus, family=first.family, k=first.k)
    own = own.where(model=own[-1].model)
    row = [own[0], *(row for row in own if row.successes >= _FEWEST_SUCCESSES)][-1]
    return (
        f"On {row.corpus}, {_name(row.model)} ranks {row.n} true token(s) in a row {_place(row.k)} "
        f"{_with_interval(row, 'measured', format_rate)} of the time, where independent hits "
        f"would give {format_rate(row.independent)}."
    )


@_sentence.register
def _emergence_law(first: EmergenceLaw, rows: Rows) -> str:
    own = rows.where(corpus=first.corpus, family=first.family, k=first.k)
    if not (reached := [row for row in own if row.params]):
        return (
            f"For {_ladder(first)}, no N reaches {first.target:.0%} at a size that the runs "
            "support."
        )
    row = reached[-1]
    return (
        f"For {_ladder(row)}, {row.n} token(s) in a row reach {row.target:.0%} by about "
        f"{format_size(row.params)} non-embedding parameters, on a plain power law."
    )


@_sentence.register
def _rank_fit(first: RankFit, rows: Rows) -> str:
    errors = [abs(row.neg_log_rbp_error) for row in rows if row.neg_log_rbp_error is not None]
    if not errors:
        return "The ranks vary too little for a distribution to be fitted."
    limits = len(rows.where(verdict="power-law limit"))
    caveat = f", and is no better than a power law for {limits} of {len(rows)}" if limits else ""
    form = "The paper's" if first.form == "paper" else "The shifted"
    return f"{form} lognormal misses −log RBP at k = 1 by up to {max(errors):.1%}{caveat}."


@_sentence.register
def _simulation(first: Simulation, rows: Rows) -> str:
    if first.alpha_rbp is None or first.alpha_cross_entropy is None:
        return (
            f"The first distribution gives an RBP of {format_rate(np.exp(-first.neg_log_rbp))} "
            "at k = 1."
        )
    return (
        f"These distributions give α = {first.alpha_rbp:.3f} for RBP at k = 1, and "
        f"{first.alpha_cross_entropy:.3f} for cross-entropy."
    )


@_sentence.register
def _answers(first: AnswerRate, rows: Rows) -> str:
    best = max(
        rows.where(corpus=first.corpus, k=first.k, answer_length=ALL_LENGTHS),
        key=lambda row: row.rate,
    )
    return (
        f"On {best.corpus}, {_name(best.model)} does best, ranking the whole answer "
        f"{_place(best.k)} "
        f"for {_with_interval(best, 'rate', format_rate)} of {best.examples:,} examples."
    )


@_sentence.register
def _choices(first: ChoiceAccuracy, rows: Rows) -> str:
    best = max(rows.where(corpus=first.corpus), key=lambda row: row.accuracy)
    return (
        f"On {best.corpus}, {_name(best.model)} does best, choosing rightly "
        f"{_with_interval(best, 'accuracy', format_rate)} of the time against {best.chance:.0%} "
        "by chance."
    )


@_sentence.register
def _coverage(first: Coverage, rows: Rows) -> str:
    own = rows.where(corpus=first.corpus, family=first.family)
    own = own.where(model=own[-1].model)
    settings = [f"{row.sampler.replace('_', '-')} {row.value:.6g}" for row in own]
    subject = f"On {first.corpus}, {_name(own[0].model)} keeps"
    if first.target:
        return (
            f"{subject} {format_rate(first.target)} of true tokens with {' or '.join(settings)}, "
            "and with nothing tighter."
        )
    return (
        f"{subject} {_with_interval(own[0], 'coverage', format_rate)} of true tokens under "
        f"{settings[0]}."
    )


@_sentence.register
def _divergence(first: Divergence, rows: Rows) -> str:
    alike = rows.where(corpus=first.corpus, base=first.base)
    best = min(alike, key=lambda row: row.kl)
    relation = "is closest to" if len(alike) > 1 else "differs from"
    return (
        f"On {best.corpus}, {_name(best.model)} {relation} {_name(best.base)}, with a KL of "
        f"{_with_interval(best, 'kl', '{:.3g}'.format)} and the same first choice for "
        f"{format_rate(best.top1_agreement)} of tokens."
    )


@_sentence.register
def _draft(first: Draft, rows: Rows) -> str:
    if first.speedup <= 1:
        return f"By an estimate on {first.corpus}, no draft would make {_name(first.base)} faster."
    return (
        f"By an estimate on {first.corpus}, {_name(first.base)} is fastest with "
        f"{_name(first.model)} "
        f"drafting {first.length} token(s), at {first.speedup:.2f} times its own speed."
    )


@_sentence.register
def _difference(first: Difference, rows: Rows) -> str:
    own = rows.where(corpus=first.corpus)
    row = (own.where(metric="cross_entropy") or own)[0]
    a, b = (
        (row.model_a, row.model_b)
        if _name(row.model_a) == _name(row.model_b)
        else map(_name, (row.model_a, row.model_b))
    )
    change = (
        f"{Quantity(row.metric, row.k)} differs by "
        f"{_with_interval(row, 'difference', '{:+.4f}'.format)}"
    )
    change += (
        f", and they agree on {row.top1_agreement:.1%} of first choices"
        if row.top1_agreement
        else ""
    )
    if row.verdict in ("better", "worse"):
        return f"On {row.corpus}, {b} is {row.verdict} than {a}: {change}."
    needed = (
        f"; about {row.text_needed:,.2g} times the text would settle it" if row.text_needed else ""
    )
    return f"On {row.corpus}, {b} and {a} are too close to tell: {change}{needed}."


@_sentence.register
def _entries(first: StoreEntry, rows: Rows) -> str:
    models, corpora = ({getattr(row, key) for row in rows} for key in ("model", "corpus"))
    text = first.corpus if len(corpora) == 1 else f"{len(corpora)} corpora"
    return (
        f"The store has {sum(row.tokens for row in rows):,} scored tokens, of {len(models)} "
        f"model(s) on {text}."
    )


def _with_interval(row: Any, key: str, format: Callable[[Any], str]) -> str:
    value, low, high = (getattr(row, key + end) for end in ("", "_low", "_high"))
    text = "an unknown amount" if value is None else format(value)
    if low is not None and high is not None:
        return f"{text} ({format(low)} to {format(high)})"
    return text if low is None else f"{text} (at least {format(low)})"


def _most_specific(rows: Rows) -> Any:
    return next((row for row in rows if row.metric in ("streak", "answer")), rows[0])


def _loss(row: Any) -> str:
    quantity = Quantity(row.metric, row.k, row.n, row.answer_length)
    return f"−log {quantity}" if quantity.is_rate else str(quantity)


def _ladder(row: Any) -> str:
    return f"{row.family} on {row.corpus}"


def _axis(row: Any) -> str:
    return {"params": "non-embedding parameters", "total_params": "parameters"}.get(
        row.axis, str(row.axis)
    )


def _name(model: str) -> str:
    return model.rpartition("/")[2] or model


def _place(k: int) -> str:
    return "first" if k == 1 else f"in its top {k}"
