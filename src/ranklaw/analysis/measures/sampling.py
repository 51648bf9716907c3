"""How often the true token survives top-k, top-p and min-p."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ranklaw.analysis.measures.chains import Chain
from ranklaw.analysis.stats.resampling import Array, share
from ranklaw.analysis.views.quantiles import quantiles
from ranklaw.analysis.views.view import Chunk, View, open_views
from ranklaw.errors import NotApplicableError, RanklawError, note
from ranklaw.options.defaults import EngineName
from ranklaw.options.flags import check_choice
from ranklaw.results import Results, check_rate, whole_numbers
from ranklaw.store.listing import Store

Sampler = Literal["top_k", "top_p", "min_p"]
Shares = float | Iterable[float] | None

USUAL: dict[Sampler, list[float]] = {"top_k": [40], "top_p": [0.9, 0.95], "min_p": [0.05, 0.1]}
_COLUMNS = {"top_k": ["rank"], "top_p": ["mass_above"], "min_p": ["rank", "logprob", "top_logprob"]}
_DIGITS = 6


@dataclass(frozen=True)
class Coverage:
    """The share of true tokens that one sampler on its own, or a chain of them, leaves in play."""

    model: str
    corpus: str
    family: str
    params: int
    sampler: Sampler | Literal["chain"]
    value: float | None
    temperature: float
    target: float | None
    coverage: float
    coverage_low: float | None
    coverage_high: float | None
    quantization: str | None = None
    engine: str = "transformers"  # What ran the model.
    rule: EngineName | None = None  # For a chain: whose order it has, and its samplers' values.
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    context: int | None = None  # None where every example was read whole.


def sampling(
    store: Store,
    *,
    top_k: int | Iterable[int] | None = None,
    top_p: Shares = None,
    min_p: Shares = None,
    target: float | None = None,
    temperature: float = 1.0,
    engine: EngineName | None = None,
) -> Results[Coverage]:
    """The coverage of each setting, or with `target` the tightest of each sampler that has it.

    The temperature applies first, as in transformers. Top-p is known only at 1. With `engine`, one
    value of each sampler applies together, and those not given have that engine's defaults.
    """
    check_choice("--engine", engine, EngineName)
    is_off = engine is not None and top_k in (0, [0])
    asked: dict[Sampler, list[float]] = {
        "top_k": [] if top_k is None else [0] if is_off else list(whole_numbers(top_k, "top_k")),
        "top_p": _shares(top_p, "--top-p"),
        "min_p": _shares(min_p, "--min-p"),
    }
    if target is not None:
        check_rate(target)
        if any(asked.values()):
            raise RanklawError("--target finds the settings. Drop --top-k, --top-p and --min-p.")
    if not 0 < temperature < math.inf:
        raise RanklawError(f"--temperature {temperature:g} samples nothing. Give one above 0.")
    if engine:
        if target is not None or any(len(values) > 1 for values in asked.values()):
            raise RanklawError("--engine takes one value of each sampler, and no --target.")
        given = {str(name): values[0] for name, values in asked.items() if values}
        chain = Chain.of(engine, temperature=temperature, **given)
        return Results(_chain_row(view, chain) for view in open_views(store))
    settings: dict[Sampler, list[float]] = {
        name: values for name, values in asked.items() if values
    } or dict(USUAL)
    if temperature != 1 and settings.pop("top_p", []):
        note("Top-p is left out: it is known only at temperature 1, or if applied before it.")
    views = open_views(store)
    rows = Results(
        row for view in views for row in coverage_rows(view, settings, target, temperature)
    )
    if not rows:
        raise NotApplicableError(
            "Nothing can be answered. Top-p and min-p need the engine transformers or llama.cpp, "
            "and --refresh if an earlier release measured. Top-p also needs temperature 1."
        )
    return rows


def _chain_row(view: View, chain: Chain) -> Coverage:
    sums = np.zeros((2, view.units))
    for chunk in view.read(*chain.columns(view)):
        sums += view.total(chunk["unit"], chain.survives(chunk)), view.total(chunk["unit"])
    coverage = share(*sums).keyed("coverage")
    return Coverage(
        **view.names, sampler="chain", value=None, target=None, **vars(chain), **coverage
    )


def coverage_rows(
    view: View, settings: dict[Sampler, list[float]], target: float | None, temperature: float
) -> Iterator[Coverage]:
    for sampler, values in settings.items():
        if not all(map(view.has, _COLUMNS[sampler])):
            note(
                "A server gives only what top-k needs. For top-p and min-p, score with the engine "
                "transformers or llama.cpp."
                if view.names["engine"] == "vllm"
                else "An earlier release stored only what top-k needs. For top-p and min-p, repeat "
                "the command that scored it, with --refresh."
            )
            continue
        if target is not None:
            values = [_tightest(view, sampler, target, temperature)]
        kept, tokens = np.zeros((len(values), view.units)), np.zeros(view.units)
        for chunk in view.read(*_COLUMNS[sampler]):
            need = _need(chunk, sampler)
            kept += [
                view.total(chunk["unit"], _survives(need, sampler, v, temperature)) for v in values
            ]
            tokens += view.total(chunk["unit"])
        for value, survivors in zip(values, kept, strict=True):
            yield Coverage(
                **view.names,
                sampler=sampler,
                value=value,
                temperature=temperature,
                target=target,
                **share(survivors, tokens).keyed("coverage"),
            )


def _need(chunk: Chunk, sampler: Sampler) -> Array:
    """How loose the sampler must be for each token."""
    if sampler == "min_p":
        return np.asarray(
            np.maximum(chunk["top_logprob"] - chunk["logprob"], 0) * (chunk["rank"] > 1)
        )
    return chunk[_COLUMNS[sampler][0]]


def _survives(need: Array, sampler: Sampler, value: float, temperature: float) -> Array:
    need = need.astype(float)
    if sampler == "top_p":  # The first choice always stays, and 1 switches the filter off.
        return (need < value) | (need == 0) | (value == 1)
    if sampler == "min_p":
        return need <= (-temperature * math.log(value) if value else math.inf)
    return need <= value


def _tightest(view: View, sampler: Sampler, target: float, temperature: float) -> float:
    """Rounded to the safe side."""
    (need,) = quantiles(
        lambda: (_need(c, sampler) for c in view.read(*_COLUMNS[sampler])), [target]
    )
    if sampler == "top_k":
        return int(need)
    if sampler == "top_p":
        return min(1.0, round((math.floor(need * 10**_DIGITS) + 1) / 10**_DIGITS, _DIGITS))
    return (
        float(f"{math.exp(-need / temperature) * (1 - 10 ** (1 - _DIGITS)):.{_DIGITS}g}")
        if need
        else 1.0
    )


def _shares(values: Shares, option: str) -> list[float]:
    listed = [] if values is None else list(values) if isinstance(values, Iterable) else [values]
    if any(isinstance(value, str) or not 0 <= value <= 1 for value in listed):
        raise RanklawError(f"{option} cannot be {values!r}. Give shares from 0 to 1.")
    return sorted(set(map(float, listed)))
