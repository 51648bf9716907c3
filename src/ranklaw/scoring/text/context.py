"""How much a model can read at once, and how much it is given of each kind of corpus."""

from dataclasses import dataclass, replace

from ranklaw.corpus import Sample
from ranklaw.errors import RanklawError
from ranklaw.options.defaults import TEXT_CONTEXT
from ranklaw.options.scoring import ScoringOptions
from ranklaw.store import Settings

# For a model that states no limit, as a recurrent one does. lm-eval rolls over text in the second.
_WITHOUT_LIMIT, _ROLLING_WITHOUT_LIMIT = 1 << 20, 2048


@dataclass(frozen=True)
class ContextLimit:
    stated: int | None = None
    stretched: float | None = None  # With any scaling of its positions. Only --context goes so far.

    def check(self, name: str, context: int | None) -> None:
        most = self.stretched or self.stated
        if most and context and context > most:
            raise RanklawError(
                f"{name} reads at most {most} tokens, and would be given {context}. "
                f"Use --context {most} or less."
            )

    def settings_for(self, sample: Sample, settings: Settings, options: ScoringOptions) -> Settings:
        """Unless the user gave a context, examples are read whole, and text as in the paper."""
        if options.context is not None:
            return settings
        if sample.is_task:
            context = stride = self.stated or _WITHOUT_LIMIT
        elif sample.grader:
            context = stride = self.stated or _ROLLING_WITHOUT_LIMIT
        else:
            context = min(self.stated or TEXT_CONTEXT, TEXT_CONTEXT)
            stride = options.stride or context
        return replace(settings, context=context, stride=stride)
