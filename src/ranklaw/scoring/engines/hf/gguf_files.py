"""Makes sure that transformers, which dequantises a GGUF file, builds the model that it holds.

Each key and tensor of the file is applied, or cannot change a logit, or else the file is refused.
"""

import math
import re
from pathlib import Path
from typing import Any

import torch
from tokenizers import pre_tokenizers
from transformers.integrations import ggml
from transformers.integrations.gguf import (
    gguf_config_mapping,
    gguf_tokenizer_mapping,
    read_gguf_metadata,
)

from ranklaw.errors import RanklawError, listing

FREQUENCIES = "rope_freqs.weight"
_USE_LLAMA_CPP = "Score it with --engine llama.cpp."
_WITHOUT_EFFECT = {"context_length", "vocab_size", "rope.scaling.finetuned", "pooling_type"}
_GPT2_SPLITS = {"gpt-2", "mpt", "olmo", "jais", "phi-2", "trillion", "granite-docling"}
_DIGIT_SPLITS = {"smollm", "starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b"}


def metadata_of(path: Path) -> dict[str, Any]:
    return read_gguf_metadata(str(path))[0]


def quantization_of(metadata: dict[str, Any]) -> str:
    """Its type, such as Q4_K_M."""
    import gguf

    kinds = {kind.value: kind.name.partition("_")[2] for kind in gguf.LlamaFileType}
    return kinds.get(metadata.get("general.file_type")) or "GGUF"


def check_applied(path: Path, skeleton: Any, name: str) -> None:
    metadata, tensors = read_gguf_metadata(str(path))
    if metadata.get("split.count", 1) > 1:
        raise RanklawError(f"{name} is one part of several. {_USE_LLAMA_CPP}")
    architecture, config = metadata["general.architecture"], skeleton.config
    read, effective = _keys_read(metadata, tensors, config), _effective_values(config)
    lost = []
    for key, value in metadata.items():
        owner, _, part = key.partition(".")
        if owner == architecture and part not in read | _WITHOUT_EFFECT:
            lost += [] if _is_equal(value, effective.get(part)) else [f"{key} = {value}"]
    if lost := lost or _unused_tensors(path, tensors, architecture, skeleton):
        raise RanklawError(
            f"{name} has {listing(lost, most=3)}, which transformers would pass over, and so load "
            f"another model. {_USE_LLAMA_CPP}"
        )


def _keys_read(metadata: dict[str, Any], tensors: tuple[str, ...], config: Any) -> set[str]:
    architecture, read = metadata["general.architecture"], set()

    class Watched(dict[str, Any]):
        def __getitem__(self, key: str) -> Any:
            read.add(key.partition(".")[2])
            return metadata[key]

        def get(self, key: str, default: Any = None) -> Any:
            return self[key] if key in metadata else default

    if architecture in gguf_config_mapping.GGUF_CONFIG_ARCHS:
        gguf_config_mapping.get_gguf_config(Watched(metadata), tensors)
        return read
    mappings = ggml.GGUF_CONFIG_MAPPING
    mapping = mappings.get(config.model_type) or mappings.get(architecture, {})
    return {key for key, setting in mapping.items() if setting not in (None, -1)}


def _effective_values(config: Any) -> dict[str, Any]:
    """What the loaded model has, under the names of keys that transformers may not read."""
    values = config.to_dict()
    ropes = values.get("rope_parameters") or {}
    rope, local = ropes.get("full_attention", ropes), ropes.get("sliding_attention", {})
    head = values.get("head_dim") or config.hidden_size // getattr(config, "num_attention_heads", 1)
    kind = rope.get("rope_type", "default")
    return {
        "feed_forward_length": values.get("intermediate_size") or 4 * config.hidden_size,
        "attention.head_count_kv": getattr(config, "num_attention_heads", None),
        "attention.key_length": head,
        "attention.value_length": head,
        "attention.causal": True,
        "attention.sliding_window": values.get("sliding_window") or 0,
        "attention.layer_norm_epsilon": values.get("layer_norm_eps"),
        "attn_logit_softcapping": values.get("attn_logit_softcapping") or 0,
        "final_logit_softcapping": values.get("final_logit_softcapping") or 0,
        "use_parallel_residual": values.get("use_parallel_residual"),
        "rope.dimension_count": int(head * rope.get("partial_rotary_factor", 1)),
        "rope.freq_base": rope.get("rope_theta"),
        "rope.freq_base_swa": local.get("rope_theta"),
        "rope.scale_linear": rope.get("factor", 1),
        "rope.scaling.factor": rope.get("factor", 1),
        "rope.scaling.type": "none" if kind == "default" else kind,
        "rope.scaling.original_context_length": rope.get(
            "original_max_position_embeddings", values.get("max_position_embeddings")
        ),
    }


