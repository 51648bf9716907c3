"""Parts that several sentences share."""

from collections.abc import Callable
from typing import Any

from ranklaw.models.training import STEP_IN_NAME
from ranklaw.traits import Quantity


def with_interval(row: Any, key: str, format: Callable[[Any], str]) -> str:
    value, low, high = (getattr(row, key + end) for end in ("", "_low", "_high"))
    text = "an unknown amount" if value is None else format(value)
    if low is not None and high is not None:
        return f"{text} ({format(low)} to {format(high)})"
    return text if low is None else f"{text} (at least {format(low)})"


def loss_name(row: Any) -> str:
    quantity = Quantity(row.metric, row.k, row.n, row.answer_length)
    return f"−log {quantity}" if quantity.is_rate else str(quantity)


def ladder_name(row: Any) -> str:
    return f"{row.family} on {row.corpus}"


def axis_name(row: Any) -> str:
    names = {
        "params": "non-embedding parameters",
        "total_params": "parameters",
        "active_params": "active parameters",
        "step": "steps",
    }
    return names.get(row.axis, str(row.axis).replace("_", " "))


def short_name(model: str) -> str:
    """Without its owner or folders. A checkpoint keeps its run."""
    *folders, name = model.rstrip("/").split("/")
    return f"{folders[-1]}/{name}" if folders and STEP_IN_NAME.match(name) else name


def place_name(k: int) -> str:
    return "first" if k == 1 else f"in its top {k}"
