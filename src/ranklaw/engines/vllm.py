"""Whatever a running vLLM serves."""

from ranklaw.engines.declaration import EngineTraits

VLLM = EngineTraits(
    name="vllm",
    title="vLLM",
    columns=("rank", "ties", "logprob", "top_token_id", "top_logprob"),
    options=("server", "served_name", "trust_remote_code"),
    is_server=True,
    breaks_ties=True,
    sampler_order=("temperature", "min_p", "top_k", "top_p"),
)
