"""From the ways in which a user names models to a name and a source for each."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ranklaw.errors import RanklawError
from ranklaw.models.catalog import expand_models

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
        is_folder = (Path(model) / "config.json").is_file()
        for source in [str(Path(model))] if is_folder else expand_models(model):
            if sources.setdefault(label or source, source) != source:
                raise RanklawError(f"The label {label} names several models. Give each its own.")
    if not sources:
        raise RanklawError("No model was given. Name one, such as pythia-70m.")
    return sources


def _split_label(model: str) -> tuple[str, str]:
    label, equals, source = model.partition("=")
    return (label, source) if equals and not Path(model).exists() else ("", model)
