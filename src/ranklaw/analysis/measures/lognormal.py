"""The paper's conjecture that ranks are lognormal, fitted exactly on the ranks 1 to V.

With log P(r) = −a log r − b log² r − log Z, the likelihood is concave. The lognormal has
b = 1 / 2σ² and a = 1 − 2bμ, and b = 0 is a pure power law, which it only approaches.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import logsumexp

from ranklaw.analysis.results import Results, finite
from ranklaw.analysis.stats.regression import PowerLaw
from ranklaw.analysis.stats.resampling import Array, Estimate, bounded, ratio
from ranklaw.analysis.views.view import Store, View, open_views
from ranklaw.errors import RanklawError
from ranklaw.files.tables import Table, TableSource
from ranklaw.options import PYTHIA_VOCABULARY

# b must clear zero by this many standard errors. Closer to it, μ is huge and means nothing.
_STANDARD_ERRORS = 3
_HISTOGRAM_BINS = 40


@dataclass(frozen=True, kw_only=True)
class RankFit:
    """One model's rank distribution. `_predicted` is what the fitted distribution implies."""

    model: str
    corpus: str
    family: str
    params: int
    verdict: Literal["lognormal", "power-law limit", "cannot be fitted"]
    mu: float | None = None
    mu_low: float | None = None
    mu_high: float | None = None
    sigma: float | None = None
    sigma_low: float | None = None
    sigma_high: float | None = None
    power_law_exponent: float | None = None
    gain: float | None = None  # Log-likelihood per token over the power law.
    neg_log_rbp: float | None  # At k = 1.
    neg_log_rbp_predicted: float | None = None
    neg_log_rbp_error: float | None = None  # predicted / measured − 1
    cross_entropy: float
    cross_entropy_predicted: float | None = None  # The distribution's entropy.
    cross_entropy_error: float | None = None


@dataclass(frozen=True)
class Histogram:
    """Frequency per rank in bins of growing width, as measured and as fitted."""

    ranks: Array
    measured: Array
    fitted: Array | None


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


def lognormal(store: Store) -> Results[RankFit]:
    """Fit each measurement's ranks by maximum likelihood, beside a pure power law."""
    return Results(fit_ranks(view)[0] for view in open_views(store))


def simulate(table: TableSource, *, vocab_size: int = PYTHIA_VOCABULARY) -> Results[Simulation]:
    """Both laws from the columns `params`, `mu` and `sigma`, by exact sums over the vocabulary."""
    if vocab_size < 2:
        raise RanklawError(f"--vocab-size {vocab_size} is too small. Use 2 or more.")
    given = Table.read(table, ["mu", "sigma"])
    given.require("mu")
    points = []
    columns = given.sizes("params"), given.numbers("mu"), given.numbers("sigma")
    for record, size, mu, sigma in zip(given.records, *columns, strict=True):
        if mu is None or sigma is None or sigma <= 0:
            raise RanklawError(f"{record.place} needs a mu and a positive sigma. Correct that row.")
        if not (1e-3 <= sigma <= 1e3 and abs(mu) <= 1e6):
            raise RanklawError(
                f"{record.place}: no model has such ranks. Give a sigma from 0.001 to 1,000, "
                "and a mu within a million of 0."
            )
        shape = np.array([1 - mu / sigma**2, 1 / (2 * sigma**2)])
        points.append((size, mu, sigma, *_implied_losses(_log_pmf(shape, _features(vocab_size)))))
    sizes, _, _, *losses = np.array(points).T
    alphas = [
        PowerLaw.fit(np.log(sizes), np.log(loss), np.zeros((1, len(sizes)))).alpha
        if len(set(sizes)) > 1 and loss.all()
        else None
        for loss in losses
    ]
    return Results(Simulation(*point, alphas[0], alphas[1]) for point in points)


