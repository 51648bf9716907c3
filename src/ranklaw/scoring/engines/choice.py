"""Decides which engine runs each model, and starts engines as they are needed."""

import importlib
from collections.abc import Iterable
from contextlib import ExitStack
from importlib.util import find_spec

from ranklaw.errors import RanklawError
from ranklaw.models.names import is_gguf, split_variant
from ranklaw.options.scoring import ScoringOptions
from ranklaw.scoring.run.engine import Engine, Prepared
from ranklaw.store import Settings

_MODULES = {"transformers": "hf.engine", "llama.cpp": "llama.engine", "vllm": "vllm.engine"}


class Engines:
    def __init__(self, options: ScoringOptions, names: Iterable[str], stack: ExitStack) -> None:
        """`names` are those of all the models, with their endings. `stack` stops the engines."""
        self._options, self._stack = options, stack
        self._settings = Settings.of(options)
        self._started: dict[str, Engine] = {}
        variants = [split_variant(name)[1] for name in names]
        serves_all = options.server and "vllm" not in variants
        self._usual = options.engine or ("vllm" if serves_all else "transformers")
        engines = {self._settings.as_variant(variant or self._usual).engine for variant in variants}
        if bool(options.server) != ("vllm" in engines):
            raise RanklawError(
                "The vllm engine and --server URL go together. Give both or neither."
            )
        if options.ray and engines != {"transformers"}:
            raise RanklawError("Only transformers runs on Ray. Drop --ray.")
        for engine in sorted(engines):
            self._start(engine)

    def prepare(self, name: str, source: str, is_base: bool = False) -> Prepared:
        name, variant = split_variant(name)
        can_follow = not is_base or (self._usual == "llama.cpp" and is_gguf(source))
        settings = self._settings.as_variant(variant or (self._usual if can_follow else ""))
        return self._start(settings.engine).prepare(name, source, settings)

    def _start(self, engine: str) -> Engine:
        if engine == "llama.cpp" and not all(map(find_spec, ["llama_cpp", "gguf"])):
            raise RanklawError(
                "llama.cpp needs ranklaw's llama extra: pip install llama-cpp-python gguf"
            )
        if engine not in self._started:
            module = importlib.import_module(f"ranklaw.scoring.engines.{_MODULES[engine]}")
            self._started[engine] = self._stack.enter_context(module.started(self._options))
        return self._started[engine]
