"""From the ways in which a user names models to a name and a source for each."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

from ranklaw.errors import RanklawError, note
from ranklaw.models.catalog import expand_models
from ranklaw.models.names import Models
from ranklaw.models.training import STEP_IN_NAME, checkpoints_in, is_model
from ranklaw.options.defaults import Dtype
from ranklaw.scoring.engines import ENGINES

VARIANTS = (*get_args(Dtype), "plain", *ENGINES)


def split_variant(name: str) -> tuple[str, str]:
    """A name may end in how the model is run, as in pythia-70m:bfloat16."""
    bare, colon, variant = name.rpartition(":")
    return (bare, variant) if colon and variant in VARIANTS else (name, "")


def model_sources(models: Models) -> dict[str, str]:
    """Each model's name, with any variant, and the folder or Hub name that it loads from."""
    if isinstance(models, Mapping):
        labelled = [(str(label), str(model)) for label, model in models.items()]
    elif hasattr(models, "forward"):
        raise RanklawError("This takes a model's name or folder. For one in memory, use evaluate.")
    else:
        listed = [models] if isinstance(models, str | os.PathLike) else models
        labelled = [_split_label(str(model)) for model in listed]
    sources: dict[str, str] = {}
    for label, model in labelled:
        model, variant = split_variant(model)
        for name, source in _expanded(label, model):
            if sources.setdefault(f"{name}:{variant}" if variant else name, source) != source:
                raise RanklawError(f"The label {label} names several models. Give each its own.")
    if not sources:
        raise RanklawError("No model was given. Name one, such as pythia-70m.")
    return sources


def _expanded(label: str, model: str) -> list[tuple[str, str]]:
    path = Path(model).expanduser()
    inside = checkpoints_in(path)
    if is_model(path) or path.is_file():
        if inside:
            note(f"{model} is a model itself. For its checkpoints, add {Path(model)}/checkpoint-*")
        is_bare = STEP_IN_NAME.match(str(Path(model)))  # Every run has a checkpoint-10.
        name = f"{path.resolve().parent.name}/{path.name}" if is_bare else str(Path(model))
        return [(label or name, str(Path(model)))]
    if inside:
        return [(f"{label or Path(model)}/{c.name}", str(Path(model, c.name))) for c in inside]
    return [(label or source, source) for source in expand_models(model)]


def _split_label(model: str) -> tuple[str, str]:
    """Both may hold an equals sign, as in lr=3e-4=runs/lr=3e-4."""
    starts = [0, *(index + 1 for index, character in enumerate(model) if character == "=")]
    start = next(
        (
            s
            for s in starts
            if model[s:] and Path(split_variant(model[s:])[0]).expanduser().exists()
        ),
        starts[-1],
    )
    return model[: max(start - 1, 0)], model[start:]
