"""What a measurement is of, and the identity that follows from it."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, TypeVar, get_args

from ranklaw.errors import RanklawError
from ranklaw.options import Dtype

FORMAT_VERSION = 1
MANIFEST_NAME = "manifest.json"

Section = TypeVar("Section", "ModelInfo", "CorpusInfo", "Settings", "ShardInfo")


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
    params: int  # S: without embeddings and the output head.
    total_params: int
    vocab_size: int  # The head's rows, which all compete for rank.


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


@dataclass(frozen=True)
class Settings:
    context: int
    stride: int
    truncate: bool
    dtype: Dtype

    def __post_init__(self) -> None:
        if self.context < 2:
            raise RanklawError(f"--context {self.context} is too short. Use 2 or more.")
        if not 1 <= self.stride <= self.context:
            raise RanklawError(
                f"--stride {self.stride} would not score every token. Use 1 to {self.context}."
            )
        if self.truncate and self.stride != self.context:
            raise RanklawError("--truncate keeps one window, so --stride has no effect. Drop one.")
        if self.dtype not in get_args(Dtype):
            raise RanklawError(
                f"--dtype {self.dtype} is unknown. Use {', '.join(get_args(Dtype))}."
            )

    def __str__(self) -> str:
        windows = "truncated" if self.truncate else f"stride {self.stride}"
        return f"{self.dtype}, context {self.context}, {windows}"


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

    @property
    def identity(self) -> str:
        """Covers what changes the numbers. Names, devices, batches and workers stay out."""
        model, corpus = self.model, self.corpus
        return fingerprint(
            model.weights, model.tokenizer, corpus.text, corpus.windows, asdict(self.settings)
        )

    @property
    def folder_name(self) -> str:
        unique = fingerprint(self.identity, self.model.name, self.corpus.name)[:12]
        return f"{_slug(self.model.name)}--{_slug(self.corpus.name)}--{unique}"

    @property
    def tokens(self) -> int:
        return sum(shard.tokens for shard in self.shards)

    def to_json(self) -> str:
        header = {"format_version": FORMAT_VERSION, "identity": self.identity}
        return json.dumps(header | asdict(self), indent=1) + "\n"

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        try:
            data = json.loads(path.read_bytes())
            if data["format_version"] > FORMAT_VERSION:
                raise RanklawError(
                    f"{path.parent} is in store format {data['format_version']}, and this ranklaw "
                    f"reads formats up to {FORMAT_VERSION}. Upgrade ranklaw."
                )
            manifest = cls(
                model=_section(ModelInfo, data["model"]),
                corpus=_section(CorpusInfo, data["corpus"]),
                settings=_section(Settings, data["settings"]),
                shards=[_section(ShardInfo, shard) for shard in data["shards"]],
                versions=data["versions"],
                requested=data["requested"],
            )
            if manifest.identity == data["identity"]:
                return manifest
        except (ValueError, KeyError, TypeError):
            pass
        raise DamagedError(
            f"{path} is damaged. Repeat the command that scored it, which rewrites the manifest "
            "and keeps the shards."
        )


def _section(kind: type[Section], data: dict[str, Any]) -> Section:
    # Unknown keys are ignored, so that a later release can add some without a new format.
    return kind(**{field.name: data[field.name] for field in fields(kind)})


def _slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9.]+", "-", name)[-48:].strip("-.") or "unnamed"
