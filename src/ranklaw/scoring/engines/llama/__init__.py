"""llama.cpp, through llama-cpp-python."""

from contextlib import AbstractContextManager
from importlib.util import find_spec

from ranklaw.errors import RanklawError
from ranklaw.options.scoring import ScoringOptions
from ranklaw.scoring.run.engine import Engine, Prepare
from ranklaw.store.columns import DIVERGENCES, SCORES


def _start(options: ScoringOptions) -> AbstractContextManager[Prepare]:
    if not find_spec("llama_cpp"):
        raise RanklawError(
            "A GGUF file runs in llama.cpp. Install ranklaw's llama extra: "
            "pip install 'llama-cpp-python>=0.3.38'"
        )
    from ranklaw.scoring.engines.llama.engine import started

    return started(options)


ENGINE = Engine(
    name="llama.cpp",
    title="llama.cpp",
    start=_start,
    columns=(*SCORES, *DIVERGENCES, "top_logprobs"),
    options=("device",),
    suffix=".gguf",
    sampler_order=("top_k", "top_p", "min_p", "temperature"),
    sampler_defaults={"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8},
)
