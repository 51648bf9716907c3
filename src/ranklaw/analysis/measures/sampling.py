"""How often the true token survives top-k, top-p and min-p."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ranklaw.analysis.stats.resampling import Array, share
from ranklaw.analysis.views.quantiles import quantiles
from ranklaw.analysis.views.view import Chunk, View, open_views
from ranklaw.errors import NotApplicableError, RanklawError, note
from ranklaw.results import Results, check_rate, whole_numbers
from ranklaw.store.listing import Store

Sampler = Literal["top_k", "top_p", "min_p"]
Shares = float | Iterable[float] | None

USUAL: dict[Sampler, list[float]] = {"top_k": [40], "top_p": [0.9, 0.95], "min_p": [0.05, 0.1]}
_COLUMNS = {"top_k": ["rank"], "top_p": ["mass_above"], "min_p": ["rank", "logprob", "top_logprob"]}
_DIGITS = 6


@dataclass(frozen=True)
class Coverage:
    """The share of true tokens that one sampler, on its own, leaves in play."""

    model: str
    corpus: str
    family: str
    params: int
    sampler: Sampler
    value: float
    temperature: float
    target: float | None
    coverage: float
    coverage_low: float | None
    coverage_high: float | None
    quantization: str | None = None


def sampling(
    store: Store,
    *,
    top_k: int | Iterable[int] | None = None,
    top_p: Shares = None,
    min_p: Shares = None,
    target: float | None = None,
    temperature: float = 1.0,
) -> Results[Coverage]:
    """The coverage of each setting, or with `target` the tightest of each sampler that has it.

    The temperature applies first, as in transformers. Top-p is known only at 1.
    """
    asked: dict[Sampler, list[float]] = {
        "top_k": [] if top_k is None else list(whole_numbers(top_k, "top_k")),
        "top_p": _shares(top_p, "--top-p"),
        "min_p": _shares(min_p, "--min-p"),
    }
    if target is not None:
        check_rate(target)
        if any(asked.values()):
            raise RanklawError("--target finds the settings. Drop --top-k, --top-p and --min-p.")
    if not 0 < temperature < math.inf:
        raise RanklawError(f"--temperature {temperature:g} samples nothing. Give one above 0.")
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
            "Nothing can be answered. Top-p and min-p need a measurement by this release: repeat "
            "its command with --refresh. Top-p also needs temperature 1."
        )
    return rows


def coverage_rows(
    view: View, settings: dict[Sampler, list[float]], target: float | None, temperature: float
) -> Iterator[Coverage]:
    for sampler, values in settings.items():
        if not all(map(view.has, _COLUMNS[sampler])):
            note(
                "An earlier release stored only what top-k needs. For top-p and min-p, repeat the "
                "command that scored it, with --refresh."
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
