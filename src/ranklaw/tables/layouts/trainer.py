"""The trainer_state.json of transformers' Trainer."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ranklaw.files.records import Record
from ranklaw.models.training import TRAINER_STATE
from ranklaw.tables.layouts.layout import Layout


def _is_a_state(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("log_history"), list)


def _rows(files: Iterator[Record]) -> Iterator[Record]:
    for file in files:
        state = file.values
        control = (state.get("stateful_callbacks") or {}).get("TrainerControl") or {}
        has_stopped = control.get("args", {}).get("should_training_stop")  # Perhaps early.
        end = state.get("global_step") if has_stopped else state.get("max_steps")
        for entry in state["log_history"]:
            yield replace(file, values={**entry, "max_steps": end})


def _states_among(files: list[Path]) -> list[Path]:
    return [path for path in files if path.name == TRAINER_STATE]


LAYOUT = Layout(lambda first: _is_a_state(first.values), _rows, _is_a_state, _states_among)
