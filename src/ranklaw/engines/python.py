"""Any module or function that is in memory. No command starts it."""

from ranklaw.engines.declaration import SCORES, EngineTraits

PYTHON = EngineTraits(
    name="python", title="Python", columns=SCORES, options=("dtype",), sampler_order=()
)
