"""llama.cpp as an engine: a GGUF file with its own tokens and kernels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial

import llama_cpp
import torch

from ranklaw.errors import RanklawError, note
from ranklaw.options.scoring import ScoringOptions
from ranklaw.scoring.engines.llama import ggml, library, placement
from ranklaw.scoring.engines.llama.description import Description
from ranklaw.scoring.engines.llama.files import GgufFiles
from ranklaw.scoring.engines.llama.library import LlamaError, Model, Reader
from ranklaw.scoring.engines.llama.scorer import LlamaScorer
from ranklaw.scoring.engines.llama.tokenizer import LlamaTokenizer
from ranklaw.scoring.kernels.head import Reference
from ranklaw.scoring.run.engine import ALONE, Prepare, Prepared, Role, Served
from ranklaw.scoring.text.context import ContextLimit
from ranklaw.store import Settings
from ranklaw.store.manifest import Deployment, ModelInfo


@contextmanager
def started(options: ScoringOptions) -> Iterator[Prepare]:
    if not hasattr(llama_cpp, "llama_process"):
        raise RanklawError("llama-cpp-python is too old. Run pip install -U llama-cpp-python")
    library.start()
    yield partial(_File, options, placement.choose_gpus(options.device, ggml.gpus()))


class _File(Prepared):
    def __init__(
        self,
        options: ScoringOptions,
        gpus: list[ggml.Gpu],
        name: str,
        source: str,
        settings: Settings,
    ) -> None:
        files = GgufFiles.locate(source)
        self._files, self._gpus, self.settings = files, gpus, settings
        self._threads = options.workers or torch.get_num_threads()
        outline = Model(files.parts[0], name, vocabulary_only=True)
        self._description = Description(files, outline)
        self.tokenizer = LlamaTokenizer(outline, self._description.metadata)
        self.model = self._description.model_info(self.tokenizer.fingerprint)
        self.context_limit = ContextLimit(self._description.count("context_length"))
        self.on_gpu = bool(self._gpus)
        device = " + ".join(gpu.description for gpu in self._gpus) or "cpu"
        self.deployment = Deployment(f"llama-cpp-python {llama_cpp.__version__}", device=device)

    def identified(self) -> ModelInfo:
        return replace(self.model, weights=self._files.fingerprint())

    @contextmanager
    def serving(self, settings: Settings, role: Role = ALONE) -> Iterator[Served]:
        @cache
        def scorer() -> LlamaScorer:
            reader, base = self.reader(settings.context), role.reference
            if isinstance(base, _File):
                base = base.reader(settings.context)
            assert isinstance(base, Reader | Reference | None)
            return LlamaScorer(self.model.name, reader, base, settings.keep_top)

        try:
            yield Served(lambda shards: scorer().score(shards), lambda: self)
        finally:
            scorer.cache_clear()

    def reader(self, context: int) -> Reader:
        """With as many layers on the GPUs as fit. The output head counts as one."""
        layers, name = self._description.count("block_count") + 1, self.model.name
        needed = self._files.stored_bytes() + self._description.cache_bytes(context)
        for count in placement.layers_to_try(self._gpus, layers, needed):
            try:
                reader = Reader(
                    Model(self._files.parts[0], name, self._gpus, count), context, self._threads
                )
                break
            except LlamaError as error:
                if not (count and error.is_for_want_of_memory):
                    raise
        if self._gpus and count < layers:
            note(f"{name} has {count} of its {layers} layers on the GPU, and the rest on the CPU.")
        return reader
