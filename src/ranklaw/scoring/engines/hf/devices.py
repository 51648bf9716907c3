"""Which devices a model goes on."""

from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from ranklaw.errors import RanklawError
from ranklaw.scoring.run.scores import Scores

# What each GPU keeps free for activations and tiles of logits.
_FREE_BYTES, _FREE_SHARE = 1 << 30, 0.1


def choose_device(requested: str) -> str:
    available = {
        "cuda": torch.cuda.is_available(),
        "xpu": torch.xpu.is_available(),
        "mps": torch.backends.mps.is_available(),
    }
    usable = [*(kind for kind in available if available[kind]), "cpu"]
    if requested == "auto":
        return usable[0]
    usable += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if requested not in usable:
        raise RanklawError(
            f"--device {requested} is not available here. Use {' or '.join(usable)}."
        )
    return requested


def placement(device: str, model_bytes: int) -> dict[str, Any]:
    """Options for `from_pretrained`. Only a model that must be spread is spread."""
    if device != "cuda" or torch.cuda.device_count() < 2:
        return {"device_map": None if device == "cpu" else device}
    free = [_free_bytes(index) for index in range(torch.cuda.device_count())]
    room = {
        index: size - int(max(_FREE_BYTES, _FREE_SHARE * size)) for index, size in enumerate(free)
    }
    roomiest = max(room, key=room.__getitem__)
    if model_bytes <= room[roomiest]:
        return {"device_map": f"cuda:{roomiest}"}
    # What the GPUs cannot hold waits in main memory.
    return {"device_map": "sequential", "max_memory": {**room, "cpu": model_bytes}}


def _free_bytes(index: int) -> int:
    """With what torch keeps in its cache from earlier models, which the driver counts as used."""
    cached = torch.cuda.memory_reserved(index) - torch.cuda.memory_allocated(index)
    return torch.cuda.mem_get_info(index)[0] + cached


def enter_device(device: torch.device) -> None:
    """A new thread starts on the first GPU, whichever one the model is on."""
    if device.type in ("cuda", "xpu"):
        torch.get_device_module(device).set_device(device)


def sent(array: NDArray[Any], device: torch.device) -> Tensor:
    """From pinned memory, a copy need not wait for the GPU's earlier work."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def fetched(columns: dict[str, Tensor]) -> Callable[[], Scores]:
    """Starts copying them to the host. Calling the result waits until they are there."""
    device = next(iter(columns.values())).device
    on_gpu = device.type == "cuda"
    copies = {name: column.to("cpu", non_blocking=on_gpu) for name, column in columns.items()}
    copied = torch.cuda.current_stream(device).record_event() if on_gpu else None

    def wait() -> Scores:
        if copied:
            copied.synchronize()
        return {name: column.numpy() for name, column in copies.items()}

    return wait
