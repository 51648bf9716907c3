"""What a measurement is of, and the identity that follows from it.

The format grows by fields with defaults. An absent field reads as its default, and a setting at its
default stays out of the identity, so older manifests stay valid and keep their identity.
"""

import hashlib
import json
import re
from dataclasses import MISSING, asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

import msgspec

from ranklaw.errors import RanklawError
from ranklaw.models.catalog import training_tokens_of
from ranklaw.options.defaults import DEFAULT_ENGINE, TEXT_CONTEXT, Dtype
from ranklaw.options.scoring import ScoringOptions
from ranklaw.store.columns import ORIGINAL_NAMES

FORMAT_VERSION = 1
MANIFEST_NAME = "manifest.json"


class DamagedError(RanklawError):
    """A file in the store is not as it was written."""


def fingerprint(*parts: object) -> str:
    """SHA-256 of JSON values. Stored identities rest on it, so it must never change."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class ModelInfo:
    name: str
    family: str
    source: str
    architecture: str
    weights: str  # A fingerprint, like `tokenizer`.
    tokenizer: str
    params: int  # S: without embeddings and the output head. 0 if it is not known.
    total_params: int
    vocab_size: int  # The head's rows, which all compete for rank.
    quantization: str | None = None
    head_params: int | None = None
    file_bytes: int | None = None  # Of the weights as saved.
    step: int | None = None
    training_tokens: int | None = None
    idle_params: int = field(default=0, compare=False)  # Of the experts that a token does not use.
    batch_size: int | None = field(default=None, compare=False)  # Of its training, in sequences.
    # Steps of its run with their rates, up to the end of the run where that was planned.
    learning_rates: list[tuple[int, float]] | None = field(default=None, compare=False)
    # How its own files say to sample it, by transformers' names. None if that was not recorded.
    sampler: dict[str, float] | None = field(default=None, compare=False)
    sampler_order: list[str] | None = field(default=None, compare=False)  # If they give one.

    @property
    def trained_on(self) -> int | None:
        """Its training tokens, which a Pythia's name tells where the manifest does not."""
        return (
            training_tokens_of(self.name) if self.training_tokens is None else self.training_tokens
        )

    @property
    def costing_params(self) -> int:
        """Those that a token is multiplied by: the active ones, with the output head."""
        return self.params - self.idle_params + (self.head_params or 0)

    @property
    def run(self) -> str | None:
        """The training run during which the callback measured it."""
        is_live = self.source == "memory" and self.step is not None
        return self.name.rpartition("/")[0] if is_live else None


@dataclass(frozen=True)
class CorpusInfo:
    name: str
    source: str
    fields: list[str]
    seed: int
    is_task: bool
    documents: int  # In the sample, with those skipped.
    skipped: int
    text: str  # A fingerprint of the sample's text.
    windows: str  # A fingerprint of that text as tokenised, labelled and cut.
    origin: str = ""  # A fingerprint of where it came from, since `source` holds no path.
    cut_prompts: int | None = None  # Examples beyond the context. The first release slid over them.
    unknown_share: float = 0.0  # Of the scored text, what the tokenizer has no tokens for.
    prompting: str = ""  # A task's template, shots and chat.
    task_versions: dict[str, str] = field(default_factory=dict)  # Of lm-eval's definitions.
    grading: str = ""  # A fingerprint of how an lm-eval task computes its metrics, or "usual".
    chat_template: str = ""  # A fingerprint, where the corpus was rendered by one.
    template_date: str | None = None  # What a template that asks for the date was told.
    # What the template left out: characters by kind of text, and the number of "whole turns".
    unrendered: dict[str, int] = field(default_factory=dict)
    stretch: int = 1  # How many neighbouring windows of a token file count as one in an interval.
    precision: float | None = None  # What --precision grew the sample to.


@dataclass(frozen=True)
class Settings:
    context: int
    stride: int
    truncate: bool
    dtype: Dtype | Literal["served"]  # Some engines choose their own.
    plain: bool = False  # The model's own layers and logits, with nothing tuned or tiled.
    engine: str = DEFAULT_ENGINE
    # How many of each position's largest log-probabilities are stored. It changes no other number.
    keep_top: int = field(default=0, compare=False)

    def __post_init__(self) -> None:
        if self.context < 2:
            raise RanklawError(f"--context {self.context} is too short. Use 2 or more.")
        if not 1 <= self.stride <= self.context:
            raise RanklawError(
                f"--stride {self.stride} would not score every token. Use 1 to {self.context}."
            )
        if self.truncate and self.stride != self.context:
            raise RanklawError("--truncate keeps one window, so --stride has no effect. Drop one.")

    @property
    def engine_chooses_precision(self) -> bool:
        return self.dtype == "served"

    @classmethod
    def of(cls, options: ScoringOptions) -> "Settings":
        """Those of the options that change the numbers, for plain text in the default engine."""
        given: dict[str, Any] = {f.name: getattr(options, f.name, f.default) for f in fields(cls)}
        given["engine"] = DEFAULT_ENGINE
        given["context"] = TEXT_CONTEXT if options.context is None else options.context
        given["stride"] = given["context"] if options.stride is None else options.stride
        return cls(**given)

    def __str__(self) -> str:
        return self.described(is_whole=False)

    def described(self, is_whole: bool) -> str:
        parts: list[str] = [self.engine if self.engine_chooses_precision else self.dtype]
        if is_whole:
            parts.append("whole examples")
        else:
            parts.append(f"context {self.context}")
            parts.append("truncated" if self.truncate else f"stride {self.stride}")
        return ", ".join([*parts, "plain"] if self.plain else parts)

    @property
    def variant(self) -> str:
        """What follows a model's name, after a colon, to tell its measurements apart."""
        if self.engine_chooses_precision:
            return self.engine
        return "plain" if self.plain else self.dtype

    def required(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.default is MISSING}

    def departures(self) -> dict[str, Any]:
        """The optional settings that are not at their default."""
        defaults = {f.name: f.default for f in fields(self) if f.default is not MISSING}
        return {
            name: value for name, value in vars(self).items() if value != defaults.get(name, value)
        }


