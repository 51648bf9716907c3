"""Loads checkpoints with transformers, and turns its failures into plain messages."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import safe_open

from ranklaw.errors import RanklawError, first_line
from ranklaw.scoring.hf import anatomy
from ranklaw.scoring.hf.checkpoint import Checkpoint
from ranklaw.scoring.hf.scorer import Scorer
from ranklaw.scoring.hf.tuning import tune
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.store import Settings

_TUNABLE = ("cpu", "float32", ".safetensors")


@dataclass(frozen=True)
class Recipe:
    """All that a process needs to make a scorer."""

    name: str
    checkpoint: Checkpoint
    settings: Settings
    trust_remote_code: bool

    def preview(self) -> tuple[Any, Tokenizer]:
        """The model's skeleton and its tokenizer. Most faults show here, before any weights."""
        trust = self.trust_remote_code
        if self.checkpoint.base and not importlib.util.find_spec("peft"):
            raise RanklawError(f"{self.name} is a PEFT adapter. Run `pip install peft` first.")
        with explained(self.name):
            config = self._config()
            anatomy.check_scorable(config, self.name, self.settings.context)
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                self.checkpoint.tokenizer_folder, trust_remote_code=trust
            )
            return anatomy.skeleton(config, trust), Tokenizer(tokenizer, self.name)

    def scorer(self, device: str) -> Scorer:
        with explained(self.name):
            model = self._load(device)
            if not self.settings.plain and not tune(model, self.settings.context):
                del model
                model = self._load(device)
            return Scorer(model, self.name, self.settings)

    def _config(self) -> Any:
        return transformers.AutoConfig.from_pretrained(
            self.checkpoint.model_folder, trust_remote_code=self.trust_remote_code
        )

    def _load(self, device: str) -> Any:
        config, files = self._config(), (self.checkpoint.base or self.checkpoint).weight_files()
        options = {
            "config": config,
            "dtype": getattr(torch, self.settings.dtype),
            "device_map": _device_map(device),
            "output_loading_info": True,
        }
        kind = type(anatomy.skeleton(config, self.trust_remote_code))
        is_plain = kind.config_class is type(config) and not hasattr(config, "quantization_config")
        if is_plain and (device, self.settings.dtype, files[0].suffix) == _TUNABLE:
            model, report = kind.from_pretrained(None, state_dict=_read_unmapped(files), **options)
        else:
            model, report = transformers.AutoModelForCausalLM.from_pretrained(
                self.checkpoint.model_folder, trust_remote_code=self.trust_remote_code, **options
            )
        if missing := sorted(report["missing_keys"]):
            raise RanklawError(
                f"{self.name} has no weights for {', '.join(missing[:3])}, which would be "
                "random. Use a checkpoint saved from a causal language model, with its head."
            )
        if self.checkpoint.base:
            model.load_adapter(str(self.checkpoint.folder))
        return model.eval().requires_grad_(False)


def _read_unmapped(files: list[Path]) -> dict[str, torch.Tensor]:
    """transformers maps whole files, which would stay in memory beside the tuned weights."""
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


def choose_device(requested: str) -> str:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    usable = [*(kind for kind in available if available[kind]), "cpu"]
    if requested == "auto":
        return usable[0]
    usable += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if requested not in usable:
        raise RanklawError(
            f"--device {requested} is not available here. Use {' or '.join(usable)}."
        )
    return requested


def _device_map(device: str) -> str | None:
    # "sequential" fills one GPU before the next, so only a model that must be spread is spread.
    if device == "cuda" and torch.cuda.device_count() > 1:
        return "sequential"
    return None if device == "cpu" else device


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
