"""What forecasts say, in a sentence."""

import shlex
from collections.abc import Callable
from typing import Any

from ranklaw.errors import listing
from ranklaw.quantities import format_points, format_rate, format_size
from ranklaw.questions.common.phrases import (
    Subjects,
    axis_name,
    each,
    ladder_name,
    leader,
    loss_name,
    scope,
    spread,
    with_interval,
)
from ranklaw.questions.common.question import Rows
from ranklaw.questions.forecast.row import Forecast
from ranklaw.traits import Quantity, traits_of

_UNLIKE = "The other families have other tokenizers, so compare them with --versus."


def of_forecasts(first: Forecast, rows: Rows) -> str:
    rivals = _like(first, rows)
    if len(rivals) > 1 and first.versus:
        return _against_one(rivals)
    if len(rivals) < 2 or first.target:
        return _one_forecast(first)
    if not _are_comparable(rivals):
        return f"{_one_forecast(first)} {_UNLIKE}"
    best, second, *_ = _best_first(rivals)
    if first.schedule:
        return f"{_one_forecast(best)} That is the best of {len(rivals)} runs."
    test = shlex.join(["--versus", second.family])
    return (
        f"{_one_forecast(best)} That is the best of {len(rivals)} families, and {test} tells "
        "whether its lead is real."
    )


def of_all_forecasts(subjects: Subjects) -> str:
    first = next(iter(subjects.values()))[0]
    alike = {name: own for name, rows in subjects.items() if (own := _like(first, rows))}
    if first.versus:
        return _versus_on_all(first, alike)
    quantity, over = _quantity(first), f"Over {scope(alike)}"
    format = _format_of(quantity)
    if first.target:
        key = "k" if first.k_low or first.k_high else "size"
        needs = spread(each(alike, key, lambda rows: rows[0]), format_size)
        missed = sum(rows[0].verdict == "unsupported" for rows in alike.values())
        rest = f" On {missed}, it is beyond what the runs support." if missed else ""
        what = "k" if key == "k" else "the size"
        reaching = f"{first.family} reaches {format(first.target)}"
        return f"{over}, {what} at which {reaching} goes {needs}.{rest}"
    family, wins = leader(each(alike, "family", lambda rows: _best_first(rows)[0]))
    is_ranked = all(map(_are_comparable, alike.values()))
    values = each(
        alike, quantity.traits.key, lambda rows: next(iter(rows.where(family=family)), None)
    )
    place = f"{first.compute:.2g} FLOPs" if first.size_exponent else _run(first)
    outcome = f"should reach {spread(values, format)} in {quantity}"
    if not is_ranked:
        return f"{over}, at {place}, {family} {outcome}. {_UNLIKE}"
    if all(len(rows) == 1 for rows in alike.values()):
        return f"{over}, at {place}, {family} {outcome}.{_how(first) if first.schedule else ''}"
    return (
        f"{over}, at {place}, {family} is the best family on {wins}, and {outcome}. For one "
        "verdict on all, add --versus."
    )


def _quantity(row: Forecast) -> Quantity:
    return Quantity(row.metric, row.k, row.n, row.answer_length)


def _format_of(quantity: Quantity) -> Callable[[float], str]:
    return format_rate if quantity.is_rate else "{:.3f}".format


def _like(first: Forecast, rows: Rows) -> Rows:
    keys = ("metric", "n", "answer_length") + (() if first.k_low or first.k_high else ("k",))
    return rows.where(**{key: getattr(first, key) for key in keys})


def _are_comparable(rows: Rows) -> bool:
    return len({row.tokenizer for row in rows}) == 1 or _quantity(rows[0]).traits.spans_tokenizers


def _worse_families(rows: Rows, but: str) -> str:
    names = [row.family for row in rows if row.standing == "worse" and row.family != but]
    return f" Clearly worse than {rows[0].versus}: {listing(names, most=3)}." if names else ""


def _best_first(rows: Rows) -> list[Any]:
    traits = traits_of(rows[0].metric)
    return sorted(rows, key=lambda row: getattr(row, traits.key) or 0, reverse=traits.is_rate)


def _standings(rows: list[Any]) -> str:
    better, worse = (sum(row.standing == word for row in rows) for word in ("better", "worse"))
    return f"clearly better on {better or 'none'} and worse on {worse or 'none'}"


def _against_one(rows: Rows) -> str:
    best = min(rows, key=lambda row: row.difference or 0)
    return f"{_versus(best)} That is the best of {len(rows)} families." + _worse_families(
        rows, best.family
    )


