"""A measurement as one flat record, which is also what --where sees."""

from dataclasses import dataclass
from typing import Literal

from ranklaw.store import Measurement
from ranklaw.store.caveats import doubt

Status = Literal["current", "doubtful", "unfinished", "superseded"]


@dataclass(frozen=True, kw_only=True)
class StoreEntry:
    """One measurement. Analysis uses those that are `current` or `doubtful`."""

    model: str
    corpus: str
    family: str
    params: int
    total_params: int
    documents: int
    skipped: int
    tokens: int  # In a task, with those of the prompts.
    dtype: str
    context: int
    stride: int
    truncate: bool
    status: Status
    folder: str
    quantization: str | None = None
    step: int | None = None
    training_tokens: int | None = None
    base: str | None = None  # The model that its divergence is from.
    engine: str  # What ran the model.
    prompting: str | None = None  # A task's template, shots and chat.
    deployment: str | None


def _status(measurement: Measurement, is_latest: bool) -> Status:
    if not measurement.is_finished():
        return "unfinished"
    if not is_latest:
        return "superseded"
    return "doubtful" if doubt(measurement.manifest) else "current"


def entry(measurement: Measurement, is_latest: bool = True) -> StoreEntry:
    manifest = measurement.manifest
    return StoreEntry(
        model=manifest.model.name,
        corpus=manifest.corpus.name,
        family=manifest.model.family,
        params=manifest.model.params,
        total_params=manifest.model.total_params,
        documents=manifest.corpus.documents - manifest.corpus.skipped,
        skipped=manifest.corpus.skipped,
        tokens=manifest.tokens,
        **manifest.settings.required(),
        status=_status(measurement, is_latest),
        folder=str(measurement.folder),
        quantization=manifest.model.quantization,
        engine=manifest.settings.engine,
        deployment=str(manifest.deployment) if manifest.deployment else None,
        prompting=manifest.corpus.prompting or None,
        step=manifest.model.step,
        training_tokens=manifest.model.trained_on,
        base=manifest.base.name if manifest.base else None,
    )
