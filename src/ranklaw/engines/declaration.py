"""What an engine declares."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

# The columns that come from a whole row of logits.
SCORES = ("rank", "ties", "logprob", "top_token_id", "top_logprob", "mass_above", "entropy")
DIVERGENCES = ("kl", "acceptance", "delta_p", "base_p_of_top")


@dataclass(frozen=True, kw_only=True)
class EngineTraits:
    name: str
    title: str
    columns: tuple[str, ...]  # The most that it can give.
    options: tuple[str, ...]  # Those that only some engines heed.
    suffix: str | None = None  # Files that end so run in this engine, and in no other.
    is_server: bool = False  # Nothing then proves that it has kept its weights.
    breaks_ties: bool = False  # Otherwise they count against the model.
    sampler_order: tuple[str, ...]
    sampler_defaults: Mapping[str, float] = field(default_factory=dict)  # The others are off.
    samples_its_draft: bool = False  # Otherwise it takes the draft's first choice.

    @property
    def chooses_precision(self) -> bool:
        return "dtype" not in self.options

    def owns(self, source: str) -> bool:
        """On the Hub, a file may have a revision after it."""
        name = source.partition("@")[0].lower()
        return bool(self.suffix and name.endswith(self.suffix)) and not Path(source).is_dir()
