"""llama.cpp as an engine: a GGUF file with its own tokens and kernels."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import gguf
import llama_cpp
import torch
from transformers.integrations.gguf import read_gguf_metadata

from ranklaw.errors import RanklawError
from ranklaw.models.names import is_gguf
from ranklaw.options.scoring import ScoringOptions
from ranklaw.scoring.engines.hf.checkpoint import Checkpoint
from ranklaw.scoring.engines.hf.gguf_files import FREQUENCIES, quantization_of
from ranklaw.scoring.engines.llama.library import Model, Reader
from ranklaw.scoring.engines.llama.scorer import LlamaScorer
from ranklaw.scoring.engines.llama.tokenizer import LlamaTokenizer
from ranklaw.scoring.run.engine import Engine, Prepared, Role, Served
from ranklaw.scoring.text.context import ContextLimit
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.store import Settings
from ranklaw.store.columns import SCORES
from ranklaw.store.manifest import ModelInfo


@contextmanager
def started(options: ScoringOptions) -> Iterator[Engine]:
    yield _LlamaCpp(options)


@dataclass
class _LlamaCpp:
    options: ScoringOptions

    def prepare(self, name: str, source: str, settings: Settings) -> Prepared:
        if not is_gguf(source):
            raise RanklawError(
                f"llama.cpp runs GGUF files, and {source} is none. Convert it first."
            )
        return _File(name, Checkpoint.locate(source), settings, self.options)


class _File:
    columns: Collection[str] = SCORES
    is_altered = False

    def __init__(
        self, name: str, checkpoint: Checkpoint, settings: Settings, options: ScoringOptions
    ) -> None:
        self._checkpoint, self._path, self.settings = (
            checkpoint,
            checkpoint.weight_files()[0],
            settings,
        )
        self._threads = options.workers or torch.get_num_threads()
        outline = Model(self._path, name, on_gpu=False, vocabulary_only=True)
        self.on_gpu = options.device != "cpu" and llama_cpp.llama_supports_gpu_offload()
        if options.device not in ("auto", "cpu") and not self.on_gpu:
            raise RanklawError(
                f"This llama-cpp-python was built without a GPU, so it cannot use "
                f"{options.device}. Build it with one, or drop --device."
            )
        metadata, names = read_gguf_metadata(str(self._path))
        later_parts = map(gguf.GGUFReader, checkpoint.weight_files()[1:])
        tensors = {*names, *(tensor.name for part in later_parts for tensor in part.tensors)}
        self.tokenizer: Tokenizer = LlamaTokenizer(outline, metadata)
        architecture = metadata["general.architecture"]
        self.context_limit = ContextLimit(metadata.get(f"{architecture}.context_length"))
        self.model = self._described(
            outline, metadata, tensors, options.family or checkpoint.family
        )

    def fetch(self) -> None:
        """Locating the file fetched it."""

    def identified(self) -> ModelInfo:
        return self._checkpoint.identify(self.model)

    @contextmanager
    def serving(self, settings: Settings, role: Role = None) -> Iterator[Served]:
        @cache
        def scorer() -> LlamaScorer:
            base = None if role == "base" else role
            if isinstance(base, _File):
                base = base.reader(settings.context)
            reader = self.reader(settings.context)
            return LlamaScorer(self.model.name, reader, base, settings.keep_top)

        try:
            yield Served(lambda shards: scorer().score(shards), lambda: self)
        finally:
            scorer.cache_clear()

    def reader(self, context: int) -> Reader:
        model = Model(self._path, self.model.name, self.on_gpu)
        return Reader(model, context, self._threads)

    def _described(
        self, outline: Model, metadata: dict[str, Any], tensors: set[str], family: str | None
    ) -> ModelInfo:
        name, architecture = outline.name, metadata["general.architecture"]
        stated = {key.removeprefix(f"{architecture}."): value for key, value in metadata.items()}
        if not stated.get("attention.causal", True) or any(t.startswith("enc.") for t in tensors):
            raise RanklawError(f"{name} is an encoder, or has one. Use a causal language model.")
        limit, width = stated["context_length"], stated["embedding_length"]
        total, head = llama_cpp.llama_model_n_params(outline.handle), outline.vocab_size * width
        total -= (FREQUENCIES in tensors) * stated.get("rope.dimension_count", 0) // 2
        outer = head * (1 + ("output.weight" in tensors))
        outer += limit * width * ("position_embd.weight" in tensors)
        per_layer = stated.get("embedding_length_per_layer_input", 0) * stated["block_count"]
        return ModelInfo(
            name=name,
            family=family or f"{architecture}-{self.tokenizer.fingerprint[:6]}",
            source=self._checkpoint.pinned_source,
            architecture=architecture,
            weights="",
            tokenizer=self.tokenizer.fingerprint,
            params=total - outer - per_layer * outline.vocab_size,
            total_params=total,
            vocab_size=outline.vocab_size,
            quantization=quantization_of(metadata),
            head_params=head,
        )
