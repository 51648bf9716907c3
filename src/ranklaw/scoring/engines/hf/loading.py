"""Loads checkpoints with transformers, and turns its failures into plain messages."""

import copy
import gc
import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import safe_open

from ranklaw.errors import RanklawError, first_line
from ranklaw.models.catalog import step_of, training_tokens_of
from ranklaw.models.training import progress_of
from ranklaw.scoring.engines.hf import adapters, configuration, tensor_checks
from ranklaw.scoring.engines.hf.checkpoint import Checkpoint
from ranklaw.scoring.engines.hf.devices import placement
from ranklaw.scoring.engines.hf.fast_layers import tune
from ranklaw.scoring.engines.hf.scorer import Scorer
from ranklaw.scoring.engines.hf.tokenizer import SAVE_THE_TOKENIZER, HubTokenizer
from ranklaw.scoring.run.engine import ALONE, Role
from ranklaw.scoring.text.context import ContextLimit
from ranklaw.scoring.text.tokenizer import NoTokenizer, Tokenizer
from ranklaw.store import ModelInfo, Settings

_TUNABLE = ("cpu", "float32", ".safetensors")


@dataclass(frozen=True)
class Loader:
    """All that a process needs to make a scorer."""

    name: str
    checkpoint: Checkpoint
    settings: Settings
    trust_remote_code: bool
    role: Role = ALONE

    @property
    def is_altered(self) -> bool:
        """Whether it is adapted, or may be quantised."""
        folder = self.checkpoint.folder
        has_quantiser = hasattr(self._config(), "quantization_config") or any(
            folder.glob("*quant*")
        )
        return self.checkpoint.base is not None or has_quantiser

    def context_limit(self, tokenizer: Tokenizer) -> ContextLimit:
        return configuration.context_limit(self._parsed_config, tokenizer.original)

    @classmethod
    def locate(
        cls,
        name: str,
        source: str,
        settings: Settings,
        trust_remote_code: bool,
        needs_weights: bool = True,
    ) -> "Loader":
        with explained(name):
            checkpoint = Checkpoint.locate(source, needs_weights=needs_weights)
        return cls(name, checkpoint, settings, trust_remote_code)

    def preview(self) -> tuple[ModelInfo, Tokenizer]:
        """All but the weights' fingerprint. Most faults show here, before any weights are read."""
        checkpoint = self.checkpoint
        if checkpoint.base and not importlib.util.find_spec("peft"):
            raise RanklawError(f"{self.name} is a PEFT adapter. Run `pip install peft` first.")
        with explained(self.name):
            config = self._config()
            configuration.check_scorable(config, self.name)
            if not self.settings.engine_chooses_precision:
                tensor_checks.check_quantiser(config, self.name)
            tokenizer = self._tokenizer()
            skeleton = configuration.text_skeleton(config, self.trust_remote_code)
            family, source = checkpoint.family, checkpoint.pinned_source
            model = configuration.describe(skeleton, config, tokenizer, self.name, family, source)
            step, tokens = progress_of(checkpoint.folder)
            if checkpoint.on_hub:
                step, tokens = step_of(checkpoint.source), training_tokens_of(checkpoint.source)
            sampler = configuration.sampler_of(checkpoint.generation_config)
            model = replace(model, step=step, training_tokens=tokens, sampler=sampler)
            if checkpoint.base:
                checkpoint.weight_files()
                whole = configuration.skeleton(config, self.trust_remote_code)
                rows = adapters.added_vocabulary(whole, checkpoint.folder)
                model = replace(model, vocab_size=rows or model.vocab_size)
        return model, tokenizer

    def scorer(self, device: str) -> Scorer:
        with explained(self.name):
            model = self._load(device)
            if not self.settings.plain and not tune(model, self.settings.context, self.name):
                del model
                gc.collect()
                model = self._load(device)
            return Scorer(model, self.name, self.settings, self.role)

    @cached_property
    def _parsed_config(self) -> Any:
        return transformers.AutoConfig.from_pretrained(
            self.checkpoint.model_folder, **self._options
        )

    def _config(self) -> Any:
        return copy.deepcopy(self._parsed_config)

    @property
    def _options(self) -> dict[str, Any]:
        return {"trust_remote_code": self.trust_remote_code}

    def _tokenizer(self) -> Tokenizer:
        folder = self.checkpoint.tokenizer_folder
        if folder is None:
            return NoTokenizer(self.name, SAVE_THE_TOKENIZER)
        original = transformers.AutoTokenizer.from_pretrained(
            folder, config=self._config(), **self._options
        )
        file = folder / "tokenizer.json"
        return HubTokenizer(original, self.name, file if file.is_file() else None)

    def _load(self, device: str) -> Any:
        config, files = self._config(), (self.checkpoint.base or self.checkpoint).weight_files()
        skeleton = configuration.skeleton(config, self.trust_remote_code)
        kind, dtype = type(skeleton), getattr(torch, self.settings.dtype)
        is_quantised = hasattr(config, "quantization_config")
        stored_bytes = self.checkpoint.stored_bytes()
        model_bytes = stored_bytes if is_quantised else skeleton.num_parameters() * dtype.itemsize
        options = {
            "config": config,
            "dtype": dtype,
            "output_loading_info": True,
            "ignore_mismatched_sizes": True,  # They are refused below, by name.
            "use_kernels": False,  # On a GPU it would swap layers for code from the Hub.
            **placement(device, model_bytes),
        }
        if configuration.caps_attention(config):
            options["attn_implementation"] = "eager"
        is_plain = kind.config_class is type(config) and not is_quantised
        if is_plain and (device, self.settings.dtype, files[0].suffix) == _TUNABLE:
            model, report = kind.from_pretrained(None, state_dict=_read_unmapped(files), **options)
        else:
            with self.checkpoint.without_adapter() as folder:
                model, report = configuration.auto_class(config).from_pretrained(
                    folder, **self._options, **options
                )
        tensor_checks.check_report(report, self.name)
        if is_quantised:
            _convert_plain_weights(model, self._config().dtype, dtype)
        if self.checkpoint.base:
            model = adapters.apply(model, self.checkpoint.folder, self.name)
        return model.eval().requires_grad_(False)


def _convert_plain_weights(model: Any, saved: torch.dtype, wanted: torch.dtype) -> None:
    """Beside quantised layers, transformers converts the biases but leaves the other weights."""
    for name, weight in model.named_parameters():
        if name.endswith("weight") and type(weight) is torch.nn.Parameter and weight.dtype == saved:
            weight.data = weight.data.to(wanted)


def _read_unmapped(files: list[Path]) -> dict[str, torch.Tensor]:
    """transformers maps whole files, which would stay in memory beside the converted weights."""
    weights = {}
    for file in files:
        with safe_open(file, "pt") as listing:
            names = listing.keys()
        for name in names:
            with safe_open(file, "pt") as mapped:
                tensor = mapped.get_tensor(name)
            dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
            weights[name] = tensor.to(dtype, copy=True)
    return weights


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Keep transformers' bars and advice off the terminal, and reword its errors."""
    logging = transformers.utils.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except RanklawError:
        raise
    except Exception as error:  # transformers passes on errors of every library beneath it.
        if "trust_remote_code" in str(error):
            raise RanklawError(
                f"{name} needs to run its own code. If you trust it, add --trust-remote-code."
            ) from error
        fix = (
            "Use --dtype bfloat16, or a larger device."
            if "out of memory" in str(error)
            else "Check that it is a complete causal language model that transformers can load."
        )
        raise RanklawError(f"Cannot load {name}: {first_line(error)}. {fix}") from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
