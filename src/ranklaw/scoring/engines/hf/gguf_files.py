"""What a GGUF file holds that transformers, which dequantises it, passes over."""

from pathlib import Path
from typing import Any

import torch
from transformers.integrations.gguf import read_gguf_metadata
from transformers.integrations.gguf.gguf_tokenizer_mapping import GGUF_PRE_TOKENIZER_SPLITS

from ranklaw.errors import RanklawError, note

_FREQUENCIES = "rope_freqs.weight"
_PLAIN_SPLITS = {None, "default", "gpt-2", "smollm"}


def quantization_of(path: Path, config: Any, name: str) -> str:
    """Its type, such as Q4_K_M. A file that would load as another model is refused."""
    import gguf

    metadata, tensors = read_gguf_metadata(str(path))
    if metadata.get("split.count", 1) > 1:
        raise RanklawError(
            f"{name} is one part of several. Join them with llama-gguf-split --merge."
        )
    scaling = metadata.get(f"{metadata['general.architecture']}.rope.scaling.type", "none")
    is_lost = scaling != "none" and scaling not in str(getattr(config, "rope_parameters", ""))
    if is_lost or any(tensor.startswith("rope_factors") for tensor in tensors):
        raise RanklawError(
            f"{name} scales its positions, which transformers does not read from GGUF files. "
            "Score the model's safetensors instead."
        )
    if (split := metadata.get("tokenizer.ggml.pre")) not in {
        *_PLAIN_SPLITS,
        *GGUF_PRE_TOKENIZER_SPLITS,
    }:
        note(
            f"{name} splits text by the rule {split!r}, which transformers lacks, so its tokens "
            "may differ from llama.cpp's. `divergence` is unaffected: it uses the base's."
        )
    note("A GGUF file is dequantised, so this measures its weights, not llama.cpp's kernels.")
    kinds = {kind.value: kind.name.partition("_")[2] for kind in gguf.LlamaFileType}
    return kinds.get(metadata.get("general.file_type")) or "GGUF"


def apply_frequencies(model: Any, path: Path) -> None:
    """Llama 3 slows its rotary frequencies by factors that the file keeps as a tensor."""
    import gguf

    if _FREQUENCIES in read_gguf_metadata(str(path))[1]:
        (factors,) = (t.data for t in gguf.GGUFReader(path).tensors if t.name == _FREQUENCIES)
        for name, frequencies in model.named_buffers(remove_duplicate=True):
            if name.endswith(".inv_freq"):
                frequencies /= torch.tensor(factors).to(frequencies)
