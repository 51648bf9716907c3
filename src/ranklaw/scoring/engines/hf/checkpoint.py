"""A model's files: where they are, what they hold, and their fingerprint."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ranklaw.errors import RanklawError, note
from ranklaw.models.catalog import family_of
from ranklaw.models.training import TRAINER_STATE
from ranklaw.scoring.engines.hf import hub
from ranklaw.store.manifest import ModelInfo, fingerprint

_SUFFIXES = {"model": ".safetensors", "pytorch_model": ".bin"}  # As transformers prefers them.
_CONFIG, _ADAPTER_CONFIG = "config.json", "adapter_config.json"
_TOKENIZER_FILES = "tokenizer*", "vocab*", "*.model", "tekken.json"
_CONFIG_KEYS_WITHOUT_EFFECT = {"transformers_version", "_name_or_path", "base_model_name_or_path"}


@dataclass(frozen=True)
class Checkpoint:
    """The folder of a model, or of a PEFT adapter on a `base`."""

    source: str
    folder: Path
    on_hub: bool = False
    base: "Checkpoint | None" = None

    @classmethod
    def locate(cls, source: str, needs_weights: bool = True) -> "Checkpoint":
        """Find a folder or a Hub model. Only its small files are downloaded."""
        path = Path(source).expanduser()
        is_local = path.exists() or source.startswith(("/", ".", "~"))
        if is_local and not path.is_dir():
            raise RanklawError(f"{source} is not a folder. Give the folder that holds {_CONFIG}.")
        on_hub = not path.is_dir()
        folder = hub.download(source) if on_hub else path
        if (folder / _ADAPTER_CONFIG).is_file():
            return cls(source, folder, on_hub, cls(source, folder, on_hub)._base_of_adapter())
        if not (folder / _CONFIG).is_file():
            raise RanklawError(
                f"{source} has no {_CONFIG}. Give a model saved by transformers' save_pretrained, "
                "or name one GGUF file within it."
            )
        checkpoint = cls(source, folder, on_hub)
        if needs_weights and not on_hub:
            checkpoint.weight_files()
        return checkpoint

    @property
    def model_folder(self) -> Path:
        return (self.base or self).folder

    @property
    def tokenizer_folder(self) -> Path | None:
        """Trainers often save the tokenizer only once, beside their checkpoints."""
        folders = [self.folder, self.model_folder]
        if (self.folder / TRAINER_STATE).is_file():
            folders.append(self.folder.parent)
        has_tokenizer = (f for f in folders for name in _TOKENIZER_FILES if any(f.glob(name)))
        return next(has_tokenizer, None)

    @property
    def pinned_source(self) -> str:
        """The commit of a Hub model. A manifest holds no absolute path of ours."""
        if self.on_hub:
            return f"{self.source.partition('@')[0]}@{self.folder.name}"
        return Path(self.source).name if Path(self.source).is_absolute() else self.source

    @property
    def family(self) -> str | None:
        return family_of(self.source.partition("@")[0]) if self.on_hub else None

    @property
    def generation_config(self) -> dict[str, Any]:
        """An adapter is served with that of its base."""
        path = self.model_folder / "generation_config.json"
        return json.loads(path.read_bytes()) if path.is_file() else {}

    def identify(self, model: ModelInfo) -> ModelInfo:
        self.note_copy_of_main()
        return replace(model, weights=self.fingerprint(), file_bytes=self.stored_bytes())

    @contextmanager
    def without_adapter(self) -> Iterator[Path]:
        """The model's folder. transformers would apply an adapter that it found there."""
        if not (self.base and self.base.folder == self.folder):
            yield self.model_folder
            return
        with tempfile.TemporaryDirectory() as scratch:
            for file in self.base.files():
                Path(scratch, file.name).symlink_to(file.resolve())
            yield Path(scratch)

    def _base_of_adapter(self) -> "Checkpoint":
        """The folder's own full weights, or else the model that the adapter names."""
        if (self.folder / _CONFIG).is_file():
            with suppress(RanklawError):
                self.weight_files()
                return self
        adapter = json.loads((self.folder / _ADAPTER_CONFIG).read_bytes())
        base, revision = adapter.get("base_model_name_or_path"), adapter.get("revision")
        if not base:
            raise RanklawError(
                f"{self.source} names no base model. "
                f"Set base_model_name_or_path in its {_ADAPTER_CONFIG}."
            )
        return self.locate(f"{base}@{revision}" if revision and not Path(base).is_dir() else base)

    def weight_files(self) -> list[Path]:
        """Downloads them, if need be."""
        for stem, suffix in _SUFFIXES.items():
            names = [f"adapter_model{suffix}" if self.base else stem + suffix]
            index = self.folder / f"{names[0]}.index.json"
            if index.is_file() and not (self.folder / names[0]).is_file():
                names = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
            if self.on_hub and not all((self.folder / name).is_file() for name in names):
                hub.download(self.source, names, commit=self.folder.name)
            if all((self.folder / name).is_file() for name in names):
                return [self.folder / name for name in names]
        raise RanklawError(
            f"{self.source} lacks model.safetensors, pytorch_model.bin or a part of one. "
            "Give a model saved by transformers' save_pretrained."
        )

    def stored_bytes(self) -> int:
        own = sum(file.stat().st_size for file in self.weight_files())
        return own + (self.base.stored_bytes() if self.base else 0)

    def files(self) -> list[Path]:
        """All that it takes to load the model, without its tokenizer or its base."""
        patterns = [
            _ADAPTER_CONFIG if self.base else _CONFIG,
            "*.index.json",
            "quant*.json",
            "*.py",
        ]
        return self.weight_files() + [f for pattern in patterns for f in self.folder.glob(pattern)]

    def fingerprint(self) -> str:
        """Covers the weights, and the configuration and code that give them meaning."""
        config = json.loads(
            (self.folder / (_ADAPTER_CONFIG if self.base else _CONFIG)).read_bytes()
        )
        code = sorted(self.folder.glob("*.py")) if "auto_map" in config else []
        return fingerprint(
            {key: config[key] for key in config.keys() - _CONFIG_KEYS_WITHOUT_EFFECT},
            [self._digest(file) for file in self.weight_files() + code],
            self.base and self.base.fingerprint(),
        )

    def note_copy_of_main(self) -> None:
        """Some repositories hold the final weights under the names of earlier steps."""
        repository, _, revision = self.source.partition("@")
        if self.on_hub and revision not in ("", "main"):
            digests = {file.name: self._digest(file) for file in self.weight_files()}
            if hub.is_copy_of_main(repository, self.folder.name, digests):
                note(f"{self.source} has the same weights as {repository}'s main branch.")

    def _digest(self, path: Path) -> str:
        return hub.digest(path, self.on_hub)
