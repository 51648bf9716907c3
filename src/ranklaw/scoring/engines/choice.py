"""Decides which engine runs each model, and starts engines as they are needed."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, get_args

from ranklaw.errors import RanklawError
from ranklaw.options.defaults import DEFAULT_ENGINE, Dtype
from ranklaw.options.scoring import ScoringOptions
from ranklaw.scoring.engines import ENGINES, engine_of_file, engines_with
from ranklaw.scoring.engines.sources import split_variant
from ranklaw.scoring.run.engine import Engine, Prepared
from ranklaw.store import Settings

_SERVERS = [name for name, engine in ENGINES.items() if engine.is_server]


class StartedEngines:
    def __init__(
        self,
        options: ScoringOptions,
        sources: Mapping[str, str],
        base: Mapping[str, str],
        stack: ExitStack,
    ) -> None:
        """`sources` are by name, with any ending. So is the base of a divergence."""
        self._settings, self._has_base = Settings.of(options), bool(base)
        self._asked = ENGINES.get(options.engine or "")
        endings = {split_variant(name)[1] for name in sources}
        if options.server and not self._asked and endings.isdisjoint(_SERVERS):
            self._asked = ENGINES[_SERVERS[0]]
        settings = [self._settings_of(*model, is_base=False) for model in sources.items()]
        settings += [self._settings_of(*model, is_base=True) for model in base.items()]
        used = [ENGINES[one.engine] for one in settings]
        _check_options(options, used)
        self._prepare = {
            name: stack.enter_context(engine.start(options))
            for name, engine in ENGINES.items()
            if engine in used
        }

    def prepare(self, name: str, source: str, is_base: bool) -> Prepared:
        settings = self._settings_of(name, source, is_base)
        engine = ENGINES[settings.engine]
        if self._has_base and "kl" not in engine.columns:
            raise RanklawError(
                f"{engine.title} gives no whole distributions, so KL needs the engine "
                f"{engines_with('kl')}. Score both models, and use `ranklaw compare`."
            )
        if settings.keep_top and "top_logprobs" not in engine.columns:
            raise RanklawError(f"{engine.title} lists no top log-probabilities. Drop --keep-top.")
        return self._prepare[engine.name](split_variant(name)[0], source, settings)

    def _settings_of(self, name: str, source: str, is_base: bool) -> Settings:
        """--engine is for the models, so that a base may be the original of their files."""
        owner, asked = engine_of_file(source), None if is_base else self._asked
        variant = split_variant(name)[1] or (asked or owner or ENGINES[DEFAULT_ENGINE]).name
        settings = _as_variant(self._settings, variant)
        engine = ENGINES[settings.engine]
        if owner and engine is not owner:
            raise RanklawError(
                f"{source} runs only in {owner.title}, at the precision of its file. Drop "
                "--engine, --server and any ending of its name."
            )
        if engine.suffix and not owner:
            raise RanklawError(
                f"{engine.name} runs {engine.suffix} files, and {source} is none. Convert it first."
            )
        return settings


def _as_variant(settings: Settings, variant: Any) -> Settings:
    """From those of the default engine, as the ending of a model's name asks."""
    if variant in get_args(Dtype):
        return replace(settings, dtype=variant)
    if variant == "plain":
        return replace(settings, plain=True)
    if variant == DEFAULT_ENGINE:
        return settings
    return replace(settings, engine=variant, dtype="served", plain=False)


def _check_options(options: ScoringOptions, used: list[Engine]) -> None:
    """An option that no engine here would heed is refused."""
    servers = [engine for engine in used if engine.is_server]
    if servers and options.server is None:
        raise RanklawError(f"The engine {servers[0].name} needs --server URL. Give it.")
    if options.ray and not all("ray" in engine.options for engine in used):
        raise RanklawError(f"Only {DEFAULT_ENGINE} runs on Ray. Drop --ray.")
    if options.served_name and len(servers) > 1:
        raise RanklawError("--served-name is for one model. Score each in a command of its own.")
    usual = ScoringOptions()
    for name in sorted({name for engine in ENGINES.values() for name in engine.options}):
        is_heeded = any(name in engine.options for engine in used)
        if getattr(options, name) != getattr(usual, name) and not is_heeded:
            titles = " or ".join(dict.fromkeys(engine.title for engine in used))
            raise RanklawError(f"--{name.replace('_', '-')} does not apply to {titles}. Drop it.")
