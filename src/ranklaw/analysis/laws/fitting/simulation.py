"""Both scaling laws, from lognormal rank distributions that a user gives."""

from dataclasses import dataclass

import numpy as np

from ranklaw.analysis.stats.density import implied_losses, log_probabilities, rank_features
from ranklaw.analysis.stats.regression import PowerLaw
from ranklaw.analysis.views.source import Source
from ranklaw.errors import RanklawError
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


def simulations(source: Source, vocab_size: int) -> Results[Simulation]:
    if vocab_size < 2:
        raise RanklawError(f"--vocab-size {vocab_size} is too small. Use 2 or more.")
    given = source.table(["mu", "sigma"])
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
        PowerLaw.fit(np.log(sizes), np.log(loss), np.zeros((1, len(sizes)))).alpha
        if len(set(sizes)) > 1 and loss.all()
        else None
        for loss in losses
    ]
    return Results(Simulation(*point, alphas[0], alphas[1]) for point in points)
