"""Which GPUs llama.cpp gets, and how many of a model's layers go on them."""

from collections.abc import Iterator

from ranklaw.errors import RanklawError
from ranklaw.scoring.engines.llama.ggml import Gpu

# How ggml's names for devices begin, by torch's name for their kind.
_BACKENDS = {"cuda": ("CUDA", "ROCm"), "mps": ("MTL", "Metal"), "xpu": ("SYCL",)}
_FREE_BYTES = 1 << 30  # What each GPU keeps for activations.


def choose_gpus(requested: str, present: list[Gpu]) -> list[Gpu]:
    choices = {"auto": present, "cpu": []}
    for kind, prefixes in _BACKENDS.items():
        if own := [gpu for gpu in present if gpu.name.startswith(prefixes)]:
            choices[kind] = own
            choices |= {f"{kind}:{index}": [gpu] for index, gpu in enumerate(own)}
    if requested not in choices:
        hint = "" if present else " For a GPU, llama-cpp-python must be built with it."
        raise RanklawError(
            f"--device {requested} is not available to llama.cpp. Use {' or '.join(choices)}.{hint}"
        )
    return choices[requested]


def layers_to_try(gpus: list[Gpu], layers: int, needed_bytes: int) -> Iterator[int]:
    """As many as the free memory holds, and then ever fewer. The last try is with none."""
    room = sum(max(0, gpu.free_bytes() - _FREE_BYTES) for gpu in gpus)
    count = min(layers, layers * room // needed_bytes)
    while count:
        yield count
        count = count * 3 // 4
    yield 0