def _is_equal(stated: Any, effective: Any) -> bool:
    if isinstance(stated, float) and effective is not None:
        return math.isclose(stated, effective, rel_tol=1e-6)
    return bool(stated == effective)


def _unused_tensors(
    path: Path, tensors: tuple[str, ...], architecture: str, skeleton: Any
) -> list[str]:
    import gguf

    kinds = {name: kind for kind, name in gguf.MODEL_ARCH_NAMES.items()}
    layers, weights = skeleton.config.num_hidden_layers, skeleton.state_dict()
    names = gguf.get_tensor_name_map(kinds[architecture], layers)
    used = {names.get_name(name, try_suffixes=[".weight", ".bias"]) for name in weights}

    def is_needed(name: str) -> bool:  # Further blocks only draft tokens.
        block = re.match(r"blk\.(\d+)", name)
        return name != FREQUENCIES and not (block and int(block[1]) >= layers)

    if unnamed := [name for name in tensors if name not in used and is_needed(name)]:
        # Experts and others are renamed or fused on loading, so the count of numbers decides.
        stored = (t.n_elements for t in gguf.GGUFReader(path).tensors if is_needed(t.name))
        is_tied = "output.weight" not in tensors
        room = sum(w.numel() for n, w in weights.items() if not (is_tied and "lm_head.w" in n))
        return unnamed if sum(stored) > room else []
    return []


def follow_file(tokenizer: Any, metadata: dict[str, Any], name: str) -> str | None:
    """Makes it tokenise as llama.cpp does, or else says why it cannot."""
    settings = {key.removeprefix("tokenizer.ggml."): value for key, value in metadata.items()}
    backend, split = tokenizer.backend_tokenizer, settings.get("pre", "default")
    if "add_bos_token" in settings:
        tokenizer.add_bos_token = bool(settings["add_bos_token"])
    if settings["model"] != "gpt2":
        has_space = backend.encode("a", add_special_tokens=False).tokens[0].startswith("▁")
        if has_space == settings.get("add_space_prefix", has_space):
            return None
        return f"transformers does not heed the add_space_prefix of {name}. {_USE_LLAMA_CPP}"
    words = pre_tokenizers.ByteLevel(add_prefix_space=False)
    if split in _GPT2_SPLITS:
        backend.pre_tokenizer = words
    elif split in _DIGIT_SPLITS:
        digits = pre_tokenizers.Digits(individual_digits=True)
        backend.pre_tokenizer = pre_tokenizers.Sequence([digits, words])
    elif split not in getattr(gguf_tokenizer_mapping, "GGUF_PRE_TOKENIZER_SPLITS", ()):
        return (
            f"{name} splits text by the rule {split!r}, which transformers lacks. {_USE_LLAMA_CPP}"
        )
    return None


def apply_frequencies(model: Any, path: Path) -> None:
    """Llama 3 slows its rotary frequencies by factors that the file keeps as a tensor."""
    import gguf

    if FREQUENCIES in read_gguf_metadata(str(path))[1]:
        (factors,) = (t.data for t in gguf.GGUFReader(path).tensors if t.name == FREQUENCIES)
        for name, frequencies in model.named_buffers(remove_duplicate=True):
            if name.endswith(".inv_freq"):
                frequencies /= torch.tensor(factors).to(frequencies)
