"""Decides which engine runs each model, and starts engines as they are needed."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from importlib.util import find_spec

from ranklaw.engines import ENGINES, LLAMA_CPP, USUAL_ENGINE, VLLM, EngineTraits, engine_of_file
from ranklaw.errors import RanklawError
from ranklaw.models.names import split_variant
from ranklaw.options.scoring import ScoringOptions
from ranklaw.scoring.run.engine import Engine, Prepared
from ranklaw.store import Settings


def _started(engine: EngineTraits, options: ScoringOptions) -> AbstractContextManager[Engine]:
    """Each is slow to import, or may not be installed."""
    if engine is LLAMA_CPP:
        if not find_spec("llama_cpp"):
            raise RanklawError(
                "A GGUF file runs in llama.cpp. Install ranklaw's llama extra: "
                "pip install 'llama-cpp-python>=0.3.38'"
            )
        from ranklaw.scoring.engines.llama.engine import started
    elif engine is VLLM:
        from ranklaw.scoring.engines.vllm.engine import started
    else:
        from ranklaw.scoring.engines.hf.engine import started
    return started(options)


class Engines:
    def __init__(
        self,
        options: ScoringOptions,
        sources: Mapping[str, str],
        base: Mapping[str, str],
        stack: ExitStack,
    ) -> None:
        """`sources` are by name, with any ending. So is the base of a divergence."""
        self._options, self._settings = options, Settings.of(options)
        endings = {split_variant(name)[1] for name in sources}
        self._asked = ENGINES.get(options.engine or "")
        if options.server and not self._asked and VLLM.name not in endings:
            self._asked = VLLM
        used = [self._settings_of(*model, is_base=False).traits for model in sources.items()]
        used += [self._settings_of(*model, is_base=True).traits for model in base.items()]
        _check_options(options, used)
        self._started = {
            engine.name: stack.enter_context(_started(engine, options))
            for engine in ENGINES.values()
            if engine in used
        }

    def prepare(self, name: str, source: str, is_base: bool = False) -> Prepared:
        settings = self._settings_of(name, source, is_base)
        return self._started[settings.engine].prepare(split_variant(name)[0], source, settings)

    def _settings_of(self, name: str, source: str, is_base: bool) -> Settings:
        """--engine is for the models, so that a base may be the original of their files."""
        owner, asked = engine_of_file(source), None if is_base else self._asked
        variant = split_variant(name)[1] or (asked or owner or USUAL_ENGINE).name
        settings = self._settings.as_variant(variant)
        if owner and settings.traits is not owner:
            raise RanklawError(
                f"{source} runs only in {owner.title}, at the precision of its file. Drop "
                "--engine, --server and any ending of its name."
            )
        if settings.traits.suffix and not owner:
            raise RanklawError(
                f"{settings.engine} runs {settings.traits.suffix} files, and {source} is none. "
                "Convert it first."
            )
        return settings


def _check_options(options: ScoringOptions, used: list[EngineTraits]) -> None:
    """An option that no engine here would heed is refused."""
    if options.server is None and any(engine.is_server for engine in used):
        raise RanklawError(f"The engine {VLLM.name} needs --server URL. Give it.")
    if options.ray and not all("ray" in engine.options for engine in used):
        raise RanklawError(f"Only {USUAL_ENGINE.title} runs on Ray. Drop --ray.")
    if options.served_name and sum(engine.is_server for engine in used) > 1:
        raise RanklawError("--served-name is for one model. Score each in a command of its own.")
    usual = ScoringOptions()
    for name in sorted({name for engine in ENGINES.values() for name in engine.options}):
        is_heeded = any(name in engine.options for engine in used)
        if getattr(options, name) != getattr(usual, name) and not is_heeded:
            titles = " or ".join(dict.fromkeys(engine.title for engine in used))
            raise RanklawError(f"--{name.replace('_', '-')} does not apply to {titles}. Drop it.")