def fit_ranks(view: View) -> tuple[RankFit, Histogram]:
    vocabulary = view.measurement.manifest.model.vocab_size
    features = _features(vocabulary)
    counts, sums = np.zeros(vocabulary), np.zeros((4, view.units))
    for chunk in view.read("rank", "logprob"):
        index = chunk["rank"] - 1
        counts += np.bincount(index, minlength=vocabulary)
        values = None, -chunk["logprob"], *features[:, index]
        sums += [view.total(chunk["unit"], value) for value in values]
    tokens, nats, *statistics = sums
    frequencies = counts / counts.sum()
    top_loss = -np.log(frequencies[0]) + 0.0 if counts[0] else np.nan
    cross_entropy = nats.sum() / tokens.sum()
    measured: dict[str, Any] = {
        "neg_log_rbp": finite(top_loss),
        "cross_entropy": float(cross_entropy),
    }
    if np.count_nonzero(counts) < 3:
        return RankFit(**view.names, **measured, verdict="cannot be fitted"), _bin(
            frequencies, None
        )

    means = [ratio(statistic, tokens) for statistic in statistics]
    observed = np.array([mean.value for mean in means])
    power = _maximise(features[:1], observed[:1], start=np.ones(1))
    shape = _maximise(features, observed, start=np.append(power, 0))
    inverse = np.linalg.pinv(np.cov(features, aweights=np.exp(_log_pmf(shape, features)), ddof=0))
    on_a, on_b = -inverse @ np.array([mean.influence for mean in means])
    b_error = max(np.linalg.norm(on_b), np.sqrt(inverse[1, 1] / tokens.sum()))
    power_pmf = log_pmf = _log_pmf(power, features[:1])
    fitted: dict[str, Any] = {}
    if shape[1] > _STANDARD_ERRORS * b_error:
        log_pmf, (a, b), documents = _log_pmf(shape, features), shape, means[0].documents
        mu, sigma = (1 - a) / (2 * b), (2 * b) ** -0.5
        on_mu, on_sigma = -on_a / (2 * b) - on_b * mu / b, -on_b * sigma / (2 * b)
        fitted = bounded("mu", mu, Estimate(mu, on_mu, documents).interval())
        fitted |= bounded("sigma", sigma, Estimate(sigma, on_sigma, documents).positive_interval())
    top_predicted, entropy = _implied_losses(log_pmf)
    row = RankFit(
        **view.names,
        **measured,
        **fitted,
        verdict="lognormal" if fitted else "power-law limit",
        power_law_exponent=float(power[0]),
        gain=float(frequencies @ (log_pmf - power_pmf)),
        neg_log_rbp_predicted=top_predicted,
        neg_log_rbp_error=finite(top_predicted / top_loss - 1),
        cross_entropy_predicted=entropy,
        cross_entropy_error=finite(entropy / cross_entropy - 1),
    )
    return row, _bin(frequencies, np.exp(log_pmf))


def _features(vocabulary: int) -> Array:
    log_rank = np.log(np.arange(1, vocabulary + 1))
    return np.stack([log_rank, log_rank**2])


def _log_pmf(shape: Array, features: Array) -> Array:
    scores = -shape @ features
    log_pmf: Array = scores - logsumexp(scores)
    return log_pmf


def _implied_losses(log_pmf: Array) -> tuple[float, float]:
    return float(-log_pmf[0]), float(-np.exp(log_pmf) @ log_pmf)


def _maximise(features: Array, observed: Array, start: Array) -> Array:
    """The shape under which the features have their observed means."""
    from scipy.optimize import minimize  # Slow to import.

    def cost_and_gradient(shape: Array) -> tuple[float, Array]:
        log_pmf = _log_pmf(shape, features)  # At rank 1, it is −log Z.
        return shape @ observed - log_pmf[0], observed - features @ np.exp(log_pmf)

    def hessian(shape: Array) -> Array:
        return np.atleast_2d(np.cov(features, aweights=np.exp(_log_pmf(shape, features)), ddof=0))

    best = minimize(
        cost_and_gradient, start, jac=True, hess=hessian, method="trust-exact", tol=1e-9
    )
    return np.asarray(best.x)


def _bin(measured: Array, fitted: Array | None) -> Histogram:
    edges = np.unique(np.geomspace(1, len(measured) + 1, _HISTOGRAM_BINS).round().astype(int))

    def average(frequencies: Array) -> Array:
        averages: Array = np.add.reduceat(frequencies, edges[:-1] - 1) / np.diff(edges)
        return averages

    ranks = np.sqrt(edges[:-1] * (edges[1:] - 1))
    return Histogram(ranks, average(measured), None if fitted is None else average(fitted))
