"""GGUF files, with llama.cpp's own tokens and kernels."""

from ranklaw.engines.declaration import DIVERGENCES, SCORES, EngineTraits

LLAMA_CPP = EngineTraits(
    name="llama.cpp",
    title="llama.cpp",
    columns=SCORES + DIVERGENCES,
    options=("device",),
    suffix=".gguf",
    sampler_order=("top_k", "top_p", "min_p", "temperature"),
    sampler_defaults={"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8},
)
