"""The report's opening: the answers, each with the section that supports it."""

from collections.abc import Iterator
from typing import Any

from ranklaw.analysis.results import Results
from ranklaw.reporting.figures.canvas import grouped
from ranklaw.reporting.headlines import headline
from ranklaw.reporting.study import Study

# In the order of their interest: a table, and the section that shows it.
_SOURCES = {
    "divergences": "serving",
    "drafts": "serving",
    "choices": "tasks",
    "choice_forecasts": "tasks",
    "answers": "tasks",
    "answer_forecasts": "tasks",
    "joint_laws": "plan",
    "budgets": "plan",
    "joint_backtests": "plan",
    "metrics": "breakdowns",
    "laws": "law",
    "forecasts": "outlook",
    "sweep": "limits",
    "comparisons": "pairs",
}
_MOST = 7


def findings(study: Study) -> list[tuple[str, str]]:
    return list(_all_findings(study))[:_MOST]


def longest_first(rows: Results[Any]) -> Results[Any]:
    """A headline is about the first ladder, which should be the one with the most to say."""
    if not rows or not hasattr(rows[0], "family"):
        return rows
    ladders = grouped(rows, "corpus", "family").values()
    return Results(row for ladder in sorted(ladders, key=_weight, reverse=True) for row in ladder)


def _weight(ladder: list[Any]) -> tuple[int, int, int]:
    return getattr(ladder[0], "models", 0), getattr(ladder[0], "backtests", 0), len(ladder)


def _all_findings(study: Study) -> Iterator[tuple[str, str]]:
    for table, section in _SOURCES.items():
        if study[table] and not (table.startswith("answer") and study["choices"]):
            yield headline(longest_first(study[table])), section
