"""Reads one measurement's folder."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from ranklaw.errors import NotApplicableError, RanklawError
from ranklaw.grades import Grade
from ranklaw.options.defaults import DEFAULT_ENGINE
from ranklaw.spool import Spool
from ranklaw.store import grade_file, shards
from ranklaw.store.manifest import MANIFEST_NAME, Manifest

_CHUNK_ROWS = 1 << 17
_CHUNK_TOP_VALUES = 1 << 19


@dataclass(frozen=True)
class Measurement:
    """One model's scores on one corpus under one set of settings."""

    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "Measurement":
        return cls(folder, Manifest.read(folder / MANIFEST_NAME))

    def __str__(self) -> str:
        return f"{self.manifest.model.name} on {self.manifest.corpus.name}"

    @property
    def shard_folder(self) -> Path:
        return self.folder / "tokens"

    def shard_paths(self) -> dict[int, Path]:
        paths = self.shard_folder.glob("[0-9]" * 6 + "*-*.parquet")
        return {shards.index_of(path): path for path in paths}

    def missing_shards(self) -> list[int]:
        present = self.shard_paths()
        return [index for index in range(len(self.manifest.shards)) if index not in present]

    def is_finished(self) -> bool:
        lacks_grades = self.manifest.corpus.grading and not (self.folder / grade_file.NAME).exists()
        return not (self.missing_shards() or lacks_grades)

    @cached_property
    def grades(self) -> list[Grade]:
        """Of an lm-eval task. Any other corpus has none."""
        return (
            grade_file.read(self.folder / grade_file.NAME) if self.manifest.corpus.grading else []
        )

    def read(
        self, columns: Sequence[str], near: Collection[int] | None = None
    ) -> Iterator[pa.Table]:
        """All rows in order, in chunks of bounded size. A document may span chunks.

        With `near`, only the shards that may hold one of those documents are read.
        """
        if self.missing_shards():
            raise RanklawError(f"{self} is unfinished. Repeat the command that scored it.")
        if lacking := [name for name in columns if name not in self.manifest.columns]:
            if "top_token_id" not in self.manifest.columns:
                raise NotApplicableError(
                    f"{self} has only ranks, since its engine listed no top tokens. Score it "
                    f"with {DEFAULT_ENGINE}, or from a server whose --max-logprobs is above 0."
                )
            raise NotApplicableError(
                f"{self} lacks the column {lacking[0]}. Score it with the engine "
                f"{DEFAULT_ENGINE}, and with --refresh if an earlier release made it."
            )
        paths = self.shard_paths()
        if near is not None:
            for index, info in enumerate(self.manifest.shards):
                if shards.may_hold(paths[index], near):
                    yield shards.read(paths[index], info, columns)
            return
        if "top_logprobs" in columns:  # Each row may hold a thousand numbers.
            size = _CHUNK_TOP_VALUES // self.manifest.settings.keep_top
            for index, info in enumerate(self.manifest.shards):
                batches = shards.verified(paths[index], info, columns).iter_batches(
                    size, columns=columns
                )
                yield from (pa.Table.from_batches([batch]) for batch in batches)
            return
        chunk: list[pa.Table] = []
        rows = 0
        for index, info in enumerate(self.manifest.shards):
            chunk.append(shards.read(paths[index], info, columns))
            rows += info.tokens
            if rows >= _CHUNK_ROWS or index == len(self.manifest.shards) - 1:
                yield pa.concat_tables(chunk)
                chunk, rows = [], 0

    def decoded_once(self, columns: Collection[str]) -> "Measurement":
        """The same, except that `columns` are decoded once, into a temporary file."""
        names = [name for name in self.manifest.columns if name in columns]
        return _DecodedOnce(self.folder, self.manifest, names)


@dataclass(frozen=True)
class _DecodedOnce(Measurement):
    names: list[str]

    def decoded_once(self, columns: Collection[str]) -> Measurement:
        return self

    def read(
        self, columns: Sequence[str], near: Collection[int] | None = None
    ) -> Iterator[pa.Table]:
        if near is not None or not set(columns) <= set(self.names):
            yield from super().read(columns, near)
            return
        for start in range(0, len(self._decoded), len(self.names)):
            yield pa.table({n: self._decoded[start + self.names.index(n)] for n in columns})

    @cached_property
    def _decoded(self) -> Spool[pa.Array]:
        tables = super().read(self.names)
        return Spool(column.combine_chunks() for table in tables for column in table.columns)
