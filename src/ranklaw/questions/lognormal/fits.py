"""The distribution of one model's ranks, as the paper's lognormal or as the shifted one."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from ranklaw.analysis.measures.totals import Totals, totals
from ranklaw.analysis.stats import shifted
from ranklaw.analysis.stats.density import (
    implied_losses,
    log_probabilities,
    maximise,
    rank_features,
)
from ranklaw.analysis.stats.resampling import Array, Estimate, bounded, ratio
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import Names, OfAModel, View
from ranklaw.options.defaults import SWEEP_KS, Form
from ranklaw.results import Traced, finite

# b must clear zero by this many standard errors. Closer to it, μ is huge and means nothing.
_STANDARD_ERRORS = 3
_HISTOGRAM_BINS = 40

_Fitted = tuple[dict[str, Any], Array]  # A row's parameters, and the log-probability of each rank.


@dataclass(frozen=True, kw_only=True)
class RankFit(OfAModel):
    """One model's rank distribution. `_predicted` is what the fitted distribution implies."""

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
    form: Form = "paper"
    shift: float | None = None
    shift_low: float | None = None
    shift_high: float | None = None
    error_up_to_10: float | None = None  # The largest of −log RBP_k, at any k up to 10.
    error_at_100: float | None = None


@dataclass(frozen=True)
class Histogram:
    """Frequency per rank in bins of growing width, as measured and as fitted."""

    ranks: Array
    measured: Array
    fitted: Array | None


def rank_fits(store: Source, form: Form) -> Traced[RankFit, Histogram]:
    counted = (view.cache.get("ranks", partial(count_ranks, view)) for view in store.views())
    return Traced(fit_ranks(ranks, form) for ranks in counted)


@dataclass(frozen=True)
class RankCounts:
    names: Names
    counts: Array  # [vocabulary]
    log_moments: list[Estimate]  # The means of log(rank) and of its square.
    totals: Totals  # At SWEEP_KS.


def count_ranks(view: View) -> RankCounts:
    features = rank_features(view.manifest.model.vocab_size)
    counts, sums = np.zeros(features.shape[1]), np.zeros((2, view.units))
    for chunk in view.read("rank"):
        counts += np.bincount(chunk["rank"] - 1, minlength=len(counts))
        sums += [view.total(chunk["unit"], values[chunk["rank"] - 1]) for values in features]
    hits = totals(view, SWEEP_KS)
    return RankCounts(view.names, counts, [ratio(part, hits.tokens) for part in sums], hits)


def fit_ranks(ranks: RankCounts, form: Form) -> tuple[RankFit, Histogram]:
    frequencies = ranks.counts / ranks.counts.sum()
    measured, cross_entropy = _losses(frequencies), ranks.totals.cross_entropy().value
    row = RankFit(
        **ranks.names,
        form=form,
        verdict="cannot be fitted",
        neg_log_rbp=finite(measured[0]),
        cross_entropy=cross_entropy,
    )
    if np.count_nonzero(frequencies) < 3:
        return row, _bin(frequencies, None)
    features = rank_features(len(frequencies))
    power = maximise(features[:1], np.array([ranks.log_moments[0].value]), start=np.ones(1))
    power_law = log_probabilities(power, features[:1])
    found = _paper_form(ranks, power) if form == "paper" else _shifted_form(ranks)
    if found is None and form == "shifted":
        return row, _bin(frequencies, None)
    keys, fitted = found or ({}, power_law)
    top_loss, entropy = implied_losses(fitted)
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = _losses(np.exp(fitted)) / measured - 1
    row = replace(
        row,
        **keys,
        verdict="lognormal" if found else "power-law limit",
        power_law_exponent=float(power[0]),
        gain=float(frequencies @ (fitted - power_law)),
        neg_log_rbp_predicted=top_loss,
        neg_log_rbp_error=finite(errors[0]),
        error_up_to_10=finite(max(errors[:10], key=abs)),
        error_at_100=finite(errors[99]) if len(errors) > 100 else None,
        cross_entropy_predicted=entropy,
        cross_entropy_error=finite(entropy / cross_entropy - 1),
    )
    return row, _bin(frequencies, np.exp(fitted))


def _paper_form(ranks: RankCounts, power: Array) -> _Fitted | None:
    """By maximum likelihood. None where it is no better than a power law."""
    features, moments = rank_features(len(ranks.counts)), ranks.log_moments
    shape = maximise(features, np.array([m.value for m in moments]), start=np.append(power, 0))
    (a, b), fitted = shape, log_probabilities(shape, features)
    inverse = np.linalg.pinv(np.cov(features, aweights=np.exp(fitted), ddof=0))
    on_a, on_b = -inverse @ np.array([moment.influence for moment in moments])
    b_error = max(np.linalg.norm(on_b), np.sqrt(inverse[1, 1] / ranks.counts.sum()))
    if not b > _STANDARD_ERRORS * b_error:
        return None
    mu, sigma, documents = (1 - a) / (2 * b), (2 * b) ** -0.5, moments[0].documents
    on_mu, on_sigma = -on_a / (2 * b) - on_b * mu / b, -on_b * sigma / (2 * b)
    keys = Estimate(mu, on_mu, documents).keyed("mu")
    keys |= Estimate(sigma, on_sigma, documents, "log").keyed("sigma")
    return keys, fitted


def _shifted_form(ranks: RankCounts) -> _Fitted | None:
    rates = {k: ranks.totals.rbp(index) for index, k in enumerate(SWEEP_KS)}
    rates = {k: rate for k, rate in rates.items() if 0 < rate.value < 1}
    if len({rate.value for rate in rates.values()}) < 3:
        return None
    rbp, vocabulary = np.array([rate.value for rate in rates.values()]), len(ranks.counts)
    shape, response = shifted.fit_shape(np.array(list(rates)), -np.log(rbp), vocabulary)
    influences = response / (rbp * np.log(rbp)) @ [rate.influence for rate in rates.values()]
    keys, documents = dict[str, Any](), ranks.log_moments[0].documents
    for name, value, influence in zip(["mu", "sigma", "shift"], shape, influences, strict=True):
        bounds = value + Estimate(value, influence, documents).margin * np.array([0, -1, 1])
        with np.errstate(over="ignore"):
            bounds = bounds if name == "mu" else np.exp(bounds)
        keys |= bounded(name, *bounds)
    return keys, np.log(shifted.probabilities(shape, vocabulary).clip(1e-300))


def _losses(frequencies: Array) -> Array:
    """−log RBP at every k."""
    with np.errstate(divide="ignore"):
        return -np.log(frequencies.cumsum().clip(max=1).round(14)) + 0.0


def _bin(measured: Array, fitted: Array | None) -> Histogram:
    edges = np.unique(np.geomspace(1, len(measured) + 1, _HISTOGRAM_BINS).round().astype(int))

    def average(frequencies: Array) -> Array:
        return np.add.reduceat(frequencies, edges[:-1] - 1) / np.diff(edges)

    ranks = np.sqrt(edges[:-1] * (edges[1:] - 1))
    return Histogram(ranks, average(measured), None if fitted is None else average(fitted))
