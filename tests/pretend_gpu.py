"""GPUs that are only pretended: real numbers on the CPU, in tensors that refuse to mix devices.

torch's own FakeTensorMode would not do, since the fast paths read values to check themselves.
"""

import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace

import torch
import transformers
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from ranklaw.scoring.kernels import programs

CPU, META = torch.device("cpu"), torch.device("meta")
_thread = threading.local()


@dataclass
class Machine:
    free: list[int]  # Each GPU's bytes, as its driver counts them.
    cached: int = 0  # On each, what torch has reserved and does not use.
    launches: list[torch.device] = field(default_factory=list)  # Of Triton's programs.


def pretend(monkeypatch, machine):
    """Patches torch. Run the code under test within the mode that this returns."""
    stream = SimpleNamespace(synchronize=lambda: None)
    stream.record_event = lambda: stream
    stand_ins = {
        "is_available": lambda: True,
        "is_bf16_supported": lambda *_, **__: True,
        "is_current_stream_capturing": lambda: False,
        "get_device_capability": lambda device=None: (9, 0),
        "device_count": lambda: len(machine.free),
        "current_device": _current_index,
        "device": _as_current,
        "set_device": _set_current,
        "current_stream": lambda device=None: stream,
        "mem_get_info": lambda device=0: (machine.free[_device(device).index], 80 << 30),
        "memory_reserved": lambda device=None: machine.cached,
        "memory_allocated": lambda device=None: 0,
        "empty_cache": lambda: None,
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    for name in "reduce_row", "compare_rows", "split_row":
        monkeypatch.setattr(programs, name, _Program(getattr(programs, name), machine))
    monkeypatch.setattr(transformers.modeling_utils, "caching_allocator_warmup", lambda *_: None)
    monkeypatch.setenv("HF_DEACTIVATE_ASYNC_LOAD", "1")  # The mode holds for one thread.
    monkeypatch.setattr(_thread, "index", 0, raising=False)
    return _Devices()


class _Devices(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name, keywords = getattr(function, "__name__", ""), dict(keywords or {})
        match name, *arguments[:1]:
            case "__get__", tensor:
                return _attribute(function, tensor, *arguments[1:])
            case "get_device", tensor:
                return _place(tensor).index if _place(tensor).type == "cuda" else -1
            case "pin_memory", tensor:
                assert _place(tensor) == CPU
                return tensor
            case "numpy" | "__array__", tensor if _place(tensor).type == "cuda":
                raise TypeError("can't convert a cuda tensor to numpy")
            case "cpu", tensor:
                return _moved(tensor, CPU)
            case "to" | "type_as", _:
                return _moved(*arguments, **keywords)
            case "device" | "_parse_to", int(index):
                return function(f"cuda:{index}")
            case "device" | "_parse_to" | "__set__" | "_has_compatible_shallow_copy_type", *_:
                return function(*arguments, **keywords)
        return _computed(function, name, arguments, keywords)


def _attribute(getter, tensor, *rest):
    place = _place(tensor) if getattr(getter.__self__, "__name__", "") in _OF_A_PLACE else None
    return _OF_A_PLACE[getter.__self__.__name__](place) if place else getter(tensor, *rest)


_OF_A_PLACE = {
    "device": lambda place: place,
    "is_cpu": lambda place: place == CPU,
    "is_cuda": lambda place: place.type == "cuda",
}


def _moved(tensor, *targets, device=None, dtype=None, copy=False, **_):
    place = _place(tensor)
    for target in *targets, device:
        if isinstance(target, Tensor):
            place, dtype = _place(target), target.dtype
        elif isinstance(target, torch.dtype):
            dtype = target
        elif isinstance(target, str | torch.device) or type(target) is int:
            place = _device(target)
    if place == META:
        return tensor.to(META, dtype)
    return _put(tensor.to(dtype or tensor.dtype, copy=copy or place != _place(tensor)), place)


def _computed(function, name, arguments, keywords):
    """As on a GPU, all tensors must be in one place, and the result is there too."""
    tensors = [leaf for leaf in tree_leaves((arguments, keywords)) if isinstance(leaf, Tensor)]
    if name in ("copy_", "expand_as", "view_as"):
        tensors = tensors[:1]
    if name in ("__getitem__", "__setitem__"):  # Indices may stay on the host.
        tensors = tensors[:1] + [tensor for tensor in tensors[1:] if _place(tensor) != CPU]
    places = {_place(tensor) for tensor in tensors if tensor.ndim or _place(tensor) != CPU}
    if len(places) > 1:
        raise RuntimeError(f"Expected all tensors to be on one device in {name}: {places}")
    place = next(iter(places), CPU)
    if keywords.get("device") is not None:
        place = _device(keywords["device"])
        keywords["device"] = META if place == META else CPU
    if name == "mm" and "out_dtype" in keywords:
        assert place.type == "cuda"
        assert arguments[0].dtype == arguments[1].dtype != torch.float32
        result = arguments[0].float() @ arguments[1].float()
    else:
        result = function(*arguments, **keywords)
    for leaf in tree_leaves(tuple(result) if isinstance(result, tuple) else result):
        if isinstance(leaf, Tensor):
            _put(leaf, place)
    return result


@dataclass
class _Program:
    """Triton launches on the current GPU, so every tensor must be there."""

    program: object
    machine: Machine

    def __getitem__(self, grid):
        def launch(*arguments, **keywords):
            places = {argument.device for argument in arguments if isinstance(argument, Tensor)}
            assert places == {_device("cuda")}
            self.machine.launches += places
            with torch._C.DisableTorchFunction():
                self.program[grid](*arguments, **keywords)

        return launch


def _place(tensor):
    """It is kept on the storage, so that views share it."""
    return META if tensor.is_meta else getattr(tensor.untyped_storage(), "place", CPU)


def _put(tensor, place):
    if not tensor.is_meta:
        tensor.untyped_storage().place = place
    return tensor


def _device(given):
    device = torch.device("cuda", given) if isinstance(given, int) else torch.device(given)
    is_current = device.type == "cuda" and device.index is None
    return torch.device("cuda", _current_index()) if is_current else device


def _current_index():
    return getattr(_thread, "index", 0)


def _set_current(device):
    """Each scoring thread begins with this, which is the chance to enter the mode there."""
    _thread.index = _device(device).index
    if threading.current_thread().name.startswith("ranklaw"):
        _Devices().__enter__()


@contextmanager
def _as_current(device):
    before = _current_index()
    _thread.index = before if device in (None, -1) else _device(device).index
    try:
        yield
    finally:
        _thread.index = before
