"""A training run's folder: its checkpoints, and how far each had come."""

import json
import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import msgspec

from ranklaw.errors import note

STEP_IN_NAME = re.compile(r"(?:checkpoint|ckpt|step)[-_]?(\d+)$")
_MODEL_FILES = "config.json", "adapter_config.json"


@dataclass(frozen=True)
class _State:
    """What transformers' Trainer saves as trainer_state.json."""

    global_step: int | None = None
    num_input_tokens_seen: float | None = None
    log_history: list[dict[str, object]] = field(default_factory=list)


def is_model(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _MODEL_FILES)


def checkpoints_in(folder: Path) -> list[Path]:
    """In the order of their steps."""
    inside = filter(is_model, sorted(folder.iterdir())) if folder.is_dir() else ()
    steps = {path: progress_of(path)[0] for path in inside}
    return sorted((path for path in steps if steps[path] is not None), key=lambda p: steps[p] or 0)


def progress_of(folder: Path) -> tuple[int | None, int | None]:
    """The step, and the training tokens."""
    state, path = _State(), folder / "trainer_state.json"
    if path.is_file():
        try:
            state = msgspec.convert(json.loads(path.read_bytes()), _State)  # It may hold NaN.
        except ValueError:
            note(f"{path} is damaged, so its step and training tokens are unknown.")
    named = STEP_IN_NAME.search(folder.name)
    step = int(named[1]) if state.global_step is None and named else state.global_step
    if state.num_input_tokens_seen:
        return step, int(state.num_input_tokens_seen)
    # TRL counts in its log, and starts again from 0 when a run is resumed.
    logged = {
        entry.get("step"): entry.get("num_tokens")
        for entry in state.log_history
        if "num_tokens" in entry
    }
    counts = {at: int(n) for at, n in logged.items() if isinstance(n, int | float) and n > 0}
    if any(later <= earlier for earlier, later in pairwise(counts.values())):
        note(
            f"{folder}: its run was resumed and its count of tokens began again, so its training "
            "tokens are unknown. Give them with --axis-table.",
            about=folder,
        )
        return step, None
    return step, counts.get(step)
