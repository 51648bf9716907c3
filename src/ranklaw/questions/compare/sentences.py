"""What a comparison says, in a sentence."""

from typing import Any

from ranklaw.errors import listing
from ranklaw.models.names import short_name
from ranklaw.quantities import counted, format_points, format_size
from ranklaw.questions.common.columns import is_a_share
from ranklaw.questions.common.phrases import Subjects, axis_name, by_subject, scope, with_interval
from ranklaw.questions.common.question import Rows
from ranklaw.questions.compare.difference import Difference
from ranklaw.results import Results
from ranklaw.traits import Quantity


def _leading(rows: Rows) -> Any:
    """Of one corpus: its accuracy, or else its loss, over all sizes or else at the largest."""
    overall = rows.where(params=None, training_tokens=None)
    with_verdicts = [row for row in rows if row.verdict] or rows
    last = with_verdicts[-1]
    own = overall or rows.where(params=last.params, training_tokens=last.training_tokens)
    beside_rbp = [row for row in own if row.metric != "rbp"]  # A task's metrics come first.
    return (own.where(metric="accuracy") or beside_rbp or own)[0]


def leads_of(subjects: Subjects) -> dict[str, Any]:
    """One row of each corpus or part, in one metric for all if they have one."""
    leads = {name: _leading(rows) for name, rows in subjects.items()}
    for metric in dict.fromkeys(row.metric for row in leads.values()):
        if all(rows.where(metric=metric) for rows in subjects.values()):
            return {name: _leading(rows.where(metric=metric)) for name, rows in subjects.items()}
    return leads


def leading_rows(rows: Rows) -> Rows:
    """Those for all corpora at one size, and one for each corpus or part."""
    leads = list(leads_of(by_subject(rows, ["corpus"])).values())
    if len(leads) == 1:
        return rows.where(metric=leads[0].metric, k=leads[0].k)[::-1]
    place = {"params": leads[0].params, "training_tokens": leads[0].training_tokens}
    overall = [row for row in rows.where(**place) if row.corpora and row.k in (None, 1, leads[0].k)]
    shown = {row.corpus for row in leads if row.metric == "accuracy" or row.corpora}
    accuracies = [row for row in rows.where(metric="accuracy", **place) if row.corpus not in shown]
    return Results([*overall, *accuracies, *(row for row in leads if not row.corpora)])


def of_one(first: Difference, rows: Rows) -> str:
    row = _leading(rows)
    named = next((one for one in rows if one.standout), None)
    standout = ""
    if named:
        option, _, label = named.standout.partition(" ")
        standout = (
            f" The {option} “{label}” stands out, at {named.standout_difference:+.3g} in "
            f"cross-entropy: see --by {option}."
        )
    return _verdict(row, f"On {row.corpus}") + _elsewhere(row, rows) + standout


def of_all(subjects: Subjects) -> str:
    singles = {name: rows for name, rows in subjects.items() if not rows[0].corpora}
    overall = [rows for rows in subjects.values() if rows[0].corpora]
    leads = leads_of(singles)
    a, b = _names(next(iter(leads.values())))
    counts = []
    for word in "better", "worse":
        if names := [name for name, row in leads.items() if row.verdict == word]:
            counts.append(f"{word} on {len(names)} ({listing(names, most=3)})")
    tally = f"clearly {' and '.join(counts)}" if counts else "not clearly better or worse on any"
    if overall:
        lead = _leading(overall[0])
        covering = overall[0].where(
            corpora=len(singles), params=lead.params, training_tokens=lead.training_tokens
        )
        rows = (
            [lead] if lead.corpora == len(singles) or not covering else [lead, _leading(covering)]
        )
        verdicts = [
            _verdict(
                row, f"Over {'all ' if row.corpora == len(singles) else ''}{row.corpora} corpora"
            )
            for row in rows
        ]
        metrics = {str(Quantity(row.metric, row.k)) for row in leads.values()}
        in_what = f" in {metrics.pop()}" if len(metrics) == 1 else ""
        singly = f" Taken one by one{in_what}, {b} is {tally}."
        return " ".join(verdicts) + _elsewhere(lead, overall[0]) + singly
    sentence = f"Of {scope(singles)}, against {a}, {b} is {tally}."
    shares = {name: row for name, row in leads.items() if row.share is not None}
    if not shares or len({row.corpus for row in leads.values()}) > 1:
        return sentence
    name, row = max(shares.items(), key=lambda pair: pair[1].share)
    return (
        f"{sentence} The most, {row.share:.0%} of the whole, is in “{name}”, where {_change(row)}."
    )


def _elsewhere(lead: Difference, rows: Rows) -> str:
    """Two recipes may trade places as they grow."""
    others = [row for row in rows.where(metric=lead.metric, k=lead.k) if row is not lead]
    counts = {word: sum(row.verdict == word for row in others) for word in ("better", "worse")}
    said = [f"{word} at {count}" for word, count in counts.items() if count]
    if not any(count for word, count in counts.items() if word != lead.verdict):
        return ""
    return f" Of {len(others)} other sizes and lengths, it is {' and '.join(said)}."


def _names(row: Difference) -> tuple[str, str]:
    a, b = short_name(row.model_a), short_name(row.model_b)
    are_families = row.runs_a is not None or row.axis is not None
    return (row.model_a, row.model_b) if are_families or a == b else (a, b)


def _change(row: Difference) -> str:
    amount = with_interval(row, "difference", "{:+.3g}".format)
    if is_a_share(vars(row)):
        amount = f"{with_interval(row, 'difference', format_points)} points"
    return f"{Quantity(row.metric, row.k)} differs by {amount}"


def _verdict(row: Difference, place: str) -> str:
    (a, b), change = _names(row), _change(row)
    if row.gained is not None:
        change += f", with {counted(row.gained, 'example')} gained and {row.lost} lost"
    elif row.top1_agreement:
        change += f", and they agree on {row.top1_agreement:.1%} of first choices"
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
