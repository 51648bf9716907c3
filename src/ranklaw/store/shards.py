"""One shard: its columns, and its bytes with the checks that guard them."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ranklaw.store.manifest import DamagedError, Manifest, ShardInfo

# One row per scored token, in the order of the text. docs/store.md explains each column.
SCHEMA = pa.schema(
    [
        ("document", pa.int32()),
        ("position", pa.int32()),
        ("context", pa.int32()),
        ("token_id", pa.int32()),
        ("rank", pa.int32()),
        ("ties", pa.int32()),
        ("logprob", pa.float32()),
        ("top_token_id", pa.int32()),
        ("is_answer", pa.bool_()),
        ("bytes", pa.int32()),
        ("text", pa.string()),
        ("top_text", pa.string()),
        ("lead_text", pa.string()),
        ("document_id", pa.string()),
        ("document_hash", pa.int64()),
        ("group", pa.string()),
    ]
)
_KEY, _VERSIONS = b"ranklaw.key", b"ranklaw.versions"


def encode(index: int, table: pa.Table, manifest: Manifest) -> tuple[str, bytes]:
    """The shard's file name and content. The name carries the content's checksum."""
    footer = {_KEY: manifest.shards[index].key, _VERSIONS: json.dumps(manifest.versions)}
    sink = pa.BufferOutputStream()
    pq.write_table(
        table.cast(SCHEMA).replace_schema_metadata(footer),
        sink,
        compression="zstd",
        use_dictionary=[name for name in SCHEMA.names if name != "logprob"],
    )
    content = sink.getvalue().to_pybytes()
    return f"{index:06d}-{_checksum(content)}.parquet", content


def index_of(path: Path) -> int:
    return int(path.name.partition("-")[0])


def read(path: Path, info: ShardInfo, columns: Sequence[str]) -> pa.Table:
    content = path.read_bytes()
    if path.stem.endswith(f"-{_checksum(content)}"):
        shard = pq.ParquetFile(pa.BufferReader(content))
        if (shard.schema_arrow.metadata or {}).get(_KEY) == info.key.encode():
            return shard.read(columns, use_threads=False).replace_schema_metadata(None)
    raise DamagedError(
        f"The shard {path} is damaged. Repeat the command that scored it, which redoes it."
    )


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
