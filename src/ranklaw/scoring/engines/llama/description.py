"""What a GGUF file says of its model."""

import re
from contextlib import suppress

import llama_cpp

from ranklaw.errors import RanklawError
from ranklaw.scoring.engines.llama import ggml
from ranklaw.scoring.engines.llama.files import GgufFiles
from ranklaw.scoring.engines.llama.library import Model
from ranklaw.store.manifest import ModelInfo

_SAMPLER_NAMES = {
    "temp": "temperature",
    "penalty_repeat": "repetition_penalty",
    **{name: name for name in ("top_k", "top_p", "min_p", "xtc_probability", "mirostat")},
}
_OTHER_SPELLINGS = {"temp": "temperature", "nucleus": "top_p"}


class Description:
    def __init__(self, files: GgufFiles, outline: Model) -> None:
        self._files, self._outline, self.metadata = files, outline, outline.metadata()
        self._architecture = self.metadata["general.architecture"]
        self._tensors = {name for part in files.parts for name in ggml.tensor_names(part)}
        is_causal = self.metadata.get(f"{self._architecture}.attention.causal") != "false"
        if not is_causal or any(name.startswith("enc.") for name in self._tensors):
            raise RanklawError(
                f"{outline.name} is an encoder, or has one. Use a causal language model."
            )

    def count(self, key: str) -> int:
        """One of its architecture's numbers, or 0."""
        return int(self.metadata.get(f"{self._architecture}.{key}", 0))

    def cache_bytes(self, context: int) -> int:
        """Of the keys and values of all layers, in 16 bits."""
        heads = self.count("attention.head_count")
        share = (self.count("attention.head_count_kv") or heads) / heads if heads else 1
        return int(4 * context * self.count("block_count") * self.count("embedding_length") * share)

    def model_info(self, tokenizer: str) -> ModelInfo:
        """Without the weights' fingerprint."""
        vocabulary, width = self._outline.vocab_size, self.count("embedding_length")
        total, head = llama_cpp.llama_model_n_params(self._outline.handle), vocabulary * width
        if "rope_freqs.weight" in self._tensors:  # Constants, though stored as a tensor.
            total -= self.count("rope.dimension_count") // 2
        outer = 2 * head if "output.weight" in self._tensors else head
        if "position_embd.weight" in self._tensors:
            outer += self.count("context_length") * width
        per_layer = self.count("embedding_length_per_layer_input") * self.count("block_count")
        return ModelInfo(
            name=self._outline.name,
            family=self._files.family or f"{self._architecture}-{tokenizer[:6]}",
            source=self._files.pinned_source,
            architecture=self._architecture,
            weights="",
            tokenizer=tokenizer,
            params=total - outer - per_layer * vocabulary,
            total_params=total,
            vocab_size=vocabulary,
            quantization=self._quantization(),
            head_params=head,
            idle_params=self._idle_params(),
            file_bytes=self._files.stored_bytes(),
            sampler=self._sampler(),
            sampler_order=self._sampler_order(),
        )

    def _idle_params(self) -> int:
        """Each routed expert's matrices are the model's width by the expert's own."""
        width = self.count("expert_feed_forward_length") or self.count("feed_forward_length")
        stacks = [name for name in self._tensors if name.endswith("_exps.weight")]
        matrices = sum(2 if "gate_up" in name else 1 for name in stacks)
        idle = self.count("expert_count") - self.count("expert_used_count")
        return matrices * idle * width * self.count("embedding_length")

    def _sampler(self) -> dict[str, float]:
        values = {}
        for key, name in _SAMPLER_NAMES.items():
            with suppress(KeyError, ValueError):  # llama.cpp too passes over what is no number.
                values[name] = float(self.metadata[f"general.sampling.{key}"])
        return values

    def _sampler_order(self) -> list[str] | None:
        if not (sequence := self.metadata.get("general.sampling.sequence")):
            return None
        names = sequence.replace("-", "_").split(";")
        return [_OTHER_SPELLINGS.get(name, name) for name in names]

    def _quantization(self) -> str:
        """Such as Q4_K_M."""
        for constant, number in vars(llama_cpp).items():
            kind = re.fullmatch("LLAMA_FTYPE_(?:MOSTLY|ALL)_(.+)", constant)
            if kind and str(number) == self.metadata.get("general.file_type"):
                return kind[1]
        return "GGUF"
