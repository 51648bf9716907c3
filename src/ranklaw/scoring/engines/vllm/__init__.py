"""A running vLLM, through its HTTP API."""

from contextlib import AbstractContextManager

from ranklaw.options.scoring import ScoringOptions
from ranklaw.scoring.run.engine import Engine, Prepare


def _start(options: ScoringOptions) -> AbstractContextManager[Prepare]:
    from ranklaw.scoring.engines.vllm.engine import started

    return started(options)


ENGINE = Engine(
    name="vllm",
    title="vLLM",
    start=_start,
    columns=("rank", "ties", "logprob", "top_token_id", "top_logprob", "top_logprobs"),
    options=("server", "served_name", "trust_remote_code"),
    is_server=True,
    breaks_ties=True,
    sampler_order=("temperature", "min_p", "top_k", "top_p"),
)
