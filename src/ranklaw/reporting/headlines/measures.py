"""Headlines of the questions about one model or a pair."""

from collections.abc import Callable
from typing import Any

from ranklaw.analysis.measures.answers import AnswerRate
from ranklaw.analysis.measures.choices import ChoiceAccuracy
from ranklaw.analysis.measures.compare import Difference
from ranklaw.analysis.measures.divergence import Divergence
from ranklaw.analysis.measures.drafts import Draft
from ranklaw.analysis.measures.inventory import StoreEntry
from ranklaw.analysis.measures.lognormal import RankFit
from ranklaw.analysis.measures.metrics import Metrics
from ranklaw.analysis.measures.sampling import Coverage
from ranklaw.quantities import counted, format_rate
from ranklaw.reporting.headlines.phrases import (
    Rows,
    place_name,
    short_name,
    with_interval,
)
from ranklaw.traits import ALL_LENGTHS, Quantity


def _metrics(first: Metrics, rows: Rows) -> str:
    """Ranks compare only under one tokenizer, and so within a family."""
    alike = rows.where(corpus=first.corpus, family=first.family, k=first.k)
    best = max(alike, key=lambda row: row.rbp)
    part = f" in group {best.group}" if best.group else ""
    part += f" with {best.position} tokens of context" if best.position else ""
    among = ", the most in its family" if len(alike) > 1 else ""
    return (
        f"On {best.corpus}{part}, {short_name(best.model)} ranks the true token "
        f"{place_name(best.k)} "
        f"{with_interval(best, 'rbp', format_rate)} of the time{among}."
    )


def _rank_fit(first: RankFit, rows: Rows) -> str:
    errors = [abs(row.neg_log_rbp_error) for row in rows if row.neg_log_rbp_error is not None]
    if not errors:
        return "The ranks vary too little for a distribution to be fitted."
    limits = len(rows.where(verdict="power-law limit"))
    caveat = f", and is no better than a power law for {limits} of {len(rows)}" if limits else ""
    form = "The paper's" if first.form == "paper" else "The shifted"
    return f"{form} lognormal misses −log RBP at k = 1 by up to {max(errors):.1%}{caveat}."


def _answers(first: AnswerRate, rows: Rows) -> str:
    best = max(
        rows.where(corpus=first.corpus, k=first.k, answer_length=ALL_LENGTHS),
        key=lambda row: row.rate,
    )
    if not best.rate:
        return (
            f"On {best.corpus}, no model ranks any of {best.examples:,} whole answers "
            f"{place_name(best.k)}, so ask `forecast --answers` when one will."
        )
    return (
        f"On {best.corpus}, {short_name(best.model)} does best, ranking the whole answer "
        f"{place_name(best.k)} "
        f"for {with_interval(best, 'rate', format_rate)} of {best.examples:,} examples."
    )


def _choices(first: ChoiceAccuracy, rows: Rows) -> str:
    best = max(rows.where(corpus=first.corpus), key=lambda row: row.accuracy)
    return (
        f"On {best.corpus}, {short_name(best.model)} does best, choosing rightly "
        f"{with_interval(best, 'accuracy', format_rate)} of the time against {best.chance:.0%} "
        "by chance."
    )


def _coverage(first: Coverage, rows: Rows) -> str:
    own = rows.where(corpus=first.corpus, family=first.family)
    own = own.where(model=own[-1].model)
    settings = [f"{row.sampler.replace('_', '-')} {row.value:.6g}" for row in own]
    subject = f"On {first.corpus}, {short_name(own[0].model)} keeps"
    if first.target:
        return (
            f"{subject} {format_rate(first.target)} of true tokens with {' or '.join(settings)}, "
            "and with nothing tighter."
        )
    return (
        f"{subject} {with_interval(own[0], 'coverage', format_rate)} of true tokens under "
        f"{settings[0]}."
    )


def _divergence(first: Divergence, rows: Rows) -> str:
    alike = rows.where(corpus=first.corpus, base=first.base)
    best = min(alike, key=lambda row: row.kl)
    relation = "is closest to" if len(alike) > 1 else "differs from"
    return (
        f"On {best.corpus}, {short_name(best.model)} {relation} {short_name(best.base)}, with "
        "a KL of "
        f"{with_interval(best, 'kl', '{:.3g}'.format)} and the same first choice for "
        f"{format_rate(best.top1_agreement)} of tokens."
    )


def _draft(first: Draft, rows: Rows) -> str:
    if first.speedup <= 1:
        return (
            f"By an estimate on {first.corpus}, no draft would make "
            f"{short_name(first.base)} faster."
        )
    return (
        f"By an estimate on {first.corpus}, {short_name(first.base)} is fastest with "
        f"{short_name(first.model)} "
        f"drafting {counted(first.length, 'token')}, at {first.speedup:.2f} times its own speed."
    )


def _difference(first: Difference, rows: Rows) -> str:
    own = rows.where(corpus=first.corpus)
    row = (own.where(metric="cross_entropy") or own)[0]
    a, b = (
        (row.model_a, row.model_b)
        if short_name(row.model_a) == short_name(row.model_b)
        else map(short_name, (row.model_a, row.model_b))
    )
    change = (
        f"{Quantity(row.metric, row.k)} differs by "
        f"{with_interval(row, 'difference', '{:+.3g}'.format)}"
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


def _entries(first: StoreEntry, rows: Rows) -> str:
    models, corpora = ({getattr(row, key) for row in rows} for key in ("model", "corpus"))
    text = first.corpus if len(corpora) == 1 else f"{len(corpora)} corpora"
    return (
        f"The store has {sum(row.tokens for row in rows):,} scored tokens, of "
        f"{counted(len(models), 'model')} on {text}."
    )


SENTENCES: dict[type, Callable[[Any, Rows], str]] = {
    Metrics: _metrics,
    RankFit: _rank_fit,
    AnswerRate: _answers,
    ChoiceAccuracy: _choices,
    Coverage: _coverage,
    Divergence: _divergence,
    Draft: _draft,
    Difference: _difference,
    StoreEntry: _entries,
}
