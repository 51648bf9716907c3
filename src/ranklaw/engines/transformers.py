"""Folders and Hub models, in this process or on Ray."""

from ranklaw.engines.declaration import DIVERGENCES, SCORES, EngineTraits

TRANSFORMERS = EngineTraits(
    name="transformers",
    title="transformers",
    columns=SCORES + DIVERGENCES,
    options=("dtype", "plain", "device", "ray", "trust_remote_code"),
    sampler_order=("temperature", "top_k", "top_p", "min_p"),
    sampler_defaults={"top_k": 50},
    samples_its_draft=True,
)
