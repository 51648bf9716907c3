"""The law over size and training tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranklaw.analysis.laws.fits import joint_law
from ranklaw.analysis.laws.sufficiency import sufficient
from ranklaw.analysis.series.points import OfASeries, Series
from ranklaw.analysis.stats.joint import PARAMETERS, JointCalibration
from ranklaw.analysis.stats.resampling import Array, bounded
from ranklaw.drawing.grid import Figures, Grid
from ranklaw.drawing.laws import loss_label
from ranklaw.drawing.marks import arrays, ramp, thinned
from ranklaw.errors import NotApplicableError, collected_notes, note
from ranklaw.grouping import grouped_by
from ranklaw.quantities import format_size
from ranklaw.questions.common.columns import AXIS, LADDER, PART, QUANTITY, R2, Column, detail, label
from ranklaw.questions.common.phrases import ladder_name, loss_name
from ranklaw.questions.common.question import PER_LADDER, Display, Rows
from ranklaw.questions.fit.over_size import of_all_laws
from ranklaw.results import Traced, finite


@dataclass(frozen=True, kw_only=True)
class JointLaw(OfASeries):
    """loss = floor + a / size^alpha + b / training_tokens^beta"""

    models: int
    floor: float
    floor_low: float | None
    floor_high: float | None
    a: float | None
    a_low: float | None
    a_high: float | None
    alpha: float
    alpha_low: float | None
    alpha_high: float | None
    b: float | None
    b_low: float | None
    b_high: float | None
    beta: float
    beta_low: float | None
    beta_high: float | None
    size_exponent: float  # The best size grows as this power of compute.
    size_exponent_low: float | None
    size_exponent_high: float | None
    r2: float | None
    chance: float | None  # Of an accuracy, whose loss is −log((accuracy − chance) / (1 − chance)).

    def loss_at(self, size: float, training_tokens: Array) -> Array:
        a, b = np.array([self.a, self.b], float)
        return self.floor + a / size**self.alpha + b / training_tokens**self.beta


def fit_joint(all_series: list[Series]) -> Traced[JointLaw, Series]:
    with collected_notes() as reasons:
        kept = sufficient(all_series, "line")
    if not kept:
        raise NotApplicableError(" ".join(reasons[:3]) or "No run has a result. Add some.")
    for reason in reasons:
        note(reason)
    return Traced((_row(series), series) for series in kept)


def _row(series: Series) -> JointLaw:
    law = joint_law(series, JointCalibration())
    (values, margins), ((exponent,), (margin,)) = law.coefficients(), law.size_exponent()
    keys = bounded(
        "size_exponent", exponent, *np.clip([exponent - margin, exponent + margin], 0, 1)
    )
    for name, value, margin in zip(
        ["floor", "a", "alpha", "b", "beta"], values, margins, strict=True
    ):
        bounds = np.array([value, value - margin, value + margin])
        with np.errstate(over="ignore"):
            bounds = np.exp(bounds) if name in ("a", "b") else bounds.clip(0)
        keys |= bounded(name, *bounds)
    spread = len(series.points) * series.log_loss.var()
    is_testable = len(series.points) > PARAMETERS and spread > 0
    if not is_testable:
        note(
            f"{series}: the joint law fits these runs whatever the truth, so it has no interval.",
            about=series,
        )
    return JointLaw(
        **series.names,
        models=len(series.points),
        chance=series.chance if series.quantity.traits.has_chance else None,
        **keys,
        r2=finite(1 - law.residuals @ law.residuals / spread) if is_testable else None,
    )


def _sentence(first: JointLaw, rows: Rows) -> str:
    return (
        f"For {ladder_name(first)}, {loss_name(first)} falls towards {round(first.floor, 3):.3g} "
        f"with α = {first.alpha:.2f} in size and β = {first.beta:.2f} in tokens."
    )


def joint_figures(laws: Sequence[tuple[JointLaw, Series]], k: int) -> Figures:
    grid = Grid()
    for law, series in laws:
        if law.k in (None, k) and law.a and law.b:
            _draw_runs(grid, law, series)
    yield from grid.finish("joint_law", "Runs, and the law through them. N is the size.")


def _draw_runs(grid: Grid, law: Any, series: Any) -> None:
    formula = f"{law.floor:.3f} + {law.a:.3g} / N^{law.alpha:.2f} + {law.b:.3g} / D^{law.beta:.2f}"
    if panel := grid.panel(str(series), formula, "training tokens D", loss_label(series)):
        by_size = grouped_by(series.points, "size")
        named = thinned(list(by_size), 9)
        for size, colour in ramp(by_size).items():
            tokens, loss = arrays(by_size[size], "training_tokens", "loss")
            name = f"N = {format_size(size)}" if size in named else None
            panel.plot(tokens, loss, "o", ms=3, color=colour, label=name)
            along = np.geomspace(tokens.min() / 1.5, tokens.max() * 1.5, 20)
            panel.plot(along, law.loss_at(size, along), color=colour, lw=0.9)


JOINT_LAWS = Display(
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
    _sentence,
    of_all_laws,
    per=PER_LADDER,
)
