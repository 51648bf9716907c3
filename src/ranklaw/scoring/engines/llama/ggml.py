"""The few calls to ggml, llama.cpp's own foundation, that llama-cpp-python does not wrap."""

import ctypes
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import llama_cpp
from llama_cpp._ctypes_extensions import load_shared_library

_GPU, _INTEGRATED_GPU = 1, 2


@dataclass(frozen=True)
class Gpu:
    handle: int
    name: str  # Such as CUDA0.
    description: str  # Such as NVIDIA H100.

    def free_bytes(self) -> int:
        free, total = c_size_t(), c_size_t()
        memory = _function("ggml_backend_dev_memory", None, c_void_p, c_void_p, c_void_p)
        memory(self.handle, ctypes.byref(free), ctypes.byref(total))
        return free.value


def gpus() -> list[Gpu]:
    """Integrated ones count only where there is no other, as in llama.cpp."""
    count = _function("ggml_backend_dev_count", c_size_t, library="ggml")()
    handles = map(
        _function("ggml_backend_dev_get", c_void_p, c_size_t, library="ggml"), range(count)
    )
    by_kind: dict[int, list[Gpu]] = {}
    for handle in handles:
        name, description = (
            _function(f"ggml_backend_dev_{fact}", c_char_p, c_void_p)(handle).decode()
            for fact in ("name", "description")
        )
        kind = _function("ggml_backend_dev_type", c_int, c_void_p)(handle)
        by_kind.setdefault(kind, []).append(Gpu(handle, name, description))
    return by_kind.get(_GPU) or by_kind.get(_INTEGRATED_GPU, [])


class _OpeningOptions(ctypes.Structure):
    _fields_ = (("no_alloc", c_bool), ("context", c_void_p))


def tensor_names(path: Path) -> list[str]:
    """Empty if the file cannot be read, which loading it will explain."""
    opened = _function("gguf_init_from_file", c_void_p, c_char_p, _OpeningOptions)
    if not (file := opened(bytes(path), _OpeningOptions(True, None))):
        return []
    try:
        name_of = _function("gguf_get_tensor_name", c_char_p, c_void_p, c_int64)
        count = _function("gguf_get_n_tensors", c_int64, c_void_p)(file)
        return [name_of(file, index).decode(errors="replace") for index in range(count)]
    finally:
        _function("gguf_free", None, c_void_p)(file)


@cache
def _function(name: str, result: Any, *arguments: Any, library: str = "ggml-base") -> Any:
    folder = Path(llama_cpp.llama_cpp._lib._name).parent
    function = load_shared_library(library, folder)[name]
    function.restype, function.argtypes = result, arguments
    return function
