"""Parts that several sentences share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ranklaw.breakdowns import BREAKDOWNS, OfAPart
from ranklaw.errors import listing
from ranklaw.grouping import grouped
from ranklaw.models.names import short_name
from ranklaw.quantities import format_rate
from ranklaw.results import Results
from ranklaw.traits import Quantity

Subjects = Mapping[str, Results[Any]]  # The rows of each corpus, ladder or part, by its name.


def by_subject(rows: Results[Any], keys: Sequence[str]) -> dict[str, Results[Any]]:
    """Each is named by what tells it from the others."""

    def tells_apart(key: str) -> bool:
        return len({getattr(row, key, "") for row in rows}) > 1

    by_family = "family" in keys and tells_apart("family")
    by_corpus, by_part = tells_apart("corpus"), tells_apart("part")

    def name_of(row: Any) -> str:
        texts = [_part_name(row)] if by_part else []
        texts += [row.corpus] if by_corpus else []
        return " on ".join(filter(None, [row.family if by_family else "", " in ".join(texts)]))

    return {name: Results(own) for name, own in grouped(rows, name_of).items()}


def _part_name(row: OfAPart) -> str:
    return row.label if row.by and BREAKDOWNS[row.by].labels_are_names else row.part


def scope(subjects: Subjects) -> str:
    """As in "7 corpora", "6 kinds of token on code" or "4 ladders"."""
    firsts = [rows[0] for rows in subjects.values()]
    corpora = {row.corpus for row in firsts}
    places = {(row.corpus, getattr(row, "part", "")) for row in firsts}
    has_several_families = len(places) < len(firsts)
    if by := getattr(firsts[0], "by", None):
        noun = "parts" if has_several_families or len(corpora) > 1 else BREAKDOWNS[by].plural
    else:
        noun = "ladders" if has_several_families else "corpora"
    return f"{len(firsts)} {noun}" + (f" on {firsts[0].corpus}" if len(corpora) == 1 else "")


def spread(values: Mapping[str, Any], format: Callable[[Any], str] | str) -> str:
    """As in "from 31% (prose) to 55% (code)"."""
    known = sorted((value, name) for name, value in values.items() if value is not None)
    text = format.format if isinstance(format, str) else format
    if not known:
        return "by an unknown amount"
    (least, first), (most, last) = known[0], known[-1]
    return f"from {text(least)} ({first}) to {text(most)} ({last})"


def each(subjects: Subjects, key: str, pick: Callable[[Results[Any]], Any]) -> dict[str, Any]:
    """One value of each subject, from the row that `pick` takes."""
    return {name: getattr(pick(rows), key, None) for name, rows in subjects.items()}


def other_families(subjects: Subjects, family: str) -> str:
    """For a sentence that is about one, since figures per token do not compare across them."""
    others = dict.fromkeys(
        r.family for rows in subjects.values() for r in rows if r.family != family
    )
    return f" The table also has {listing(list(others), most=3)}." if others else ""


def leader(winners: Mapping[str, Any]) -> tuple[str, str]:
    """Who wins most often, and on how many."""
    ((name, wins),) = Counter(filter(None, winners.values())).most_common(1)
    return name, "all" if wins == len(winners) else str(wins)


def with_interval(row: Any, key: str, format: Callable[[Any], str]) -> str:
    value, low, high = (getattr(row, key + end) for end in ("", "_low", "_high"))
    text = "an unknown amount" if value is None else format(value)
    if low is not None and high is not None:
        return f"{text} ({format(low)} to {format(high)})"
    return text if low is None else f"{text} (at least {format(low)})"


def loss_name(row: Any) -> str:
    quantity = Quantity(row.metric, row.k, row.n, row.answer_length)
    if getattr(row, "chance", None):
        return f"−log of {quantity}'s share of the way from chance ({row.chance:.0%}) to 100%"
    return f"−log {quantity}" if quantity.is_rate else str(quantity)


def ladder_name(row: Any) -> str:
    return f"{row.family} on {row.corpus}"


def axis_name(row: Any) -> str:
    names = {
        "params": "non-embedding parameters",
        "total_params": "parameters",
        "active_params": "active parameters",
        "step": "steps",
    }
    return names.get(row.axis, str(row.axis).replace("_", " "))


def place_name(k: int) -> str:
    return "first" if k == 1 else f"in its top {k}"


def over_tasks(
    key: str, name: str, chosen: Callable[[Results[Any]], Iterable[Any]]
) -> Callable[[Subjects], str]:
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
