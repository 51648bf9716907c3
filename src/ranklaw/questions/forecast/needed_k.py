"""The k at which a run is forecast to reach an RBP."""

import math
from dataclasses import replace

import numpy as np

from ranklaw.analysis.laws.fits import while_law_holds
from ranklaw.analysis.laws.ladder_laws import LadderLaws, crossings
from ranklaw.analysis.laws.methods import Run, reach_of, verdict_on
from ranklaw.analysis.laws.sufficiency import Method
from ranklaw.analysis.series.points import Series
from ranklaw.analysis.stats.resampling import bounded
from ranklaw.errors import note
from ranklaw.questions.forecast.forecaster import Forecaster
from ranklaw.questions.forecast.row import Forecast


def k_needed(over_ks: list[Series], run: Run, target: float, method: Method) -> Forecast:
    first = over_ks[0]
    ladder = LadderLaws(while_law_holds(over_ks), method)
    run = Forecaster(first, ladder).completed(run.size, run.training_tokens)
    log_ks = np.log([quantity.k or 1 for quantity in ladder.series])
    losses = np.reshape([ladder.losses(one, *run.place) for one in ladder.series], (-1, 3)).T
    k, low, high = (
        None if crossing is None else math.ceil(crossing - 1e-9)
        for crossing in crossings(log_ks, losses, -math.log(target))
    )
    if k is None:
        note(
            f"{first}: no k at which the law holds here is forecast to reach an RBP of {target:g}.",
            about=first,
        )
        row = replace(
            Forecast(**first.names, verdict="unsupported", method=method), k=None, k_low=low
        )
    else:
        nearest = list(ladder.series.values())[np.abs(log_ks - math.log(k)).argmin()]
        rbp, *bounds = np.exp([-np.exp(np.interp(math.log(k), log_ks, np.log(c))) for c in losses])
        row = Forecaster(nearest, ladder).blank(verdict_on(first, run))
        row = replace(row, k=k, k_low=low, k_high=high, **bounded("rbp", rbp, *bounds[::-1]))
    return replace(
        row,
        target=target,
        params=run.size if first.axis == "params" else None,
        size=run.size,
        training_tokens=run.training_tokens,
        extrapolation=reach_of(first, run),
    )
