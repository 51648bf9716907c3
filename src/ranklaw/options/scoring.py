"""How models are run."""

import importlib.util
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any

from ranklaw.errors import RanklawError
from ranklaw.options.defaults import Dtype
from ranklaw.options.flags import check_choice, option
from ranklaw.quantities import parse_number

MOST_KEPT = 1000
_FINEST = 1e-6


@dataclass(frozen=True)
class ScoringOptions:
    context: int | None = option(
        None,
        "The most tokens that a model sees at once. Default: 512 of plain text, and the model's "
        "own limit for tasks and conversations.",
        panel=None,
    )
    stride: int | None = option(None, "How far each window moves on. Default: no overlap.")
    truncate: bool = option(False, "Score only each document's first window, as the paper does.")
    dtype: Dtype = option(
        "float32", "Of the model. Its output head always works in float32.", panel=None
    )
    plain: bool = option(False, "Use the model's own layers and logits, with no fast path.")
    device: str = option("auto", "auto, cpu, cuda, cuda:N or mps.", panel=None)
    family: str | None = option(None, "Fit these models together, under this name.")
    workers: int | None = option(None, "Ray workers, requests to a server, or else CPU threads.")
    ray: str | None = option(None, "A Ray cluster's address, or local.")
    trust_remote_code: bool = option(False, "Run a model's own code.")
    refresh: bool = option(False, "Score anew what was stored without today's columns.")
    progress: bool = True
    engine: str | None = None
    server: str | None = option(None, "The URL of a running server. Its key goes in VLLM_API_KEY.")
    served_name: str | None = option(None, "The server's name for the model, if that is in doubt.")
    keep_top: int = option(0, "Also store each position's N largest log-probabilities.")
    precision: float | None = option(
        None,
        "Score only as many documents as give RBP_1, or a task's accuracy, within this: 1%.",
        type=str | None,
        panel=None,
    )
    task: str | Sequence[str] = option(
        (),
        "lm-eval's tasks or groups, or their YAML files: arc_easy,mmlu. Repeatable.",
        type=list[str] | None,
        panel=None,
    )

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "ScoringOptions":
        """From all the arguments of a function that has these as keywords."""
        given = {part.name: arguments[part.name] for part in fields(cls) if part.name in arguments}
        given["precision"] = _as_precision(given.get("precision"))
        return cls(**given)

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise RanklawError(f"--workers {self.workers} would score nothing. Use 1 or more.")
        check_choice("--dtype", self.dtype, Dtype)
        for name in "server", "served_name", "ray", "device":
            if getattr(self, name) == "":  # As from a variable that is not set.
                raise RanklawError(
                    f"--{name.replace('_', '-')} is empty. Give a value, or drop it."
                )
        if isinstance(self.keep_top, bool) or not 0 <= self.keep_top <= MOST_KEPT:
            raise RanklawError(f"--keep-top cannot be {self.keep_top}. Use 0 to {MOST_KEPT}.")
        if self.ray and not importlib.util.find_spec("ray"):
            raise RanklawError(
                "--ray needs Ray. Install ranklaw's ray extra: pip install 'ray>=2.50'"
            )


def _as_precision(given: str | float | None) -> float | None:
    if given is None:
        return None
    with suppress(RanklawError):
        if _FINEST <= (share := parse_number(str(given))) < 0.5:
            return share
    raise RanklawError(
        f"--precision cannot be {given}. It is how far an interval may reach: write 1% or 0.01. "
        "For the precision of the weights, use --dtype."
    )
