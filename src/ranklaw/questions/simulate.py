"""Both scaling laws, from lognormal rank distributions that a user gives."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ranklaw.analysis.stats.curves import PowerLaw
from ranklaw.analysis.stats.density import implied_losses, log_probabilities, rank_features
from ranklaw.analysis.stats.forms import FORMS
from ranklaw.analysis.views.source import Source
from ranklaw.conditions import Where
from ranklaw.errors import RanklawError
from ranklaw.options.defaults import PYTHIA_VOCABULARY
from ranklaw.options.flags import Flag
from ranklaw.options.reading import Columns, StoreOrTable
from ranklaw.quantities import format_rate
from ranklaw.questions.common.columns import CROSS_ENTROPY, SIZE, Column
from ranklaw.questions.common.question import Display, Question, Rows
from ranklaw.results import Results
from ranklaw.tables.roles import PLACE


@dataclass(frozen=True)
class Simulation:
    """What a lognormal implies at one size. The exponents are fitted over all the sizes given."""

    params: float
    mu: float
    sigma: float
    neg_log_rbp: float
    cross_entropy: float
    alpha_rbp: float | None
    alpha_cross_entropy: float | None


def simulate(
    table: StoreOrTable,
    *,
    vocab_size: int = PYTHIA_VOCABULARY,
    where: Where = (),
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Results[Simulation]:
    """Both laws from the columns `params`, `mu` and `sigma`, by exact sums over the vocabulary."""
    if vocab_size < 2:
        raise RanklawError(f"--vocab-size {vocab_size} is too small. Use 2 or more.")
    given = Source.open(table, where, columns, encoding).table(["mu", "sigma"])
    given.require("mu")
    points = []
    values = given.sizes("params"), given.numbers("mu"), given.numbers("sigma")
    for place, (size, mu, sigma) in zip(
        given.texts(PLACE), np.transpose(values).tolist(), strict=True
    ):
        if np.isnan(mu) or not sigma > 0:
            raise RanklawError(f"{place} needs a mu and a positive sigma. Correct that row.")
        if not (1e-3 <= sigma <= 1e3 and abs(mu) <= 1e6):
            raise RanklawError(
                f"{place}: no model has such ranks. Give a sigma from 0.001 to 1,000, "
                "and a mu within a million of 0."
            )
        shape = np.array([1 - mu / sigma**2, 1 / (2 * sigma**2)])
        points.append(
            (size, mu, sigma, *implied_losses(log_probabilities(shape, rank_features(vocab_size))))
        )
    sizes, _, _, *losses = np.array(points).T
    alphas = [
        PowerLaw(FORMS["line"], np.log(sizes), np.log(loss), np.zeros((1, len(sizes)))).alpha
        if len(set(sizes)) > 1 and loss.all()
        else None
        for loss in losses
    ]
    return Results(Simulation(*point, alphas[0], alphas[1]) for point in points)


def _simulation(first: Simulation, rows: Rows) -> str:
    if first.alpha_rbp is None or first.alpha_cross_entropy is None:
        return (
            f"The first distribution gives an RBP of {format_rate(math.exp(-first.neg_log_rbp))} "
            "at k = 1."
        )
    return (
        f"These distributions give α = {first.alpha_rbp:.3f} for RBP at k = 1, and "
        f"{first.alpha_cross_entropy:.3f} for cross-entropy."
    )


SIMULATE = Question(
    simulate,
    "shapes.csv",
    [Flag("table", Path, "With the columns params, mu and sigma.", is_argument=True)],
    [
        Display(
            Simulation,
            "Simulated losses",
            [
                SIZE,
                Column("mu", "μ", "{:.2f}"),
                Column("sigma", "σ", "{:.2f}"),
                Column("neg_log_rbp", "−log RBP", "{:.3f}"),
                CROSS_ENTROPY,
            ],
            _simulation,
        )
    ],
)
