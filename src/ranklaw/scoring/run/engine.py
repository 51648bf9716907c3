"""What an engine declares, and what the driver needs of each model that it runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from ranklaw.options.scoring import ScoringOptions
from ranklaw.scoring.run.scores import ScoreShards
from ranklaw.scoring.text.context import ContextLimit
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.store.manifest import Deployment, ModelInfo, Settings


@dataclass(frozen=True)
class Role:
    """A model's part in a divergence, if it has one."""

    is_base: bool = False
    reference: object = None  # What the base gave. Each engine knows which kinds it can use.


ALONE = Role()


@dataclass(frozen=True)
class Served:
    score: ScoreShards
    reference: Callable[[], object] = lambda: None  # What a model needs to diverge from it.


class Prepared(ABC):
    """A model that has been checked, and whose weights may not even be here yet."""

    model: ModelInfo
    tokenizer: Tokenizer
    settings: Settings  # Each job has its own context.
    context_limit: ContextLimit
    on_gpu = False
    is_altered = False  # Adapted or quantised.
    lacking: Collection[str] = ()  # Those of its engine's columns that it cannot give.
    deployment: Deployment | None = None

    def fetch(self) -> None:  # noqa: B027  Most have nothing to fetch.
        """Get the weights ahead of their turn. A failure may wait until then."""

    def identified(self) -> ModelInfo:
        """With the weights' fingerprint, where that is too slow for `model` to have it."""
        return self.model

    @abstractmethod
    def serving(self, settings: Settings, role: Role = ALONE) -> AbstractContextManager[Served]:
        """Loads the model on first use, and frees it at the end.

        `settings` has the longest context and the most top log-probabilities that will be needed.
        """


Prepare = Callable[[str, str, Settings], Prepared]  # From a model's name and its source.


@dataclass(frozen=True, kw_only=True)
class Engine:
    """All that ranklaw knows of one. Every command reads this, so slow imports wait for `start`."""

    name: str
    title: str
    start: Callable[[ScoringOptions], AbstractContextManager[Prepare]]
    columns: tuple[str, ...]  # The most that it can give.
    # Those that only some engines heed. All but the default engine choose their own precision.
    options: tuple[str, ...] = ()
    suffix: str | None = None  # Files that end so run in this engine, and in no other.
    is_server: bool = False  # Nothing then proves that it has kept its weights.
    breaks_ties: bool = False  # Otherwise they count against the model.
    sampler_order: tuple[str, ...] = ("temperature", "top_k", "top_p", "min_p")
    sampler_defaults: Mapping[str, float] = field(default_factory=dict)  # The others are off.
    samples_its_draft: bool = False  # Otherwise it takes the draft's first choice.

    def owns(self, source: str) -> bool:
        """On the Hub, a file may have a revision after it."""
        name = source.partition("@")[0].lower()
        return bool(self.suffix and name.endswith(self.suffix)) and not Path(source).is_dir()
