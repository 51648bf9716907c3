"""For training loops: a model that is already in memory, and logits that already exist."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ranklaw.corpus import Sample
from ranklaw.errors import RanklawError
from ranklaw.scoring.hf import anatomy
from ranklaw.scoring.hf.scorer import Scorer
from ranklaw.scoring.run.resuming import Job, measure
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.windows import Windows
from ranklaw.store import Measurement, Settings
from ranklaw.store.manifest import fingerprint

IGNORED = -100
_ROWS_AT_ONCE = 128


def measure_live(
    model: Any,
    original_tokenizer: Any,
    sample: Sample,
    settings: Settings,
    store: Path,
    name: str,
    family: str | None,
) -> Measurement:
    anatomy.check_scorable(model.config, name, settings.context)
    tokenizer = Tokenizer(original_tokenizer, name)
    # Quantised or adapted, the model's own parameters would not give the plain model's S.
    altered = getattr(model, "is_quantized", False) or hasattr(model, "peft_config")
    counted = anatomy.skeleton(model.config, trust_remote_code=False) if altered else model
    info = anatomy.describe(counted, tokenizer, name, family, "memory", _fingerprint(model))
    job = Job(info, tokenizer, sample, Windows(sample, tokenizer, settings), settings)
    with _evaluating(model):
        scorer = Scorer(model, name, settings.context)
        return measure(job, store, scorer.score, on_gpu=model.device.type == "cuda")


@torch.no_grad()
def token_ranks(logits: Tensor, labels: Tensor, shift: bool) -> Tensor:
    if logits.shape[:-1] != labels.shape:
        raise RanklawError(
            f"Logits of shape {tuple(logits.shape)} do not fit labels of shape "
            f"{tuple(labels.shape)}. Give logits the labels' shape, plus the vocabulary."
        )
    labels = labels.to(logits.device, torch.int64)
    counts = labels != IGNORED
    if shift:
        counts[..., 0] = False
    if ((labels < 0) | (labels >= logits.shape[-1]))[counts].any():
        raise RanklawError(
            f"A label lies outside the vocabulary of {logits.shape[-1]}. "
            f"Mark positions to ignore with {IGNORED}."
        )
    ranks = torch.full_like(labels, IGNORED)
    for places in counts.nonzero().split(_ROWS_AT_ONCE):
        *outer, position = places.T
        rows = logits[(*outer, position - int(shift))]
        own = rows.gather(1, labels[(*outer, position)][:, None])
        if not (rows.amax(1).isfinite().all() and own.isfinite().all()):
            raise RanklawError("NaN or infinite logits have no rank. Run the model in float32.")
        ranks[(*outer, position)] = (rows >= own).sum(1)
    return ranks


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Modes are restored module by module, since a frozen part may be in evaluation mode."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        yield
    finally:
        for module, was_training in modes.items():
            module.training = was_training


def _fingerprint(model: Any) -> str:
    weights = hashlib.sha256()
    for name, value in model.state_dict().items():
        weights.update(name.encode())
        if isinstance(value, Tensor):
            plain = value if type(value) is Tensor else value.dequantize()
            weights.update(
                plain.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data
            )
    return fingerprint(weights.hexdigest(), model.config.to_json_string())
