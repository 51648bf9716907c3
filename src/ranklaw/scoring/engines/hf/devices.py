"""Which devices a model goes on."""

from typing import Any

import torch

from ranklaw.errors import RanklawError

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
    free = [torch.cuda.mem_get_info(index)[0] for index in range(torch.cuda.device_count())]
    room = {
        index: size - int(max(_FREE_BYTES, _FREE_SHARE * size)) for index, size in enumerate(free)
    }
    roomiest = max(room, key=room.__getitem__)
    if model_bytes <= room[roomiest]:
        return {"device_map": f"cuda:{roomiest}"}
    # What the GPUs cannot hold waits in main memory.
    return {"device_map": "sequential", "max_memory": {**room, "cpu": model_bytes}}


def enter_device(device: torch.device) -> None:
    """A new thread starts on the first GPU, whichever one the model is on."""
    if device.type in ("cuda", "xpu"):
        torch.get_device_module(device).set_device(device)
