"""What is known of each engine without starting it. `scoring/engines` runs them."""

from typing import Any, Literal

from ranklaw.engines.declaration import EngineTraits
from ranklaw.engines.llama_cpp import LLAMA_CPP
from ranklaw.engines.python import PYTHON
from ranklaw.engines.transformers import TRANSFORMERS
from ranklaw.engines.vllm import VLLM

__all__ = [
    "ENGINES",
    "ENGINE_NAMES",
    "LLAMA_CPP",
    "PYTHON",
    "USUAL_ENGINE",
    "VLLM",
    "EngineTraits",
    "engine_named",
    "engine_of_file",
    "engines_with",
]

ENGINES = {engine.name: engine for engine in (TRANSFORMERS, LLAMA_CPP, VLLM)}  # For --engine.
USUAL_ENGINE = TRANSFORMERS
ENGINE_NAMES: Any = Literal[tuple(ENGINES)]


def engine_named(name: str) -> EngineTraits:
    """Of a measurement."""
    return PYTHON if name == PYTHON.name else ENGINES[name]


def engine_of_file(source: str) -> EngineTraits | None:
    """The engine that owns this kind of file, if one does."""
    return next((engine for engine in ENGINES.values() if engine.owns(source)), None)


def engines_with(column: str) -> str:
    """For a message that says where a column can be had."""
    return " or ".join(name for name, engine in ENGINES.items() if column in engine.columns)
