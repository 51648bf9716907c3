"""The options of scoring, as keywords and as one checked object."""

import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from ranklaw.corpus import Corpus
from ranklaw.corpus.spec import Source
from ranklaw.errors import RanklawError
from ranklaw.options import DEFAULT_CONTEXT, Dtype
from ranklaw.store import Settings

Corpora = Source | Corpus | Sequence[Corpus]


class ScoreOptions(TypedDict, total=False):
    context: int
    stride: int | None
    truncate: bool
    dtype: Dtype
    plain: bool
    device: str
    family: str | None
    workers: int | None
    ray: str | None
    trust_remote_code: bool
    progress: bool
    refresh: bool


@dataclass(frozen=True)
class Options:
    context: int = DEFAULT_CONTEXT
    stride: int | None = None
    truncate: bool = False
    dtype: Dtype = "float32"
    plain: bool = False
    device: str = "auto"
    family: str | None = None
    workers: int | None = None
    ray: str | None = None
    trust_remote_code: bool = False
    progress: bool = True
    refresh: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise RanklawError(f"--workers {self.workers} would score nothing. Use 1 or more.")
        if self.ray and not importlib.util.find_spec("ray"):
            raise RanklawError(
                "--ray needs Ray. Install ranklaw's ray extra: pip install 'ray>=2.50'"
            )

    def settings(self) -> Settings:
        stride = self.context if self.stride is None else self.stride
        return Settings(self.context, stride, self.truncate, self.dtype, self.plain)