def _versus_on_all(first: Forecast, subjects: Subjects) -> str:
    singles = {name: rows for name, rows in subjects.items() if not rows[0].corpora}
    if first.corpora:
        first = min(subjects[first.corpus], key=lambda row: row.difference or 0)
    own = [row for rows in singles.values() for row in rows.where(family=first.family)]
    counts = f"Of {scope(singles)}, {first.family} is {_standings(own)}."
    if not first.corpora:
        return counts
    return f"{_versus(first)} {counts}" + _worse_families(subjects[first.corpus], first.family)


def _one_forecast(first: Forecast) -> str:
    quantity = _quantity(first)
    value = quantity.traits.key
    format = _format_of(quantity)
    subject, target = ladder_name(first), format(first.target or 0)
    if first.target and getattr(first, value) is None:
        return (
            f"{subject} is not forecast to reach {target} within what the runs support"
            f"{_at_best(first)}."
        )
    run, reach = _run(first), _reach(first)
    if first.versus:
        return _versus(first)
    if first.k_low or first.k_high:
        return (
            f"At {run}, {subject} needs k = {with_interval(first, 'k', str)} for an RBP of "
            f"{target}{reach}."
        )
    if first.target:
        verb = "has already reached" if first.verdict == "already met" else "should reach"
        return f"{subject} {verb} {target} in {quantity} at {run}{reach}."
    outcome = f"{subject} should reach {with_interval(first, value, format)} in {quantity}{reach}"
    if first.size_exponent is not None:
        growth = f"The best size grows as compute to the power {first.size_exponent:.2f}."
        spent = f"{first.compute:.2g} FLOPs are best spent on {run}"
        return f"{spent}, where {outcome}. {growth}{_how(first)}"
    return f"At {run}, {outcome}.{_how(first)}"


def _how(row: Forecast) -> str:
    """What the run is taken to be trained with."""
    if row.is_schedule_assumed:
        return (
            f" That assumes the schedule {row.schedule}, and the interval allows for the other "
            "usual ones. For a narrower one, give --schedule."
        )
    if row.schedule:
        return " That is by its planned learning rates." if row.schedule == "planned" else ""
    settings = [f"a learning rate of {row.learning_rate:.2g}"] if row.learning_rate else []
    settings += [f"a batch size of {format_size(row.batch_size)}"] if row.batch_size else []
    return f" By the sweep, train it with {' and '.join(settings)}." if settings else ""


def _at_best(row: Forecast) -> str:
    """The interval may reach a target that the forecast itself does not."""
    units = {"size": axis_name(row), "training_tokens": "training tokens", "compute": "FLOPs"}
    for name, unit in units.items():
        if least := getattr(row, f"{name}_low"):
            return f", though its interval allows that from {format_size(least)} {unit}"
    return ""


def _versus(row: Forecast) -> str:
    relation = {"better": "better than", "worse": "worse than", None: "set against"}.get(
        row.standing, "too close to tell from"
    )
    cross = f"; they cross near {format_size(row.crossover)}" if row.crossover else ""
    if row.verdict == "unsupported":
        rest = " That is too far beyond the runs for a verdict."
    elif not row.standing:
        rest = " There is no interval, so no verdict: add a third size to each."
    elif row.compute_multiplier:
        times = with_interval(row, "compute_multiplier", "{:.3g}".format)
        rest = f" For the same result, {row.versus} needs {times} times the compute."
    else:
        rest = ""
    subject = f"{row.family} on all {row.corpora} corpora" if row.corpora else ladder_name(row)
    gap = f"{loss_name(row)} is {with_interval(row, 'difference', '{:+.3f}'.format)}"
    if row.lead is not None:
        gap = f"{_quantity(row)} is {with_interval(row, 'lead', format_points)} points"
    verdict = f"At {_run(row)}, {subject} is {relation} {row.versus}"
    return f"{verdict}: the difference in {gap}{cross}.{rest}"


def _run(row: Forecast) -> str:
    size = f"{with_interval(row, 'size', format_size)} {axis_name(row)}"
    if row.training_tokens is None or row.axis == "training_tokens":
        return size
    return f"{size} and {with_interval(row, 'training_tokens', format_size)} training tokens"


def _reach(row: Forecast) -> str:
    times = row.extrapolation or 0
    reach = f", at {times:,.3g} times the largest run measured" if times > 1 else ""
    return reach + (", which is too far to trust" if row.verdict == "unsupported" else "")
