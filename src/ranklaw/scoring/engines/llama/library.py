"""The few calls to llama.cpp that scoring needs."""

import ctypes
import weakref
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from ranklaw.errors import RanklawError
from ranklaw.scoring.text.window import Window, common_length

# Its logits depend on how many tokens go through at once, so that never varies.
BATCH_TOKENS = 128
_ERROR_LEVEL = 4
_errors: list[str] = []


class Model:
    def __init__(self, path: Path, name: str, on_gpu: bool, vocabulary_only: bool = False) -> None:
        _start()
        options = llama_cpp.llama_model_default_params()
        options.vocab_only, options.n_gpu_layers = vocabulary_only, 999 if on_gpu else 0
        _errors.clear()
        self.name = name
        self.handle = llama_cpp.llama_model_load_from_file(bytes(path), options)
        if not self.handle:
            raise _failure(name, "Check that the file is whole, or upgrade llama-cpp-python.")
        weakref.finalize(self, llama_cpp.llama_model_free, self.handle)
        self.vocabulary = llama_cpp.llama_model_get_vocab(self.handle)
        self.vocab_size: int = llama_cpp.llama_vocab_n_tokens(self.vocabulary)


class Reader:
    """Runs windows through a model, one after another."""

    def __init__(self, model: Model, context: int, threads: int) -> None:
        options = llama_cpp.llama_context_default_params()
        options.n_ctx = context
        options.n_batch = options.n_ubatch = BATCH_TOKENS
        options.n_threads = options.n_threads_batch = threads
        self._model, self._context = model, llama_cpp.llama_init_from_model(model.handle, options)
        if not self._context:
            raise _failure(model.name, "Lower --context.")
        self._batch = llama_cpp.llama_batch_init(BATCH_TOKENS, 0, 1)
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
        batch.n_tokens = len(ids)
        for index, (token, wanted) in enumerate(zip(ids.tolist(), is_wanted.tolist(), strict=True)):
            batch.token[index], batch.pos[index], batch.logits[index] = token, start + index, wanted
            batch.n_seq_id[index], batch.seq_id[index][0] = 1, 0
        if llama_cpp.llama_decode(self._context, batch):
            raise _failure(self._model.name, "Lower --context, or use --device cpu.")


def _free(context: Any, batch: Any, model: Model) -> None:
    """It is handed the model so that the model outlives the context."""
    llama_cpp.llama_batch_free(batch)
    llama_cpp.llama_free(context)


def _failure(name: str, fix: str) -> RanklawError:
    cause = _errors[0].strip() if _errors else "no reason given"
    return RanklawError(f"llama.cpp cannot run {name} ({cause}). {fix}")


@llama_cpp.llama_log_callback
def _keep_errors(level: int, text: bytes, _: Any) -> None:
    if level == _ERROR_LEVEL:
        _errors.append(text.decode(errors="replace"))


@cache
def _start() -> None:
    llama_cpp.llama_log_set(_keep_errors, ctypes.c_void_p())
    llama_cpp.llama_backend_init()
