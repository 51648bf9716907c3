"""Streaks of true tokens."""

from dataclasses import replace

from ranklaw.analysis.laws.forecasting.emergence import (
    Emergence,
    EmergenceLaw,
    streak_laws,
    streak_rates,
)
from ranklaw.analysis.views.source import Source
from ranklaw.conditions import Where
from ranklaw.models.names import short_name
from ranklaw.options.defaults import DEFAULT_NS, DEFAULT_STORE
from ranklaw.options.flags import Flag
from ranklaw.options.reading import Counts, Store
from ranklaw.quantities import counted, format_rate, format_size, parse_number
from ranklaw.questions.columns import (
    ALPHA,
    LADDER,
    NAME,
    R2,
    SIZE,
    Column,
    key,
    label,
    unless_plain,
)
from ranklaw.questions.phrases import (
    Subjects,
    ladder_name,
    place_name,
    scope,
    spread,
    with_interval,
)
from ranklaw.questions.question import Layout, Question, Rows
from ranklaw.results import Results, whole_numbers

_FEWEST_SUCCESSES = 20


def emergence(
    store: Store = DEFAULT_STORE,
    k: Counts = (1,),
    n: Counts = DEFAULT_NS,
    *,
    target: float | None = None,
    min_context: int = 0,
    where: Where = (),
) -> Results[Emergence] | Results[EmergenceLaw]:
    """Measured success of n tokens in a row, beside what independent and correlated hits give.

    With `target`, the rows are those of `emergence_laws`.
    """

    if target is not None:
        return emergence_laws(store, k, n, target=target, min_context=min_context, where=where)
    opened = Source.open_store(store, where, min_context)
    return streak_rates(opened, whole_numbers(k, "k"), whole_numbers(n, "n"))


def emergence_laws(
    store: Store = DEFAULT_STORE,
    k: Counts = (1,),
    n: Counts = DEFAULT_NS,
    *,
    target: float = 0.5,
    min_context: int = 0,
    where: Where = (),
) -> Results[EmergenceLaw]:
    """Fit success over size, and find the size at which each n reaches `target`."""

    opened = Source.open_store(store, where, min_context)
    return streak_laws(opened, whole_numbers(k, "k"), whole_numbers(n, "n"), target)


def _longest_seen(rows: Rows) -> int:
    """The longest streak that is common enough to quote, or else the shortest."""
    return max((row.n for row in rows if row.successes >= _FEWEST_SUCCESSES), default=rows[0].n)


def _emergence(first: Emergence, rows: Rows) -> str:
    own = rows.where(corpus=first.corpus, family=first.family, k=first.k)
    own = own.where(model=own[-1].model)
    row = own.where(n=_longest_seen(own))[-1]
    if row.measured is None:
        return f"No document of {row.corpus} has {counted(row.n, 'token')} to rank in a row."
    return (
        f"On {row.corpus}, {short_name(row.model)} ranks {counted(row.n, 'true token')} in a row "
        f"{place_name(row.k)} "
        f"{with_interval(row, 'measured', format_rate)} of the time, where independent hits "
        f"would give {format_rate(row.independent)}."
    )


def _all_emergences(subjects: Subjects) -> str:
    first = next(iter(subjects.values()))[0]
    last = {name: rows.where(model=rows[-1].model, k=first.k) for name, rows in subjects.items()}
    n = min(map(_longest_seen, filter(None, last.values())))
    rates = {name: row.measured for name, own in last.items() for row in own.where(n=n)}
    return (
        f"Over {scope(subjects)}, the largest model ranks {counted(n, 'true token')} in a row "
        f"{place_name(first.k)} {spread(rates, format_rate)} of the time."
    )


def _all_emergence_laws(subjects: Subjects) -> str:
    first = next(iter(subjects.values()))[0]
    longest = {
        name: max((r.n for r in rows.where(k=first.k) if r.params), default=0)
        for name, rows in subjects.items()
    }
    return (
        f"Over {scope(subjects)}, the most tokens in a row that are forecast to reach "
        f"{first.target:.0%} go {spread(longest, str)}."
    )


def _emergence_law(first: EmergenceLaw, rows: Rows) -> str:
    own = rows.where(corpus=first.corpus, family=first.family, k=first.k)
    if not (reached := [row for row in own if row.params]):
        return (
            f"For {ladder_name(first)}, no N reaches {first.target:.0%} at a size that the runs "
            "support."
        )
    row = reached[-1]
    return (
        f"For {ladder_name(row)}, a run of {counted(row.n, 'token')} reaches {row.target:.0%} by "
        f"about {format_size(row.params)} non-embedding parameters."
    )


EMERGENCE = Question(
    emergence,
    "-n 4,16",
    [
        Flag(
            "target",
            str | None,
            "Fit over size instead, and find the size with this success.",
            parse=parse_number,
        ),
    ],
    [
        Layout(
            Emergence,
            "N tokens in a row",
            [
                *NAME,
                label("k"),
                key("n", "N"),
                Column("successes", "successes", "{:,}"),
                Column("measured", "measured", format_rate),
                Column("independent", "independent", format_rate, "RBP^N, as in the paper"),
                Column(
                    "correlated", "correlated", format_rate, "from easy and hard stretches of text"
                ),
            ],
            _emergence,
            _all_emergences,
        ),
        Layout(
            EmergenceLaw,
            "Emergence over size",
            [
                *LADDER,
                label("target"),
                label("k"),
                key("n", "N"),
                key("hits"),
                replace(ALPHA, meaning="−log success = C · S^−α"),
                Column("c", "C", "{:.3g}"),
                R2,
                replace(SIZE, header="S at target"),
                Column("verdict", "verdict", unless_plain),
            ],
            _emergence_law,
            _all_emergence_laws,
            per=("corpus", "family"),
        ),
    ],
)
