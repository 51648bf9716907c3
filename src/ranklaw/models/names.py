"""The names of models, and their short forms."""

import os
from collections.abc import Iterable, Mapping

from ranklaw.models.training import STEP_IN_NAME

Model = str | os.PathLike[str]
Models = Model | Iterable[Model] | Mapping[str, Model]


def last_part(name: str) -> str:
    """Of a path or a Hub name. A slash in a label such as "mix 70/30" divides nothing."""
    head, _, last = name.rstrip("/").rpartition("/")
    return name if " " in last or (last.isdigit() and head[-1:].isdigit()) else last


def short_name(model: str) -> str:
    """Without its owner or folders. A checkpoint keeps its run."""
    name = last_part(model)
    run = model.rstrip("/").removesuffix(name)
    return f"{last_part(run)}/{name}" if run and STEP_IN_NAME.match(name) else name
