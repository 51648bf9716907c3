"""One shard: its bytes, and the checks that guard them."""

import hashlib
import json
from collections.abc import Collection, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ranklaw.store.columns import schema
from ranklaw.store.manifest import DamagedError, ShardInfo

_KEY, _VERSIONS = b"ranklaw.key", b"ranklaw.versions"
_FLOATS = pa.float32(), pa.list_(pa.float32())


def encode(table: pa.Table, key: str, names: Sequence[str], versions: dict[str, str]) -> bytes:
    footer = {_KEY: key, _VERSIONS: json.dumps(versions)}
    columns = schema(names)
    sink = pa.BufferOutputStream()
    pq.write_table(
        table.select(columns.names).cast(columns).replace_schema_metadata(footer),
        sink,
        compression="zstd",
        write_statistics=["document"],
        use_dictionary=[field.name for field in columns if field.type not in _FLOATS],
    )
    return sink.getvalue().to_pybytes()


def file_name(index: int, content: bytes) -> str:
    return f"{index:06d}-{_checksum(content)}.parquet"


def index_of(path: Path) -> int:
    return int(path.name.partition("-")[0])


def read(path: Path, info: ShardInfo, columns: Sequence[str]) -> pa.Table:
    return verified(path, info, columns).read(columns, use_threads=False).replace_schema_metadata()


def may_hold(path: Path, documents: Collection[int]) -> bool:
    """By the least and the greatest document that its footer gives."""
    footer = pq.read_metadata(path)
    column = footer.schema.names.index("document")
    ranges = [footer.row_group(n).column(column).statistics for n in range(footer.num_row_groups)]
    return any(own.min <= document <= own.max for own in ranges for document in documents)


def verified(path: Path, info: ShardInfo, columns: Sequence[str]) -> pq.ParquetFile:
    """The shard in memory, if it is whole, is the one that `info` describes, and has `columns`."""
    content = path.read_bytes()
    if path.stem.endswith(f"-{_checksum(content)}"):
        shard = pq.ParquetFile(pa.BufferReader(content))
        has_key = (shard.schema_arrow.metadata or {}).get(_KEY) == info.key.encode()
        if has_key and set(columns) <= set(shard.schema_arrow.names):
            return shard
    raise DamagedError(
        f"The shard {path} is damaged. Repeat the command that scored it, which redoes it."
    )


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
