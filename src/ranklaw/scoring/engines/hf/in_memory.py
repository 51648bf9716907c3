"""Scores a model that is already in memory, and leaves it as it was."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from accelerate.utils import align_module_device
from torch import Tensor
from transformers.utils import cached_file

from ranklaw.corpus import Sample
from ranklaw.scoring.engines.hf import adapters, configuration
from ranklaw.scoring.engines.hf.scorer import Scorer
from ranklaw.scoring.engines.hf.tokenizer import HubTokenizer
from ranklaw.scoring.run.job import Job
from ranklaw.scoring.run.resuming import measure
from ranklaw.scoring.text.cut_sample import CutSample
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
    config = model.config
    configuration.check_scorable(config, name, settings.context)
    tokenizer = HubTokenizer(original_tokenizer, name, _file_of(original_tokenizer))
    # Quantised, adapted or with eyes, its own parameters would not give the text model's S.
    is_plain = not hasattr(model, "peft_config") and not hasattr(config, "quantization_config")
    is_plain &= config.get_text_config() is config
    counted = model if is_plain else configuration.text_skeleton(config, trust_remote_code=False)
    info = configuration.describe(counted, config, tokenizer, name, family, "memory")
    info = replace(info, weights=_fingerprint(model))
    on_gpu = model.device.type == "cuda"
    jobs = [
        Job(info, tokenizer, sample, CutSample(sample, tokenizer, settings), settings, True, on_gpu)
        for sample in samples
    ]
    with _evaluating(model):
        scorer = Scorer(model, name, settings)
        return [measure(job, store, scorer.score) for job in jobs]


def _file_of(tokenizer: Any) -> Path | None:
    """The tokenizer.json that it was loaded from, unless its vocabulary has changed since."""
    source = getattr(tokenizer, "name_or_path", "")
    try:
        path = cached_file(source, "tokenizer.json", local_files_only=True) if source else None
    except OSError:
        return None
    if path is None:
        return None
    saved = tokenizers.Tokenizer.from_file(path).get_vocab()
    return Path(path) if saved.items() <= tokenizer.get_vocab().items() else None


def bare_model(model: Any) -> Any:
    """The model within DistributedDataParallel, DeepSpeed or torch.compile."""
    while not isinstance(model, transformers.PreTrainedModel):
        inner = model._modules.get("module") or model._modules.get("_orig_mod")
        if inner is None:
            break
        model = inner
    return model


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Modes are restored module by module, since a frozen part may be in evaluation mode."""
    with ExitStack() as stack:
        for module in model.modules():
            stack.callback(setattr, module, "training", module.training)
            # Mixed-precision training leaves an autocast wrapper in place of this method.
            if original := vars(module).get("_original_forward"):
                stack.callback(setattr, module, "forward", module.forward)
                module.forward = original
        if configuration.caps_attention(model.config):
            stack.callback(model.set_attn_implementation, model.config._attn_implementation)
            model.set_attn_implementation("eager")
        model.eval()
        yield


def _fingerprint(model: Any) -> str:
    weights = hashlib.sha256()
    for name, value in model.state_dict().items():
        weights.update(name.encode())
        if isinstance(value, Tensor):
            if value.is_meta:
                value = _offloaded(model, name)
            plain = value if type(value) is Tensor else value.dequantize()
            weights.update(
                plain.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data
            )
    config = model.config.to_json_string()
    return fingerprint(weights.hexdigest(), config, *adapters.switches(model))


def _offloaded(model: Any, name: str) -> Tensor:
    owner, _, attribute = name.rpartition(".")
    with align_module_device(model.get_submodule(owner), "cpu"):
        return getattr(model.get_submodule(owner), attribute).detach()
