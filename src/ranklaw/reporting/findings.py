"""The report's opening: what was found, in plain sentences."""

from collections.abc import Iterator

from ranklaw.analysis.laws.fit import Law
from ranklaw.analysis.laws.sweep import MIN_R2
from ranklaw.analysis.measures.answers import ALL_LENGTHS
from ranklaw.quantities import format_size
from ranklaw.reporting.study import Study

_FEWEST_SUCCESSES = 20


def findings(study: Study) -> dict[str, list[str]]:
    """Sentences for each ladder, the longest ladder first."""
    ladders = [(row.corpus, row.family) for row in study.metrics]
    return {
        f"{family} on {corpus}": list(_sentences(study, corpus=corpus, family=family))
        for corpus, family in sorted(dict.fromkeys(ladders), key=lambda key: -ladders.count(key))
    }


def _sentences(study: Study, **ladder: str) -> Iterator[str]:
    k = study.ks[0]
    top = study.metrics.where(**ladder, k=k)[-1]
    place = "first" if k == 1 else f"in its top {k}"
    yield (
        f"{top.model} ranks the true token {place} {top.rbp:.1%} of the time"
        f"{_interval(top.rbp_low, top.rbp_high, '.1%')}."
    )
    streaks = study.emergence.where(**ladder, model=top.model, k=1)
    # Windows overlap, so one document can supply many successes. Its interval then reaches zero.
    supported = [r for r in streaks if r.successes >= _FEWEST_SUCCESSES and r.measured_low]
    for row in [r for r in supported if r.n > 1][-1:]:
        yield (
            f"It gets {row.n} tokens in a row right with probability {row.measured:.2g}"
            f"{_interval(row.measured_low, row.measured_high, '.2g')}, "
            f"where independent hits would give {row.independent:.2g}."
        )
    for answer in study.answers.where(**ladder, model=top.model, k=1, answer_length=ALL_LENGTHS):
        yield f"Its greedy decoding begins with the right answer for {answer.rate:.1%} of prompts."
    for law in study.laws.where(**ladder, k=k):
        yield from _about_the_law(law)
    for point in study.sweep.where(**ladder)[:1]:
        if point.k_limit:
            yield f"This data supports the law up to k = {point.k_limit:,}."
    for forecast in study.forecasts.where(**ladder, k=k):
        if forecast.size and forecast.rbp_low is not None:
            yield (
                f"Ten times larger, at {format_size(forecast.size)} non-embedding parameters, "
                f"expect {forecast.rbp:.1%}{_interval(forecast.rbp_low, forecast.rbp_high, '.1%')}."
            )


def _about_the_law(law: Law) -> Iterator[str]:
    exponent = f"α = {law.alpha:.3f}{_interval(law.alpha_low, law.alpha_high, '.3f')}"
    if law.r2 is None:
        yield f"The sizes give {exponent}, but too little to test the law."
    else:
        holds = law.r2 >= MIN_R2 and law.alpha > 0
        verdict = "falls as a power of size" if holds else "does not follow the law well"
        yield f"Over {law.models} models, −log RBP {verdict}: {exponent}, R² = {law.r2:.3f}."
    if law.gap is not None and law.gap_low is not None and law.gap_high is not None:
        if law.gap_low <= 0 <= law.gap_high:
            yield "That exponent cannot be told apart from the one of cross-entropy."
        else:
            side = "above" if law.gap > 0 else "below"
            yield f"That exponent is {abs(law.gap):.3f} {side} the one of cross-entropy."


def _interval(low: float | None, high: float | None, format: str) -> str:
    return "" if low is None or high is None else f" ({low:{format}} to {high:{format}})"
