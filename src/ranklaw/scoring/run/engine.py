"""What the driver needs of whatever runs a model."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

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
    reference: Callable[[], object]  # What another model needs to diverge from this one.


class Prepared(Protocol):
    """A model that has been checked, and whose weights may not even be here yet."""

    model: ModelInfo  # Without the weights' fingerprint.
    tokenizer: Tokenizer
    settings: Settings  # Each job has its own context.
    context_limit: ContextLimit
    on_gpu: bool
    is_altered: bool  # Adapted or quantised.
    columns: Collection[str]  # Those of the store's scores that its engine can give.
    deployment: Deployment | None

    def fetch(self) -> None:
        """Get the weights ahead of their turn. A failure may wait until then."""

    def identified(self) -> ModelInfo:
        """With the weights' fingerprint."""

    def serving(self, settings: Settings, role: Role = ALONE) -> AbstractContextManager[Served]:
        """Loads the model on first use, and frees it at the end.

        `settings` has the longest context and the most top log-probabilities that will be needed.
        """


class Engine(Protocol):
    """Turns windows into columns."""

    def prepare(self, name: str, source: str, settings: Settings) -> Prepared: ...
