"""Among many verdicts, one would seem clear by chance."""

from dataclasses import replace
from typing import Any

from ranklaw.analysis.stats.verdicts import are_clear


def allowing_for_their_number(rows: list[Any], key: str) -> list[Any]:
    """The rows, with each verdict under `key` withdrawn that fails Holm's test."""
    tested = [place for place, row in enumerate(rows) if getattr(row, key)]
    is_clear = are_clear([rows[place].p_value or 0 for place in tested])
    doubtful = {place for place, holds in zip(tested, is_clear, strict=True) if not holds}
    return [
        replace(row, **{key: "too close to tell"}) if place in doubtful else row
        for place, row in enumerate(rows)
    ]