@dataclass(frozen=True)
class Deployment:
    """Where a model ran, for an engine whose numbers depend on that."""

    version: str
    served_name: str | None = None
    device: str | None = None

    def __str__(self) -> str:
        return ", ".join(filter(None, [self.served_name, self.device, self.version]))


@dataclass(frozen=True)
class ShardInfo:
    windows: int
    tokens: int
    key: str  # A fingerprint of all that determines the shard's rows.


@dataclass(frozen=True)
class Manifest:
    model: ModelInfo
    corpus: CorpusInfo
    settings: Settings
    shards: list[ShardInfo]
    versions: dict[str, str]
    requested: str  # When a command last asked for it, in UTC.
    columns: tuple[str, ...] = ORIGINAL_NAMES
    # Version 1 loaded some adapters and quantised models wrongly, and let some logits be rounded.
    # Version 2 let choices leak in some architectures, and mistook KL across vocabularies.
    # Version 3 counted other tokens of some conversations than the model would write.
    scoring_version: int = 1
    base: ModelInfo | None = None  # The model that this one's divergence is from.
    deployment: Deployment | None = None

    @property
    def identity(self) -> str:
        """Covers what changes the numbers. Names, devices, batches and workers stay out."""
        model, corpus = self.model, self.corpus
        settings = self.settings.required() | self.settings.departures()
        if self.base:
            settings["base"] = self.base.weights
        if self.deployment:
            settings["deployment"] = str(self.deployment)
        return fingerprint(model.weights, model.tokenizer, corpus.text, corpus.windows, settings)

    @property
    def context(self) -> int | None:
        """None if every example was read whole, as any context that holds them would."""
        is_whole = self.corpus.is_task and self.corpus.cut_prompts == 0
        return None if is_whole and not self.settings.truncate else self.settings.context

    @property
    def conditions(self) -> str:
        """The settings that bear on its numbers. Measurements that share them can be pooled."""
        return self.settings.described(is_whole=self.context is None)

    @property
    def spelling(self) -> str:
        """The model's name, as a user writes it to mean this variant."""
        variant = self.settings.variant
        return self.model.name + ("" if variant == "float32" else f":{variant}")

    @property
    def folder_name(self) -> str:
        bases = [self.base.name] if self.base else []
        unique = fingerprint(self.identity, self.model.name, self.corpus.name, *bases)[:12]
        return f"{_slug(self.model.name)}--{_slug(self.corpus.name)}--{unique}"

    @property
    def tokens(self) -> int:
        return sum(shard.tokens for shard in self.shards)

    def to_json(self) -> str:
        content = {"format_version": FORMAT_VERSION, "identity": self.identity} | asdict(self)
        return json.dumps(content | {"checksum": fingerprint(content)}, indent=1) + "\n"

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        damaged = DamagedError(
            f"{path} is damaged. Repeat the command that scored it, which rewrites the manifest "
            "and keeps the shards."
        )
        try:
            content = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
            header = msgspec.convert(content, _Header)
        except ValueError:
            raise damaged from None
        if header.format_version > FORMAT_VERSION:
            raise RanklawError(
                f"{path.parent} is in store format {header.format_version}, and this ranklaw "
                f"reads formats up to {FORMAT_VERSION}. Upgrade ranklaw."
            )
        try:
            manifest = msgspec.convert(content, cls)
        except (ValueError, RanklawError):
            raise damaged from None
        content.pop("checksum", None)
        if header.identity != manifest.identity or header.checksum not in (
            None,
            fingerprint(content),
        ):
            raise damaged
        return manifest


@dataclass(frozen=True)
class _Header:
    format_version: int
    identity: str | None = None
    checksum: str | None = None  # Of all other keys. The first release wrote none.


def _slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9.]+", "-", name)[-48:].strip("-.") or "unnamed"
