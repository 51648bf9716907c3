"""The figures that are logged during training, and their names."""

import re
from collections.abc import Sequence
from typing import Any

from ranklaw.analysis.measures.task_scores import task_scores
from ranklaw.analysis.views.source import Source
from ranklaw.api import trainer_parts
from ranklaw.corpus import Sample
from ranklaw.errors import RanklawError, note
from ranklaw.grades import OUR_NAMES
from ranklaw.questions.metrics import token_metrics
from ranklaw.results import finite
from ranklaw.store import Measurement
from ranklaw.traits import ACCURACIES

Keys = dict[str, dict[str, bool | None]]  # By each corpus's prefix.


def keys_of(samples: list[Sample], ks: Sequence[int]) -> Keys:
    return {_key(sample, ""): _directions(sample, ks) for sample in samples}


def best_key(args: Any, keys: Keys, siblings: Sequence[object]) -> str | None:
    """The trainer's metric_for_best_model, if it is one of these. A near miss is refused."""
    wanted = "eval_" + str(args.metric_for_best_model).removeprefix("eval_")
    known = {key: higher for own in keys.values() for key, higher in own.items()}
    if wanted in known:
        if known[wanted] is False and args.greater_is_better:
            args.greater_is_better = False  # transformers guesses by a name that ends in "loss".
            note(f"A lower {wanted} is better, so greater_is_better is set to False.")
        return wanted
    has_our_ending = re.search(r"_(rbp_\d+|cross_entropy|bits_per_byte)$", wanted)
    is_the_trainers = wanted.endswith("loss") or trainer_parts.computes_metrics()
    if not (is_the_trainers or siblings) and (has_our_ending or wanted.startswith(tuple(keys))):
        raise RanklawError(
            f"metric_for_best_model is {wanted}, which the callback does not log. "
            f"Choose from {', '.join(known)}."
        )
    return None


def _directions(sample: Sample, ks: Sequence[int]) -> dict[str, bool | None]:
    """For each figure that will be logged, whether higher is better."""
    found: dict[str, bool | None] = {f"rbp_{k}": True for k in ks}
    found |= {"cross_entropy": False, "bits_per_byte": False}
    if grader := sample.grader:
        found |= {OUR_NAMES.get(name, name): grader.prefers_higher(name) for name in grader.metrics}
    elif sample.documents[0].choices:
        found |= dict.fromkeys(ACCURACIES, True)
    return {_key(sample, name): direction for name, direction in found.items()}


def figures(sample: Sample, measurement: Measurement, ks: Sequence[int]) -> dict[str, float]:
    source = Source.open_store(measurement.folder)
    rows, (view,) = token_metrics(source, list(ks)), source.views()
    values: dict[str, float | None] = {f"rbp_{row.k}": row.rbp for row in rows}
    values |= {"cross_entropy": rows[0].cross_entropy, "bits_per_byte": rows[0].bits_per_byte}
    values |= {name: finite(score.estimate.value) for name, score in task_scores(view).items()}
    return {_key(sample, name): value for name, value in values.items() if value is not None}


def _key(sample: Sample, name: str) -> str:
    return re.sub(r"[^\w.-]", "_", f"eval_{sample.name}_{name}")  # MLflow is strict.
