"""The law over size: −log RBP_k = C · S^−α, and the same for cross-entropy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ranklaw.analysis.laws.fits import power_law
from ranklaw.analysis.laws.sufficiency import note_untestable, sufficient, too_few_sizes
from ranklaw.analysis.series.points import OfASeries, Series, by_ladder
from ranklaw.analysis.stats.curves import PowerLaw
from ranklaw.analysis.stats.forms import FORMS
from ranklaw.analysis.stats.resampling import bounded
from ranklaw.drawing.grid import Figures
from ranklaw.drawing.laws import law_grid
from ranklaw.questions.common.columns import (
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
from ranklaw.questions.common.phrases import (
    Subjects,
    axis_name,
    ladder_name,
    loss_name,
    scope,
    spread,
    with_interval,
)
from ranklaw.questions.common.question import PER_LADDER, Display, Rows
from ranklaw.results import Traced, finite
from ranklaw.traits import LARGEST_K, MIN_R2


@dataclass(frozen=True, kw_only=True)
class Law(OfASeries):
    """loss = floor + c · size^−alpha, where the loss is −log of a rate, or cross-entropy."""

    models: int
    alpha: float
    alpha_low: float | None
    alpha_high: float | None
    c: float | None
    c_low: float | None
    c_high: float | None
    floor: float | None
    floor_low: float | None
    floor_high: float | None
    r2: float | None
    gap: float | None  # alpha less the cross-entropy exponent of the same models.
    gap_low: float | None
    gap_high: float | None
    chance: float | None  # Of an accuracy, whose loss is −log((accuracy − chance) / (1 − chance)).


def fit_series(all_series: list[Series], floor: bool = False) -> Traced[Law, Series]:
    method = "floor" if floor else "line"
    if not (kept := sufficient(all_series, method)):
        raise too_few_sizes(method)
    note_untestable(kept)
    losses = {str(series): series for series in kept if series.quantity.metric == "cross_entropy"}
    kept = [series for ladder in by_ladder(kept) for series in ladder]
    return Traced((_row(series, floor, losses.get(str(series))), series) for series in kept)


def _row(series: Series, floor: bool, cross_entropy: Series | None) -> Law:
    law = power_law(series, "floor" if floor else "line")
    return Law(
        **series.names,
        models=len(series.points),
        chance=series.chance if series.quantity.traits.has_chance else None,
        **bounded("alpha", *law.alpha_with_bounds()),
        **bounded("c", *law.c_with_bounds()),
        **bounded("floor", *law.floor_with_bounds()) if floor else bounded("floor"),
        r2=finite(law.r2),
        **bounded("gap") if floor else _gap(series, cross_entropy),
    )


def _gap(series: Series, other: Series | None) -> dict[str, Any]:
    """The exponent of the ratio of two losses. Errors that the two share cancel in it."""
    if other is None or other is series:
        return bounded("gap")
    if [point.model for point in series.points] != [point.model for point in other.points]:
        return bounded("gap")
    log_ratio, noise = series.log_loss - other.log_loss, series.noise - other.noise
    ratio = PowerLaw(FORMS["line"], series.log_size, log_ratio, noise)
    return bounded("gap", *ratio.alpha_with_bounds())


def _sentence(first: Law, rows: Rows) -> str:
    row = _most_specific(rows)
    subject = f"For {ladder_name(row)}, {loss_name(row)}"
    exponent = with_interval(row, "alpha", "{:.3f}".format)
    if row.alpha <= 0 or (row.r2 is not None and row.r2 < MIN_R2):
        return f"{subject} does not follow a falling power law well: α = {exponent}."
    part = "its part above the floor" if row.floor else "it"
    return (
        f"{subject} falls as a power of {axis_name(row)} with α = {exponent}, so ten times as much "
        f"cuts {part} by {1 - 10**-row.alpha:.0%}."
    )


def of_all_laws(subjects: Subjects) -> str:
    lead = _most_specific(next(iter(subjects.values())))
    alike = {"metric": lead.metric, "k": lead.k, "n": lead.n, "answer_length": lead.answer_length}
    laws = {name: own[0] for name, rows in subjects.items() if (own := rows.where(**alike))}
    alphas = spread({name: law.alpha for name, law in laws.items()}, "{:.3f}")
    poor = sum(law.alpha <= 0 or (law.r2 or 1) < MIN_R2 for law in laws.values())
    over = scope({name: subjects[name] for name in laws})
    rest = f" The law fits poorly on {poor}." if poor else ""
    law = f"{loss_name(lead)} falls as a power of {axis_name(lead)}"
    if not isinstance(lead, Law):
        law = f"by the joint law over size and training tokens, {law}"
    return f"Over {over}, {law}, with α {alphas}.{rest}"


def _most_specific(rows: Rows) -> Any:
    for metric in "streak", "answer", "rbp":
        if own := rows.where(metric=metric):
            return own[0]
    return rows[0]


def law_figures(laws: Sequence[tuple[Law, Series]]) -> Figures:
    """The paper's Figures 3 and 4, and the same for cross-entropy."""
    moderate = sorted({law.k for law, _ in laws if law.k and 1 < law.k <= LARGEST_K})[:3]
    yield from law_grid(laws, [1]).finish(
        "law_greedy", "Greedy decoding, k = 1 (the paper’s Figure 3)."
    )
    yield from law_grid(laws, [None]).finish("law_cross_entropy", "The law for the loss itself.")
    yield from law_grid(laws, moderate).finish(
        "law_moderate_k", "Moderate k (the paper’s Figure 4)."
    )


LAWS = Display(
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
    _sentence,
    of_all_laws,
    per=PER_LADDER,
)
