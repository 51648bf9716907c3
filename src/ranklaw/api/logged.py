"""The figures that are logged during training, and their names."""

import re
from collections.abc import Sequence

from ranklaw.analysis.measures.metrics import metrics
from ranklaw.analysis.measures.task_metrics import figures_of
from ranklaw.analysis.views.view import open_views
from ranklaw.corpus import Sample
from ranklaw.grades import OUR_NAMES
from ranklaw.results import finite
from ranklaw.store import Measurement
from ranklaw.traits import ACCURACIES


def prefix_of(sample: Sample) -> str:
    return _key(sample, "")


def directions(sample: Sample, ks: Sequence[int]) -> dict[str, bool | None]:
    """For each figure that will be logged, whether higher is better."""
    found: dict[str, bool | None] = {f"rbp_{k}": True for k in ks}
    found |= {"cross_entropy": False, "bits_per_byte": False}
    if grader := sample.grader:
        found |= {OUR_NAMES.get(name, name): grader.prefers_higher(name) for name in grader.metrics}
    elif sample.documents[0].choices:
        found |= dict.fromkeys(ACCURACIES, True)
    return {_key(sample, name): direction for name, direction in found.items()}


def figures(sample: Sample, measurement: Measurement, ks: Sequence[int]) -> dict[str, float]:
    rows, (view,) = metrics(measurement.folder, ks), open_views(measurement.folder)
    values: dict[str, float | None] = {f"rbp_{row.k}": row.rbp for row in rows}
    values |= {"cross_entropy": rows[0].cross_entropy, "bits_per_byte": rows[0].bits_per_byte}
    values |= {name: finite(figure.estimate.value) for name, figure in figures_of(view).items()}
    return {_key(sample, name): value for name, value in values.items() if value is not None}


def _key(sample: Sample, name: str) -> str:
    return re.sub(r"[^\w.-]", "_", f"eval_{sample.name}_{name}")  # MLflow is strict.
