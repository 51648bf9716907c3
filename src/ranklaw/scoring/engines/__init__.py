"""The engines, which turn windows into columns."""

from typing import Any, Literal

from ranklaw.scoring.engines import hf, llama, vllm
from ranklaw.scoring.run.engine import Engine

ENGINES = {engine.name: engine for engine in [hf.ENGINE, llama.ENGINE, vllm.ENGINE]}
ENGINE_NAMES: Any = Literal[tuple(ENGINES)]


def engine_of_file(source: str) -> Engine | None:
    """The engine that owns this kind of file, if one does."""
    return next((engine for engine in ENGINES.values() if engine.owns(source)), None)


def engines_with(column: str) -> str:
    """For a message that says where a column can be had."""
    return " or ".join(name for name, engine in ENGINES.items() if column in engine.columns)
