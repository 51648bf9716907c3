"""What can be known of a model from its configuration alone."""

from typing import Any

import torch
import transformers

from ranklaw.errors import RanklawError
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.store import ModelInfo

_CONTEXT_ATTRIBUTES = ("max_position_embeddings", "max_seq_len", "max_sequence_length")


def check_scorable(config: Any, name: str, context: int) -> None:
    kinds = " ".join(config.architectures or [])
    if config.is_encoder_decoder:
        raise RanklawError(f"{name} is an encoder-decoder model. Use a causal language model.")
    if "MaskedLM" in kinds:
        raise RanklawError(f"{name} is a masked language model. Use a causal one.")
    text = config.get_text_config()
    limit = next((getattr(text, key) for key in _CONTEXT_ATTRIBUTES if hasattr(text, key)), None)
    if limit and 0 < limit < context:
        raise RanklawError(
            f"{name} reads at most {limit} tokens, and --context is {context}. "
            f"Use --context {limit} or less."
        )


def skeleton(config: Any, trust_remote_code: bool) -> Any:
    """The model without storage. Its sizes are those of the unquantised model, at no cost."""
    with torch.device("meta"):
        return transformers.AutoModelForCausalLM.from_config(
            config, trust_remote_code=trust_remote_code
        )


def count_parameters(model: Any) -> tuple[int, int]:
    """S, and the total. S leaves out all embeddings and the output head, tied or not."""
    outer = [module for module in model.modules() if isinstance(module, torch.nn.Embedding)]
    outer += filter(None, [model.get_input_embeddings(), model.get_output_embeddings()])
    excluded = {id(parameter) for module in outer for parameter in module.parameters()}
    sizes = {id(parameter): parameter.numel() for parameter in model.parameters()}
    return sum(sizes[key] for key in sizes.keys() - excluded), sum(sizes.values())


def describe(
    model: Any, tokenizer: Tokenizer, name: str, family: str | None, source: str, weights: str
) -> ModelInfo:
    params, total_params = count_parameters(model)
    architecture, head = model.config.model_type, model.get_output_embeddings()
    return ModelInfo(
        name=name,
        family=family or f"{architecture}-{tokenizer.fingerprint[:6]}",
        source=source,
        architecture=architecture,
        weights=weights,
        tokenizer=tokenizer.fingerprint,
        params=params,
        total_params=total_params,
        vocab_size=getattr(head, "out_features", model.config.get_text_config().vocab_size),
    )
