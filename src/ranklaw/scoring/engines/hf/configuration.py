"""What can be known of a model from its configuration alone."""

import copy
import math
import re
from typing import Any

import torch
import transformers

from ranklaw.errors import RanklawError
from ranklaw.scoring.text.context import ContextLimit
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.store import ModelInfo

_CONTEXT_ATTRIBUTES = ("max_position_embeddings", "max_seq_len", "max_sequence_length")
_EXPERT_KEYS = ("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts")
_USED_EXPERT_KEYS = ("num_experts_per_tok", "moe_topk", "moe_k", "top_k_experts")
_ROUTED = re.compile(r"\.experts\.|block_sparse_moe\.(input|output)_linear")
_SAMPLER_KEYS = (
    "temperature",
    "top_k",
    "top_p",
    "min_p",
    "repetition_penalty",
    "typical_p",
    "epsilon_cutoff",
    "eta_cutoff",
)


def check_scorable(config: Any, name: str) -> None:
    kinds = " ".join(config.architectures or [])
    if config.is_encoder_decoder:
        raise RanklawError(f"{name} is an encoder-decoder model. Use a causal language model.")
    if "MaskedLM" in kinds:
        raise RanklawError(f"{name} is a masked language model. Use a causal one.")


def context_limit(config: Any, tokenizer: Any) -> ContextLimit:
    config = config.get_text_config()
    stated = next((getattr(config, k) for k in _CONTEXT_ATTRIBUTES if hasattr(config, k)), None)
    if not stated or stated < 0:
        advised = getattr(tokenizer, "model_max_length", 1 << 30)  # 1e30 where none was set.
        return ContextLimit(advised, math.inf) if advised < 1 << 30 else ContextLimit()
    rope = getattr(config, "rope_parameters", None) or {}
    by_layer = [part for part in rope.values() if isinstance(part, dict)]
    longest = int(stated)
    for scaling in by_layer or [rope]:
        trained_on = scaling.get("original_max_position_embeddings") or stated
        longest = max(longest, int(trained_on * (scaling.get("factor") or 1)))
    return ContextLimit(int(stated), longest)


def caps_attention(config: Any) -> bool:
    """As Gemma 2 does. Older versions of transformers apply the cap only in eager attention."""
    return bool(getattr(config.get_text_config(), "attn_logit_softcapping", None))


def auto_class(config: Any) -> Any:
    """Some models that also see images are listed only as such."""
    kind = type(config)
    is_listed_apart = (
        kind not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        and kind in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    )
    if is_listed_apart:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def skeleton(config: Any, trust_remote_code: bool) -> Any:
    """The model without storage. Its sizes are those of the unquantised model, at no cost."""
    with torch.device("meta"):
        return auto_class(config).from_config(
            copy.deepcopy(config), trust_remote_code=trust_remote_code
        )


def text_skeleton(config: Any, trust_remote_code: bool) -> Any:
    """Without any tower for images or sound, which text never passes through."""
    text = config.get_text_config()
    stands_alone = type(text) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    return skeleton(text if stands_alone else config, trust_remote_code)


def count_parameters(model: Any) -> tuple[int, int]:
    """S, and the total. S leaves out all embeddings and the output head, tied or not."""
    outer = [module for module in model.modules() if isinstance(module, torch.nn.Embedding)]
    outer += filter(None, [model.get_input_embeddings(), model.get_output_embeddings()])
    excluded = {id(parameter) for module in outer for parameter in module.parameters()}
    sizes = {id(parameter): parameter.numel() for parameter in model.parameters()}
    return sum(sizes[key] for key in sizes.keys() - excluded), sum(sizes.values())


def idle_parameters(model: Any) -> int:
    """In a mixture of experts, those of the experts that a token is not sent to."""
    config = model.config.get_text_config()
    experts, used = (_first_count(config, keys) for keys in (_EXPERT_KEYS, _USED_EXPERT_KEYS))
    if not 0 < used < experts:
        return 0
    routed = (p for name, p in model.named_parameters() if _ROUTED.search(name))
    return round(sum(parameter.numel() for parameter in routed) * (1 - used / experts))


def _first_count(config: Any, keys: tuple[str, ...]) -> int:
    counts = (getattr(config, key, None) for key in keys)
    return next((count for count in counts if isinstance(count, int)), 0)


def describe(
    model: Any, config: Any, tokenizer: Tokenizer, name: str, family: str | None, source: str
) -> ModelInfo:
    """`model` is the plain text model of `config`. The weights are not fingerprinted yet."""
    params, total_params = count_parameters(model)
    architecture, head = config.model_type, model.get_output_embeddings()
    return ModelInfo(
        name=name,
        family=family or f"{architecture}-{tokenizer.fingerprint[:6]}",
        source=source,
        architecture=architecture,
        weights="",
        tokenizer=tokenizer.fingerprint,
        params=params,
        total_params=total_params,
        vocab_size=getattr(head, "out_features", model.config.get_text_config().vocab_size),
        quantization=_quantization(config),
        idle_params=idle_parameters(model),
        head_params=head.weight.numel() if isinstance(head, torch.nn.Linear) else None,
    )


def sampler_of(generation_config: dict[str, Any]) -> dict[str, float]:
    """Its settings that decide which tokens can be drawn."""
    given = {name: generation_config.get(name) for name in _SAMPLER_KEYS}
    return {name: value for name, value in given.items() if isinstance(value, int | float)}


def _quantization(config: Any) -> str | None:
    given = getattr(config, "quantization_config", None)
    if given is None:
        return None
    settings = given if isinstance(given, dict) else given.to_dict()
    if settings.get("load_in_4bit"):
        return f"bnb-{settings.get('bnb_4bit_quant_type', 'fp4')}"
    if settings.get("load_in_8bit"):
        return "bnb-int8"
    method = settings.get("quant_method", "quantised")
    bits = f"-{settings['bits']}bit" if settings.get("bits") else ""
    return f"{getattr(method, 'value', method)}{bits}"
