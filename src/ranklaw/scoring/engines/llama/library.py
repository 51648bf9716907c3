"""The few calls to llama.cpp that scoring needs."""

import ctypes
import re
import weakref
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from ranklaw.errors import RanklawError
from ranklaw.scoring.engines.llama.ggml import Gpu
from ranklaw.scoring.text.window import Window, common_length

# Its logits depend on how many tokens go through at once, so that never varies.
BATCH_TOKENS = 128
_ERROR_LEVEL = 4
_errors: list[str] = []


class LlamaError(RanklawError):
    """With llama.cpp's own reason."""

    def __init__(self, name: str, fix: str) -> None:
        cause = _errors[0].strip() if _errors else "no reason given"
        self.is_for_want_of_memory = bool(re.search("(?i)alloc|out of memory", " ".join(_errors)))
        fix = "Lower --context, or use a smaller file." if self.is_for_want_of_memory else fix
        super().__init__(f"llama.cpp cannot run {name} ({cause}). {fix}")


class Model:
    def __init__(
        self,
        path: Path,
        name: str,
        gpus: Sequence[Gpu] = (),
        gpu_layers: int = 0,
        vocabulary_only: bool = False,
    ) -> None:
        start()
        options = llama_cpp.llama_model_default_params()
        options.vocab_only, options.n_gpu_layers = vocabulary_only, gpu_layers
        # The list ends with a null. Without a list, llama.cpp would take every GPU.
        self._devices = (ctypes.c_void_p * (len(gpus) + 1))(*(gpu.handle for gpu in gpus))
        options.devices, self.has_gpu = ctypes.addressof(self._devices), bool(gpus)
        _errors.clear()
        self.name = name
        self.handle = llama_cpp.llama_model_load_from_file(bytes(path), options)
        if not self.handle:
            raise LlamaError(name, "Check that the file is whole, or upgrade llama-cpp-python.")
        weakref.finalize(self, llama_cpp.llama_model_free, self.handle)
        self.vocabulary = llama_cpp.llama_model_get_vocab(self.handle)
        self.vocab_size: int = llama_cpp.llama_vocab_n_tokens(self.vocabulary)

    def metadata(self) -> dict[str, str]:
        """The file's keys that are no arrays, as text."""

        def text(read: Any, index: int) -> str:
            room = ctypes.create_string_buffer(read(self.handle, index, None, 0) + 1)
            read(self.handle, index, room, len(room))
            return room.value.decode(errors="replace")

        key = llama_cpp.llama_model_meta_key_by_index
        value = llama_cpp.llama_model_meta_val_str_by_index
        indices = range(llama_cpp.llama_model_meta_count(self.handle))
        return {text(key, index): text(value, index) for index in indices}


class Reader:
    """Runs windows through a model, one after another."""

    def __init__(self, model: Model, context: int, threads: int) -> None:
        options = llama_cpp.llama_context_default_params()
        options.n_ctx = context
        options.n_batch = options.n_ubatch = BATCH_TOKENS
        options.n_threads = options.n_threads_batch = threads
        options.op_offload = options.offload_kqv = model.has_gpu
        _errors.clear()
        self._model, self._context = model, llama_cpp.llama_init_from_model(model.handle, options)
        if not self._context:
            raise LlamaError(model.name, "Lower --context.")
        self._batch = llama_cpp.llama_batch_ext_init(self._context)
        weakref.finalize(self, _free, self._context, self._batch, model)
        self.forget()

    def forget(self) -> None:
        self._read = np.zeros(0, np.int32)

    def logits(self, window: Window) -> Iterator[NDArray[np.float32]]:
        """Those before each target, a batch at a time. The next batch overwrites them."""
        inputs, is_wanted = window.ids[:-1], np.zeros(len(window.ids) - 1, bool)
        is_wanted[window.places - 1] = True
        kept = min(common_length(self._read, inputs), int(window.places[0]) - 1) * window.is_task
        memory = llama_cpp.llama_get_memory(self._context)
        if not (kept and llama_cpp.llama_memory_seq_rm(memory, 0, kept, -1)):
            llama_cpp.llama_memory_clear(memory, False)  # A recurrent model cannot step back.
            kept = 0
        self._read = inputs
        for start in range(kept, len(inputs), BATCH_TOKENS):
            part = slice(start, start + BATCH_TOKENS)
            self._decode(inputs[part], start, is_wanted[part])
            if rows := int(is_wanted[part].sum()):
                logits = llama_cpp.llama_get_logits(self._context)
                yield np.ctypeslib.as_array(logits, (rows, self._model.vocab_size))

    def _decode(self, ids: NDArray[np.int32], start: int, is_wanted: NDArray[np.bool_]) -> None:
        batch = self._batch
        llama_cpp.llama_batch_ext_clear(batch)
        for index, (token, wanted) in enumerate(zip(ids.tolist(), is_wanted.tolist(), strict=True)):
            # Models that also see images have up to four positions for each token.
            positions = (llama_cpp.llama_pos * 4)(*[start + index] * 4)
            llama_cpp.llama_batch_ext_add_token(batch, 0, token)
            llama_cpp.llama_batch_ext_set_pos(batch, index, positions)
            llama_cpp.llama_batch_ext_set_output_logits(batch, index, wanted)
        if llama_cpp.llama_process(self._context, llama_cpp.LLAMA_PROCESS_TYPE_DECODE, batch):
            raise LlamaError(self._model.name, "Lower --context, or use --device cpu.")


def _free(context: Any, batch: Any, model: Model) -> None:
    """It is handed the model so that the model outlives the context."""
    llama_cpp.llama_batch_ext_free(batch)
    llama_cpp.llama_free(context)


@llama_cpp.llama_log_callback
def _keep_errors(level: int, text: bytes, _: Any) -> None:
    if level == _ERROR_LEVEL:
        _errors.append(text.decode(errors="replace"))


@cache
def start() -> None:
    llama_cpp.llama_log_set(_keep_errors, ctypes.c_void_p())
    llama_cpp.llama_backend_init()
