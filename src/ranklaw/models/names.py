"""From the ways in which a user names models to a name and a source for each."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ranklaw.errors import RanklawError, note
from ranklaw.models.catalog import expand_models
from ranklaw.models.training import checkpoints_in, is_model

Model = str | os.PathLike[str]
Models = Model | Iterable[Model] | Mapping[str, Model]


def model_sources(models: Models) -> dict[str, str]:
    """Each model's name in the store, and the folder or Hub name that it loads from."""
    if isinstance(models, Mapping):
        labelled = [(str(label), str(model)) for label, model in models.items()]
    else:
        listed = [models] if isinstance(models, str | os.PathLike) else models
        labelled = [_split_label(str(model)) for model in listed]
    sources: dict[str, str] = {}
    for label, model in labelled:
        for name, source in _expanded(label, model):
            if sources.setdefault(name, source) != source:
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
        return [(label or str(Path(model)), str(Path(model)))]
    if inside:
        return [(f"{label or Path(model)}/{c.name}", str(Path(model, c.name))) for c in inside]
    return [(label or source, source) for source in expand_models(model)]


def _split_label(model: str) -> tuple[str, str]:
    """Both may hold an equals sign, as in lr=3e-4=runs/lr=3e-4."""
    starts = [0, *(index + 1 for index, character in enumerate(model) if character == "=")]
    start = next(
        (s for s in starts if model[s:] and Path(model[s:]).expanduser().exists()), starts[-1]
    )
    return model[: max(start - 1, 0)], model[start:]
