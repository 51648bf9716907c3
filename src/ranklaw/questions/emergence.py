"""Streaks of true tokens."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import ranklaw
from ranklaw.options.flags import Flag, counts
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
from ranklaw.questions.phrases import ladder_name, place_name, short_name, with_interval
from ranklaw.questions.question import (
    A_STORE,
    KS,
    LAW,
    Exhibit,
    Inquiry,
    Keywords,
    Layout,
    Question,
    Rows,
)

if TYPE_CHECKING:
    from ranklaw import Emergence, EmergenceLaw

_FEWEST_SUCCESSES = 20
_REPORTED = {"k": [1, 10, 100, 1000, 10_000], "n": [1, 2, 4, 8, 16, 32, 128, 1000]}


def _emergence(first: Emergence, rows: Rows) -> str:
    own = rows.where(corpus=first.corpus, family=first.family, k=first.k)
    own = own.where(model=own[-1].model)
    row = [own[0], *(row for row in own if row.successes >= _FEWEST_SUCCESSES)][-1]
    return (
        f"On {row.corpus}, {short_name(row.model)} ranks {counted(row.n, 'true token')} in a row "
        f"{place_name(row.k)} "
        f"{with_interval(row, 'measured', format_rate)} of the time, where independent hits "
        f"would give {format_rate(row.independent)}."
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
        f"about {format_size(row.params)} non-embedding parameters, on a plain power law."
    )


def _answer(**keywords: Any) -> list[Rows]:
    if "target" in keywords:
        return [ranklaw.emergence_laws(**keywords)]
    return [ranklaw.emergence(**keywords)]


def _of_running_text(report: Inquiry, **keywords: Any) -> Iterator[Keywords]:
    if not all(found.manifest.corpus.is_task for found in report["entries"].basis):
        yield _REPORTED | keywords


EMERGENCE = Question(
    "emergence",
    LAW,
    "The chance of N true tokens in a row.",
    "-n 4,16",
    [
        A_STORE,
        replace(KS, default="1"),
        Flag("n", str, "Numbers of tokens in a row.", "1,2,4,8,16,32", name="-n", parse=counts),
        Flag(
            "target",
            str | None,
            "Fit over size instead, and find the size with this success.",
            parse=parse_number,
        ),
    ],
    [
        Layout(
            "Emergence",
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
        ),
        Layout(
            "EmergenceLaw",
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
        ),
    ],
    [
        Exhibit(
            "emergence",
            "emergence",
            _of_running_text,
            "tokens:streak_figures",
            {"streaks": "Measured success beside both models, wherever there was a success."},
        ),
        Exhibit(
            "emergence_laws",
            "emergence",
            partial(_of_running_text, target=0.5),
            "tokens:emergence_figures",
            {"emergence": "Success over size (the paper’s Figure 7), on plain power laws."},
            notes="never",  # They would be about values of N that nobody asked for.
        ),
    ],
    _answer,
)
