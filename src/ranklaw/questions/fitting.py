"""The law over size, and over size and training tokens."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ranklaw.options.flags import Flag, flags_of
from ranklaw.options.series import SeriesOptions
from ranklaw.questions.columns import ALPHA, AXIS, LADDER, QUANTITY, R2, Column, key, label
from ranklaw.questions.phrases import axis_name, ladder_name, loss_name, with_interval
from ranklaw.questions.question import (
    A_SOURCE,
    ANY_KS,
    LAW,
    Exhibit,
    Layout,
    Question,
    Rows,
    over_answers,
    over_size,
)
from ranklaw.traits import MIN_R2

if TYPE_CHECKING:
    from ranklaw import JointLaw, Law


def _law(first: Law, rows: Rows) -> str:
    row = _most_specific(rows)
    subject, exponent = (
        f"For {ladder_name(row)}, {loss_name(row)}",
        with_interval(row, "alpha", "{:.3f}".format),
    )
    if row.alpha <= 0 or (row.r2 is not None and row.r2 < MIN_R2):
        return f"{subject} does not follow a falling power law well: α = {exponent}."
    part = "its part above the floor" if row.floor else "it"
    return (
        f"{subject} falls as a power of {axis_name(row)} with α = {exponent}, so ten times as much "
        f"cuts {part} by {1 - 10**-row.alpha:.0%}."
    )


def _most_specific(rows: Rows) -> Any:
    return next((row for row in rows if row.metric in ("streak", "answer")), rows[0])


def _joint_law(first: JointLaw, rows: Rows) -> str:
    return (
        f"For {ladder_name(first)}, {loss_name(first)} falls towards {round(first.floor, 3):.3g} "
        f"with α = {first.alpha:.2f} in size and β = {first.beta:.2f} in tokens, so the best size "
        f"grows as compute to the power {with_interval(first, 'size_exponent', '{:.2f}'.format)}."
    )


FIT = Question(
    "fit",
    LAW,
    "The law over size, or over size and training tokens.",
    "runs.csv --joint",
    [
        A_SOURCE,
        ANY_KS,
        Flag("floor", bool, "Add a loss that no size removes.", False),
        *flags_of(SeriesOptions),
    ],
    [
        Layout(
            "Law",
            "The law",
            [
                *LADDER,
                AXIS,
                label("models"),
                key("metric"),
                *QUANTITY,
                ALPHA,
                Column("c", "C", "{:.3g}"),
                Column("floor", "floor", "{:.3g}"),
                R2,
                Column("gap", "α − α(CE)", "{:+.3f}", "α less the exponent of cross-entropy"),
            ],
            _law,
        ),
        Layout(
            "JointLaw",
            "loss = floor + A / size^α + B / tokens^β",
            [
                *LADDER,
                AXIS,
                label("models", "runs"),
                label("metric"),
                *QUANTITY,
                Column("floor", "floor", "{:.3f}"),
                Column("a", "A", "{:.3g}"),
                Column("alpha", "α", "{:.3f}"),
                Column("b", "B", "{:.3g}"),
                Column("beta", "β", "{:.3f}"),
                R2,
            ],
            _joint_law,
        ),
    ],
    [
        Exhibit(
            "laws",
            "law",
            lambda report: over_size(report, k=report.ks),
            "scaling:law_figures",
            {
                "law_greedy": "Greedy decoding, k = 1 (the paper’s Figure 3).",
                "law_cross_entropy": "The law for the loss itself.",
                "law_moderate_k": "Moderate k (the paper’s Figure 4).",
            },
            lead=8,
            notes="always",
        ),
        Exhibit(
            "joint_laws",
            "plan",
            lambda report: [{"k": report.ks, "joint": True}],
            "planning:joint_figures",
            {"joint_law": "Runs, and the law through them. N is the size."},
            lead=6,
        ),
        Exhibit("answer_laws", "tasks", lambda report: over_answers(report)),
    ],
)
