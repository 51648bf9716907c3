"""A Ray worker. It shares no disk with the driver, so the weights travel through Ray."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import ray
import torch
from filelock import FileLock

from ranklaw.errors import collected_notes
from ranklaw.process_setup import prepare_process
from ranklaw.scoring.engines.hf.checkpoint import Checkpoint
from ranklaw.scoring.engines.hf.devices import choose_device
from ranklaw.scoring.engines.hf.loading import Loader
from ranklaw.scoring.engines.hf.scorer import Scorer
from ranklaw.scoring.kernels.head import Reference
from ranklaw.scoring.run.scores import Scores
from ranklaw.scoring.text.window import Window

_CHUNK_BYTES = 1 << 26


@dataclass(frozen=True)
class Parcel:
    """A checkpoint's files by name, each as references to its chunks in Ray's object store."""

    key: str
    files: dict[str, list[Any]]

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Parcel":
        files: dict[str, list[Any]] = {}
        for path in checkpoint.files():
            chunks = files[path.relative_to(checkpoint.folder).as_posix()] = []
            with path.open("rb") as file:
                while chunk := file.read(_CHUNK_BYTES):
                    chunks.append(ray.put(chunk))
        return cls(uuid.uuid4().hex, files)

    @contextmanager
    def unpacked(self) -> Iterator[Path]:
        """The workers of a node share one copy, which the last of them to load removes."""
        root = Path(tempfile.gettempdir(), f"ranklaw-{self.key}")
        lock, mark = FileLock(f"{root}.lock"), root / f"user-{os.getpid()}-{uuid.uuid4().hex}"
        try:
            with lock:
                root.mkdir(mode=0o700, exist_ok=True)
                mark.touch()
                if not (root / "whole").exists():
                    self._write(root / "partial")
                    (root / "partial").rename(root / "whole")
            yield root / "whole"
        finally:
            with lock:
                mark.unlink(missing_ok=True)
                if not any(root.glob("user-*")):
                    shutil.rmtree(root, ignore_errors=True)

    def _write(self, folder: Path) -> None:
        for name, chunks in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("wb") as file:
                file.writelines(map(ray.get, chunks))


class Worker:
    def __init__(self, loader: Loader, parcels: list[Parcel], device: str, cores: int) -> None:
        prepare_process()
        torch.set_num_threads(cores)
        self._loader, self._parcels, self._device = loader, parcels, device

    def ready(self) -> None:
        """Returns once Ray has found room for this worker."""

    def score(self, shards: list[list[Window]]) -> tuple[list[Scores], list[str]]:
        """Each shard's scores, and the notes that the driver should pass on."""
        with collected_notes() as notes:
            return list(self._scorer.score(shards)), notes

    def reference(self, _: None) -> tuple[list[Reference | None], list[str]]:
        found = self._scorer.reference
        return [found and found.to(torch.device("cpu"))], []

    @cached_property
    def _scorer(self) -> Scorer:
        """Loading waits for the first task, because Ray hides the errors of a constructor."""
        with ExitStack() as stack:
            folder, *base_folder = (stack.enter_context(part.unpacked()) for part in self._parcels)
            base = Checkpoint(self._loader.name, base_folder[0]) if base_folder else None
            checkpoint = replace(self._loader.checkpoint, folder=folder, on_hub=False, base=base)
            return replace(self._loader, checkpoint=checkpoint).scorer(choose_device(self._device))
