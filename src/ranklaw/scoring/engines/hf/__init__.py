"""All that knows transformers: finding, loading and running models, here or on Ray."""

from contextlib import AbstractContextManager

from ranklaw.options.defaults import DEFAULT_ENGINE
from ranklaw.options.scoring import ScoringOptions
from ranklaw.scoring.run.engine import Engine, Prepare
from ranklaw.store.columns import DIVERGENCES, SCORES


def _start(options: ScoringOptions) -> AbstractContextManager[Prepare]:
    from ranklaw.scoring.engines.hf.engine import started

    return started(options)


ENGINE = Engine(
    name=DEFAULT_ENGINE,
    title="transformers",
    start=_start,
    columns=(*SCORES, *DIVERGENCES, "top_logprobs"),
    options=("dtype", "plain", "device", "ray", "trust_remote_code"),
    sampler_order=("temperature", "top_k", "top_p", "min_p"),
    sampler_defaults={"top_k": 50},
    samples_its_draft=True,
)
