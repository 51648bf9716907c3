"""A GGUF model's files, here or on the Hub."""

import re
from dataclasses import dataclass
from pathlib import Path

from ranklaw.errors import RanklawError
from ranklaw.models.catalog import family_of
from ranklaw.scoring.engines.hf import hub
from ranklaw.store.manifest import fingerprint


@dataclass(frozen=True)
class GgufFiles:
    parts: list[Path]
    pinned_source: str  # With the commit of a Hub file. A manifest holds no absolute path of ours.
    repository: str | None = None

    @classmethod
    def locate(cls, source: str) -> "GgufFiles":
        """On the Hub, it is OWNER/NAME/FILE.gguf, with an optional @REVISION."""
        path = Path(source).expanduser()
        if path.exists() or source.startswith(("/", ".", "~")) or source.count("/") < 2:
            parts = [path.with_name(name) for name in _names_of_parts(path.name)]
            files = cls(parts, path.name if Path(source).is_absolute() else source)
        else:
            location, at, revision = source.partition("@")
            owner, name, file = location.split("/", 2)
            folder = hub.download(f"{owner}/{name}{at}{revision}", _names_of_parts(file))
            parts = [folder / part for part in _names_of_parts(file)]
            files = cls(parts, f"{location}@{folder.name}", f"{owner}/{name}")
        for part in parts:
            if not part.is_file():
                missing = source if len(parts) == 1 else f"{part.name}, a part of {source},"
                raise RanklawError(
                    f"{missing} does not exist. Give a file, or OWNER/NAME/FILE.gguf."
                )
        return files

    @property
    def family(self) -> str | None:
        return self.repository and family_of(self.repository)

    def stored_bytes(self) -> int:
        return sum(part.stat().st_size for part in self.parts)

    def fingerprint(self) -> str:
        return fingerprint(*(hub.digest(part, bool(self.repository)) for part in self.parts))


def _names_of_parts(name: str) -> list[str]:
    """llama.cpp may have split a model into several files."""
    if not (match := re.fullmatch(r"(.*)-\d{5}-of-(\d{5})\.gguf", name)):
        return [name]
    return [f"{match[1]}-{n + 1:05d}-of-{match[2]}.gguf" for n in range(max(int(match[2]), 1))]
