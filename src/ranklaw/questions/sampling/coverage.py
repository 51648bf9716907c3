"""Counts the true tokens that each setting keeps, and finds the tightest that keeps enough."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ranklaw.analysis.stats.resampling import Array, bounded, share
from ranklaw.analysis.views.quantiles import quantiles
from ranklaw.analysis.views.view import OfAModel, View
from ranklaw.breakdowns import OfAPart
from ranklaw.errors import NotApplicableError, RanklawError, listing, note
from ranklaw.options.defaults import DEFAULT_ENGINE
from ranklaw.options.scoring import MOST_KEPT
from ranklaw.questions.sampling.chains import OFF, Chain, gap_to_first
from ranklaw.results import Results, check_rate, whole_numbers
from ranklaw.scoring.engines import ENGINES, engines_with
from ranklaw.scoring.run.engine import Engine

Shares = float | Iterable[float] | None

USUAL: Mapping[str, list[float]] = {"top_k": [40], "top_p": [0.9, 0.95], "min_p": [0.05, 0.1]}
_DIGITS = 6
_MOST_UNDECIDED = 0.001  # Of the tokens. Beyond that, a coverage has only its bounds.
_NEUTRAL = {"repetition_penalty": 1, "typical_p": 1}  # Other settings are off at 0.


@dataclass(frozen=True, kw_only=True)
class Coverage(OfAPart, OfAModel):
    """The share of true tokens that one sampler on its own, or a chain of them, leaves in play."""

    sampler: Literal["top_k", "top_p", "min_p", "chain"]
    value: float | None
    temperature: float
    target: float | None
    coverage: float | None
    coverage_low: float | None
    coverage_high: float | None
    rule: str | None  # For a chain: whose order it has, and its samplers' values.
    top_k: int | None
    top_p: float | None
    min_p: float | None
    undecided: float  # The share of tokens for which the store holds too little to tell.
    tokens: int


def coverages(
    views: list[View],
    top_k: int | Iterable[int] | None,
    top_p: Shares,
    min_p: Shares,
    target: float | None,
    temperature: float | None,
    engine: str | None,
) -> Results[Coverage]:
    asked: dict[str, list[float]] = {
        "top_k": _ks(top_k, may_be_off=engine is not None),
        "top_p": _shares(top_p, "--top-p"),
        "min_p": _shares(min_p, "--min-p"),
    }
    asked = {sampler: values for sampler, values in asked.items() if values}
    if target is not None:
        check_rate(target)
        if asked:
            raise RanklawError("--target finds the settings. Drop --top-k, --top-p and --min-p.")
    if temperature is not None and not 0 < temperature < math.inf:
        raise RanklawError(f"--temperature {temperature:g} samples nothing. Give one above 0.")
    if engine:
        if target is not None or any(len(values) > 1 for values in asked.values()):
            raise RanklawError("--engine takes one value of each sampler, and no --target.")
        given = {sampler: values[0] for sampler, values in asked.items()}
        given |= {"temperature": temperature} if temperature else {}
        return Results(_together(view, ENGINES[engine], given) for view in views)
    rows = Results(
        row
        for view in views
        for sampler, values in (asked or USUAL).items()
        for row in _alone(view, sampler, values, target, temperature or 1.0)
    )
    if not rows or not asked.keys() <= {row.sampler for row in rows}:
        raise NotApplicableError(f"What is stored cannot answer that. {_HOW_TO_GET_MORE}")
    return rows


_HOW_TO_GET_MORE = (
    f"For top-p and min-p, score with the engine {engines_with('mass_above')}, and with --refresh "
    "if an earlier release measured."
)


def _together(view: View, engine: Engine, given: Mapping[str, float]) -> Coverage:
    name, own = view.names["model"], view.manifest.model.sampler
    if own is None and given.keys() < OFF.keys():
        note(
            f"{name} was stored without its own settings, so {engine.title}'s defaults are used.",
            about=name,
        )
    others = [
        key
        for key, value in (own or {}).items()
        if key not in OFF and value != _NEUTRAL.get(key, 0)
    ]
    if others:
        note(f"{name} also sets {listing(others)}, which the coverage leaves out.", about=name)
    values = {**engine.sampler_defaults, **(own or {}), **given}
    order = view.manifest.model.sampler_order
    if order is not None and view.names["engine"] == engine.name:
        if absent := sorted(given.keys() - set(order)):
            raise NotApplicableError(f"{name}'s own samplers leave out {absent[0]}. Drop it.")
        values = {sampler: values[sampler] for sampler in order if sampler in values}
        engine = replace(engine, sampler_order=(*order, *engine.sampler_order))
    chain = Chain.of(engine, values)
    (row,) = _rows(view, [chain], sampler="chain", target=None, rule=engine.name)
    if row.coverage is None and 0 < chain.top_k <= MOST_KEPT:
        raise NotApplicableError(
            f"Top-p after top-k needs each position's {chain.top_k} largest log-probabilities, and "
            f"{view.measurement} lacks them. Score again with --keep-top {chain.top_k}."
        )
    return row


def _alone(
    view: View, sampler: str, values: list[float], target: float | None, temperature: float
) -> list[Coverage]:
    if sampler != "top_k" and not view.has("top_logprob"):
        note(f"Only top-k can be answered from what is stored. {_HOW_TO_GET_MORE}")
        return []
    if target is not None:
        if sampler == "top_p" and not (temperature == 1 and view.has("mass_above")):
            note("Top-p is left out: what is stored only bounds it, so no setting is the tightest.")
            return []
        values = [_tightest(view, sampler, target, temperature)]
    chains = [
        Chain.of(ENGINES[DEFAULT_ENGINE], {sampler: v, "temperature": temperature}) for v in values
    ]
    return list(_rows(view, chains, sampler=sampler, target=target, rule=None))


def _rows(view: View, chains: list[Chain], sampler: str, **keys: Any) -> Iterator[Coverage]:
    tokens, kept = np.zeros(view.units), np.zeros((len(chains), 2, view.units))
    for chunk in view.read(*{name for chain in chains for name in chain.columns(view)}):
        tokens += view.total(chunk["unit"])
        for sums, chain in zip(kept, chains, strict=True):
            surely, perhaps = chain.survives(chunk, view.manifest.model.vocab_size)
            sums += view.total(chunk["unit"], surely)
            sums[1] += view.total(chunk["unit"][perhaps & ~surely])
    for sums, chain in zip(kept, chains, strict=True):
        least, most = (share(survivors, tokens) for survivors in sums)
        undecided = most.value - least.value
        value = least.value + undecided / 2 if undecided <= _MOST_UNDECIDED else None
        low, high = least.interval()[0], most.interval()[1]
        if value is None and low is None:
            # Too few documents for an interval, so the bounds are those of this text.
            low, high = least.value, most.value
        settings: dict[str, Any] = {name: getattr(chain, name) for name in OFF}
        settings |= {"sampler": sampler, "value": None}
        if sampler != "chain":
            settings |= dict.fromkeys(USUAL) | {"value": settings[sampler]}
        yield Coverage(
            **view.names,
            **view.part,
            **keys | settings,
            tokens=int(tokens.sum()),
            **bounded("coverage", value, low, high),
            undecided=undecided,
        )


def _tightest(view: View, sampler: str, target: float, temperature: float) -> float:
    """Rounded to the safe side."""

    def needs() -> Iterator[Array]:
        """How loose the sampler must be for each token."""
        if sampler == "min_p":
            return map(gap_to_first, view.read("rank", "logprob", "top_logprob"))
        column = "rank" if sampler == "top_k" else "mass_above"
        return (chunk[column] for chunk in view.read(column))

    (need,) = quantiles(needs, [target])
    if sampler == "top_k":
        return int(need)
    if sampler == "top_p":
        return min(1.0, round((math.floor(need * 10**_DIGITS) + 1) / 10**_DIGITS, _DIGITS))
    loosened = math.exp(-need / temperature) * (1 - 10 ** (1 - _DIGITS))
    return float(f"{loosened:.{_DIGITS}g}") if need else 1.0


def _ks(values: int | Iterable[int] | None, may_be_off: bool) -> list[float]:
    if values is None:
        return []
    return [0] if may_be_off and values in (0, [0]) else list(whole_numbers(values, "top_k"))


def _shares(values: Shares, option: str) -> list[float]:
    if values is None:
        return []
    listed = list(values) if isinstance(values, Iterable) else [values]
    if any(isinstance(value, str) or not 0 <= value <= 1 for value in listed):
        raise RanklawError(f"{option} cannot be {values!r}. Give shares from 0 to 1.")
    return sorted(set(map(float, listed)))
