"""A model of transformers that is in memory."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import transformers

from ranklaw.errors import RanklawError
from ranklaw.options.defaults import DEFAULT_ENGINE
from ranklaw.scoring.engines.hf import adapters, configuration
from ranklaw.scoring.engines.hf.scorer import Scorer
from ranklaw.scoring.engines.memory.state import digest_of_weights
from ranklaw.scoring.run.scores import ScoreShards
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.store import ModelInfo, Settings
from ranklaw.store.manifest import fingerprint


def is_pretrained(model: Any) -> bool:
    """It may be within an adapter, which passes these attributes on."""
    has_config = isinstance(getattr(model, "config", None), transformers.PretrainedConfig)
    return has_config and hasattr(model, "get_output_embeddings")


class Pretrained:
    engine = DEFAULT_ENGINE

    def __init__(self, model: Any, tokenizer: Any) -> None:
        configuration.check_scorable(model.config, "The model")
        if model.base_model is model and model.get_output_embeddings() is None:
            raise RanklawError("The model has no output head. Load it as a causal language model.")
        self.module, self.dtype = model, model.dtype
        self.limit = configuration.context_limit(model.config, tokenizer)

    @contextmanager
    def running(self) -> Iterator[None]:
        model = self.module
        with ExitStack() as stack:
            if configuration.caps_attention(model.config):
                stack.callback(model.set_attn_implementation, model.config._attn_implementation)
                model.set_attn_implementation("eager")
            yield

    def scorer(self, name: str, settings: Settings) -> ScoreShards:
        return Scorer(self.module, name, settings).score

    def described(self, tokenizer: Tokenizer, name: str, family: str | None) -> ModelInfo:
        model, config = self.module, self.module.config
        # Quantised, adapted or with eyes, its own parameters would not give the text model's S.
        is_plain = not hasattr(model, "peft_config") and not hasattr(config, "quantization_config")
        is_plain &= config.get_text_config() is config
        counted = (
            model if is_plain else configuration.text_skeleton(config, trust_remote_code=False)
        )
        generation = getattr(model, "generation_config", None)
        state = digest_of_weights(model), config.to_json_string(), *adapters.switches(model)
        return replace(
            configuration.describe(counted, config, tokenizer, name, family, "memory"),
            weights=fingerprint(*state),
            sampler=configuration.sampler_of(generation.to_dict() if generation else {}),
        )
