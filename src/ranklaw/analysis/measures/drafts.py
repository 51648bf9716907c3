"""Estimates which draft model, at which draft length, makes speculative decoding fastest."""

from dataclasses import dataclass

import numpy as np

from ranklaw.analysis.measures.divergence import views_with_base
from ranklaw.analysis.stats.resampling import Array, positive_ratio
from ranklaw.analysis.views.view import View
from ranklaw.errors import RanklawError
from ranklaw.results import Results
from ranklaw.store import ModelInfo
from ranklaw.store.listing import Store

LONGEST_DRAFT = 16
_ENOUGH_TOKENS = 1_000_000  # The walk is slow, and documents come in random order.


@dataclass(frozen=True, kw_only=True)
class Draft:
    """An estimate on this text, at temperature 1. Nothing was timed."""

    base: str
    model: str
    corpus: str
    cost: float  # Of one step of the model, as a share of one step of the base.
    length: int  # The best number of tokens to draft.
    tokens_per_step: float  # How many each pass of the base then yields.
    speedup: float
    speedup_low: float | None
    speedup_high: float | None
    quantization: str | None


def drafts(store: Store, *, cost: float | None = None) -> Results[Draft]:
    """Each model that was set against a base, as its draft, the fastest first.

    By default a step costs as much as the weights that it reads. A `cost` that you timed is better.
    """
    if cost is not None and not 0 <= cost < np.inf:
        raise RanklawError(f"--cost {cost:g} is no share of the base's time. Give one such as 0.1.")
    rows = (draft_row(view, cost) for view in views_with_base(store))
    return Results(sorted(rows, key=lambda row: (row.corpus, row.base, -row.speedup)))


def draft_row(view: View, cost: float | None = None) -> Draft:
    manifest = view.manifest
    assert manifest.base
    if cost is None:
        cost = _bytes_per_step(manifest.model) / _bytes_per_step(manifest.base)
    tokens, steps = _steps(view)
    lengths = np.arange(1, LONGEST_DRAFT + 1)
    times = 1 + cost * lengths
    best = int(np.argmin(steps.sum(axis=1) * times))
    speedup = positive_ratio(tokens, steps[best] * times[best])
    return Draft(
        base=manifest.base.name,
        model=manifest.model.name,
        corpus=manifest.corpus.name,
        cost=cost,
        quantization=manifest.model.quantization,
        length=int(lengths[best]),
        tokens_per_step=float(speedup.value * times[best]),
        **speedup.keyed("speedup"),
    )


def _bytes_per_step(model: ModelInfo) -> float:
    """Unquantised weights count as 16 bits, which is how they are served."""
    weights = model.params + (model.head_params or 0)
    is_small = model.quantization and model.file_bytes
    return weights * min(2, (model.file_bytes or 0) / model.total_params if is_small else 2)


def _steps(view: View) -> tuple[Array, Array]:
    """Per unit: the tokens, and for each draft length the base's passes that they would take.

    Rejections come in clusters, so the text is walked in order and not averaged first.
    """
    tokens, steps = np.zeros(view.units), np.zeros((LONGEST_DRAFT, view.units))
    # [length, j]: the chance that the next token is the (j + 1)th of its step.
    state = np.zeros((LONGEST_DRAFT, LONGEST_DRAFT + 1))
    state[:, 0] = 1
    is_drafted = np.tri(LONGEST_DRAFT, LONGEST_DRAFT)
    for chunk in view.read("acceptance"):
        for unit, acceptance in zip(
            chunk["unit"].tolist(), chunk["acceptance"].tolist(), strict=True
        ):
            steps[:, unit] += state[:, 0]
            state[:, 1:] = state[:, :-1] * is_drafted * acceptance
            state[:, 0] = 1 - state[:, 1:].sum(axis=1)
        tokens += view.total(chunk["unit"])
        if tokens.sum() > _ENOUGH_TOKENS:
            break
    return tokens, steps
