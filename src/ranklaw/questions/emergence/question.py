"""`emergence`: its function, and how it is shown."""

from ranklaw.analysis.views.source import Source
from ranklaw.conditions import Where
from ranklaw.options.defaults import DEFAULT_NS, DEFAULT_STORE
from ranklaw.options.flags import Flag
from ranklaw.options.reading import Counts, Store
from ranklaw.quantities import parse_number
from ranklaw.questions.common.question import Question
from ranklaw.questions.emergence.laws import STREAK_LAWS, EmergenceLaw, streak_laws
from ranklaw.questions.emergence.streaks import STREAKS, Emergence, streak_rates
from ranklaw.results import Results, whole_numbers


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
        STREAKS,
        STREAK_LAWS,
    ],
)
