"""What a store, and the user's --axis-table, know of how each model was trained."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ranklaw.analysis.series.points import Point
from ranklaw.analysis.series.request import Request
from ranklaw.analysis.stats.annealing import Schedule
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import View
from ranklaw.errors import NotApplicableError, RanklawError, listing, note
from ranklaw.grouping import grouped
from ranklaw.models.training import run_and_step
from ranklaw.store.manifest import ModelInfo
from ranklaw.traits import PROGRESS_AXES, SIZE_AXES, SWEPT

_KNOWN_AXES = (*SIZE_AXES, *PROGRESS_AXES)


class ModelFacts:
    def __init__(self, store: Source, request: Request) -> None:
        self._request = request
        self._given = store.axis_table([request.axis, "training_tokens"])
        if self._given and request.axis not in _KNOWN_AXES:
            self._given.table.require(request.axis)
        elif self._given and not self._given.table.settings:
            self._given.table.require(
                request.axis, "training_tokens", "active_params", "compute", "family", *SWEPT
            )
        elif request.axis not in _KNOWN_AXES:
            raise RanklawError(
                f"A store knows the axes {', '.join(_KNOWN_AXES)}, not {request.axis}. "
                f"Add --axis-table with the columns model and {request.axis}."
            )

    def place(self, view: View) -> tuple[float, float | None, str]:
        """Models are seeds only if they agree in size, training tokens and settings."""
        model, axis = view.manifest.model, self._request.axis
        size, tokens = self._value(model, axis), self._value(model, "training_tokens")
        if size is None:
            raise RanklawError(_unknown(axis, model))
        if tokens is None and self._request.joint:
            raise NotApplicableError(_unknown("training_tokens", model))
        return size, tokens, str(self._settings(model))

    def described(self, point: Point, view: View) -> Point:
        model = view.manifest.model
        tokens = self._value(model, "training_tokens")
        return replace(
            point,
            training_tokens=tokens,
            step=model.step,
            run=run_and_step(model.name)[0],
            params=self._value(model, "params"),
            active_params=self._value(model, "active_params"),
            compute=self._value(model, "compute"),
            settings=self._settings(model),
            schedule=_schedule(model, point.size) if self._request.by_run else None,
        )

    def _value(self, model: ModelInfo, name: str) -> float | None:
        if self._given and self._given.table.has(name):
            return self._given.size(model.name, name)
        known = {
            "params": model.params,
            "total_params": model.total_params,
            "active_params": model.costing_params,
            "training_tokens": model.trained_on,
            "step": model.step,
        }
        return None if name in SIZE_AXES and not known.get(name) else known.get(name)

    def _settings(self, model: ModelInfo) -> dict[str, Any]:
        peak = max((rate for _, rate in model.learning_rates or ()), default=None)
        settings = {"learning_rate": peak, "batch_size": model.batch_size}
        if self._given:
            columns = {*SWEPT, "seed", *self._given.table.settings} - {self._request.axis}
            settings |= {k: v for k, v in self._given.facts(model.name).items() if k in columns}
        return {name: value for name, value in settings.items() if value is not None}


def _unknown(name: str, model: ModelInfo) -> str:
    return (
        f"The store does not know the {name} of {model.name}. "
        f"Add --axis-table with the columns model and {name}."
    )


def last_checkpoints(views: list[View], wants_finished: bool) -> list[View]:
    """Of each run. With `wants_finished`, runs that are still going give way to finished ones."""
    runs = grouped(views, _run_of).values()
    last = {view for own in runs for view in own if _step(view) == max(map(_step, own))}
    going = {view for view in last if _is_going(view.manifest.model)}
    finished = set(map(_ladder_of, last - going))
    going = {view for view in going if _ladder_of(view) in finished}
    if going and wants_finished:
        names = sorted({view.manifest.model.name for view in going})
        note(f"Left out runs that did not finish: {listing(names)}.")
        last -= going
    return [view for view in views if view in last]


def _ladder_of(view: View) -> tuple[str, str]:
    return view.names["corpus"], view.family


def _run_of(view: View) -> tuple[object, ...]:
    model = view.manifest.model
    return _ladder_of(view), run_and_step(model.name)[0], model.params


def _step(view: View) -> float:
    """A model without a step is the finished one."""
    model = view.manifest.model
    step = run_and_step(model.name)[1] if model.step is None else model.step
    return math.inf if step is None else step


def _is_going(model: ModelInfo) -> bool:
    return bool(model.learning_rates and (model.step or 0) < model.learning_rates[-1][0])


def _schedule(model: ModelInfo, place: float) -> Schedule | None:
    """Along an axis on which this checkpoint is at `place`."""
    if not (model.learning_rates and model.step):
        return None
    steps, rates = np.transpose(model.learning_rates)
    return (
        Schedule(steps * place / model.step, rates, _is_going(model)) if rates.max() > 0 else None
    )
