"""Scores a model that is already in memory, and leaves it as it was."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ranklaw.corpus import Sample
from ranklaw.scoring.hf import anatomy
from ranklaw.scoring.hf.scorer import Scorer
from ranklaw.scoring.run.job import Job
from ranklaw.scoring.run.resuming import measure
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.windows import Windows
from ranklaw.store import Measurement, Settings
from ranklaw.store.manifest import fingerprint


def measure_in_memory(
    model: Any,
    original_tokenizer: Any,
    samples: list[Sample],
    settings: Settings,
    store: Path,
    name: str,
    family: str | None,
) -> list[Measurement]:
    anatomy.check_scorable(model.config, name, settings.context)
    tokenizer = Tokenizer(original_tokenizer, name)
    # Quantised or adapted, the model's own parameters would not give the plain model's S.
    altered = getattr(model, "is_quantized", False) or hasattr(model, "peft_config")
    counted = anatomy.skeleton(model.config, trust_remote_code=False) if altered else model
    info = anatomy.describe(counted, tokenizer, name, family, "memory", _fingerprint(model))
    jobs = [
        Job(info, tokenizer, one, Windows(one, tokenizer, settings), settings) for one in samples
    ]
    with _evaluating(model):
        scorer = Scorer(model, name, settings)
        on_gpu = model.device.type == "cuda"
        return [measure(job, store, scorer.score, on_gpu) for job in jobs]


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
