"""A training run's folder: its checkpoints, and how far each had come."""

import json
import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import msgspec

from ranklaw.errors import note
from ranklaw.quantities import parse_number

TRAINER_STATE = "trainer_state.json"
STEP_IN_NAME = re.compile(r"(?:checkpoint|ckpt|step)[-_]?(\d+)$")
# As in run/checkpoint-500, model@step500 and model@stage1-step500-tokens2B.
_CHECKPOINT = re.compile(
    r"(^|[/@_-])(checkpoint|ckpt|global_step|step|iter)[-_=]?(?P<step>\d+)(?P<thousands>k?)"
    r"(-tokens[\d.]+[MBT])?(?=$|[/_.-])",
    re.IGNORECASE,
)
_TOKENS = re.compile(
    r"[-_](?:tokens(\d+\.?\d*[MBT])|(\d+\.?\d*[MBT])[-_]?(?:t|tok|toks|tokens))(?=$|[/@_-])",
    re.IGNORECASE,
)
_FINAL = re.compile(r"[/@](main|final|last|(final|last)[-_]\w+|checkpoint[-_](final|last))$")
_MODEL_FILES = "config.json", "adapter_config.json"


@dataclass(frozen=True)
class _State:
    """What transformers' Trainer saves as trainer_state.json."""

    global_step: int | None = None
    num_input_tokens_seen: float | None = None
    log_history: list[dict[str, object]] = field(default_factory=list)


def run_and_step(name: str) -> tuple[str, int | None]:
    """The run that a checkpoint is of, and its step, as far as its name tells them."""
    name = name.rstrip("/")
    if not (named := _CHECKPOINT.search(name)):
        return _FINAL.sub("", name), None
    run = re.sub(r"@stage\d$", "", name[: named.start()]) + name[named.end() :]
    return run, int(named["step"]) * (1000 if named["thousands"] else 1)


def tokens_in_name(name: str) -> tuple[str, float | None]:
    """The name without its count of training tokens, as in 2.4Btok or tokens4B, and that count."""
    if not (named := _TOKENS.search(name)):
        return name, None
    return _TOKENS.sub("", name, count=1), parse_number(named[1] or named[2])


def is_model(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _MODEL_FILES)


def checkpoints_in(folder: Path) -> list[Path]:
    """In the order of their steps."""
    inside = filter(is_model, sorted(folder.iterdir())) if folder.is_dir() else ()
    steps = {path: progress_of(path)[0] for path in inside}
    return sorted((path for path in steps if steps[path] is not None), key=lambda p: steps[p] or 0)


def progress_of(folder: Path) -> tuple[int | None, int | None]:
    """The step, and the training tokens."""
    state, path = _State(), folder / TRAINER_STATE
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
