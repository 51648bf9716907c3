"""A model's files: where they are, what they hold, and their fingerprint."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

from ranklaw.errors import RanklawError
from ranklaw.scoring.hf import hub
from ranklaw.store.manifest import fingerprint

_SUFFIXES = {"model": ".safetensors", "pytorch_model": ".bin"}  # As transformers prefers them.
_SHA256 = re.compile("[0-9a-f]{64}")
_CONFIG, _ADAPTER_CONFIG = "config.json", "adapter_config.json"
_CONFIG_KEYS_WITHOUT_EFFECT = {"transformers_version", "_name_or_path", "base_model_name_or_path"}


@dataclass(frozen=True)
class Checkpoint:
    """The folder of a model, or of a PEFT adapter on a `base`."""

    source: str
    folder: Path
    on_hub: bool = False
    base: "Checkpoint | None" = None

    @classmethod
    def locate(cls, source: str) -> "Checkpoint":
        """Find a folder or a Hub model. Only its small files are downloaded."""
        path = Path(source).expanduser()
        if path.is_file() or (not path.exists() and source.startswith(("/", ".", "~"))):
            raise RanklawError(f"{source} is not a folder. Give the folder that holds {_CONFIG}.")
        on_hub = not path.is_dir()
        folder = hub.download(source) if on_hub else path
        if (folder / _ADAPTER_CONFIG).is_file():
            base = json.loads((folder / _ADAPTER_CONFIG).read_bytes())["base_model_name_or_path"]
            return cls(source, folder, on_hub, cls.locate(base))
        if not (folder / _CONFIG).is_file():
            raise RanklawError(
                f"{source} has no {_CONFIG}. Give a model saved by transformers' save_pretrained."
            )
        checkpoint = cls(source, folder, on_hub)
        if not on_hub:
            checkpoint.weight_files()
        return checkpoint

    @property
    def model_folder(self) -> Path:
        return (self.base or self).folder

    @property
    def tokenizer_folder(self) -> Path:
        return self.folder if any(self.folder.glob("tokenizer*")) else self.model_folder

    def weight_files(self) -> list[Path]:
        """Downloads them, if need be."""
        for stem, suffix in _SUFFIXES.items():
            names = [f"adapter_model{suffix}" if self.base else stem + suffix]
            index = self.folder / f"{names[0]}.index.json"
            if index.is_file() and not (self.folder / names[0]).is_file():
                names = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
            if self.on_hub:
                hub.download(self.source, names, commit=self.folder.name)
            if all((self.folder / name).is_file() for name in names):
                return [self.folder / name for name in names]
        raise RanklawError(
            f"{self.source} lacks model.safetensors, pytorch_model.bin or a part of one. "
            "Give a model saved by transformers' save_pretrained."
        )

    def files(self) -> list[Path]:
        """All that it takes to load the model, without its tokenizer or its base."""
        patterns = [_CONFIG, _ADAPTER_CONFIG, "*.index.json", "quant*.json", "*.py"]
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

    def _digest(self, path: Path) -> str:
        """SHA-256. The Hub's cache keeps a large file under that very name."""
        if self.on_hub and path.is_symlink() and _SHA256.fullmatch(name := path.readlink().name):
            return name
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
