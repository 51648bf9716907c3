"""The law over size, and over size and training tokens."""

from typing import Any

from ranklaw.analysis.laws.fitting.joint import JointLaw, fit_joint
from ranklaw.analysis.laws.fitting.over_size import Law, fit_series
from ranklaw.analysis.laws.series.loading import load_series
from ranklaw.analysis.laws.series.request import Request
from ranklaw.analysis.views.source import Source
from ranklaw.conditions import Where
from ranklaw.errors import RanklawError
from ranklaw.options.defaults import DEFAULT_STORE, Repeats
from ranklaw.options.flags import Flag
from ranklaw.options.reading import Columns, Counts, StoreOrTable
from ranklaw.questions.columns import (
    ALPHA,
    AXIS,
    LADDER,
    PART,
    QUANTITY,
    R2,
    Column,
    detail,
    key,
    label,
)
from ranklaw.questions.phrases import (
    Subjects,
    axis_name,
    ladder_name,
    loss_name,
    scope,
    spread,
    with_interval,
)
from ranklaw.questions.question import Layout, Question, Rows
from ranklaw.results import Results
from ranklaw.traits import MIN_R2


def fit(
    source: StoreOrTable = DEFAULT_STORE,
    k: Counts | None = None,
    *,
    floor: bool = False,
    n: Counts | None = None,
    answers: bool = False,
    metric: str | None = None,
    joint: bool = False,
    axis: str = "params",
    axis_table: StoreOrTable | None = None,
    repeats: Repeats | None = None,
    checkpoints: bool = False,
    by: str | None = None,
    min_context: int = 0,
    where: Where = (),
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Results[Law] | Results[JointLaw]:
    """Fit the law per corpus, family and k, and for cross-entropy.

    `source` is a store, or a table as a file or DataFrame. The default `k` is 1, 10 and 100 for a
    store, and every k of a table. `floor` adds a loss that no size removes, which takes four sizes.
    With `joint`, the rows are `JointLaw`s.
    """

    if floor and joint:
        raise RanklawError("The joint law has a floor already. Drop --floor.")
    request = Request.of(k, n, answers, metric, joint, axis, repeats, checkpoints, by)
    opened = Source.open(source, where, columns, encoding, axis_table, min_context)
    all_series = load_series(opened, request)
    return fit_joint(all_series) if joint else fit_series(all_series, floor)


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


def _all_laws(subjects: Subjects) -> str:
    lead = _most_specific(next(iter(subjects.values())))
    alike = {"metric": lead.metric, "k": lead.k, "n": lead.n, "answer_length": lead.answer_length}
    laws = {name: own[0] for name, rows in subjects.items() if (own := rows.where(**alike))}
    alphas = spread({name: law.alpha for name, law in laws.items()}, "{:.3f}")
    poor = sum(law.alpha <= 0 or (law.r2 or 1) < MIN_R2 for law in laws.values())
    over = scope({name: subjects[name] for name in laws})
    rest = f" The law fits poorly on {poor}." if poor else ""
    law = f"{loss_name(lead)} falls as a power of {axis_name(lead)}"
    return f"Over {over}, {law}, with α {alphas}.{rest}"


def _most_specific(rows: Rows) -> Any:
    return next((row for row in rows if row.metric in ("streak", "answer")), rows[0])


def _joint_law(first: JointLaw, rows: Rows) -> str:
    return (
        f"For {ladder_name(first)}, {loss_name(first)} falls towards {round(first.floor, 3):.3g} "
        f"with α = {first.alpha:.2f} in size and β = {first.beta:.2f} in tokens."
    )


FIT = Question(
    fit,
    "runs.csv --joint",
    [Flag("floor", bool, "Add a loss that no size removes.")],
    [
        Layout(
            Law,
            "The law",
            [
                *LADDER,
                *PART,
                AXIS,
                label("models"),
                key("metric"),
                *QUANTITY,
                ALPHA,
                detail("c", "C", "{:.3g}"),
                Column("floor", "floor", "{:.3g}"),
                R2,
                detail("gap", "α − α(CE)", "{:+.3f}", "α less the exponent of cross-entropy"),
            ],
            _law,
            _all_laws,
            per=("corpus", "family"),
        ),
        Layout(
            JointLaw,
            "loss = floor + A / size^α + B / tokens^β",
            [
                *LADDER,
                *PART,
                AXIS,
                label("models", "runs"),
                label("metric"),
                *QUANTITY,
                Column("floor", "floor", "{:.3f}"),
                detail("a", "A", "{:.3g}"),
                Column("alpha", "α", "{:.3f}"),
                detail("b", "B", "{:.3g}"),
                Column("beta", "β", "{:.3f}"),
                R2,
            ],
            _joint_law,
            _all_laws,
            per=("corpus", "family"),
        ),
    ],
)
