"""The per-token columns of a shard. docs/store.md explains each."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa


@dataclass(frozen=True)
class Column:
    type: pa.DataType
    only_with: str | None = None  # What a measurement must have for the column to apply.


# What a manifest that lists no columns holds. This list never changes.
_ORIGINAL = {
    "document": Column(pa.int32()),
    "position": Column(pa.int32()),
    "context": Column(pa.int32()),
    "token_id": Column(pa.int32()),
    "rank": Column(pa.int32()),
    "ties": Column(pa.int32()),
    "logprob": Column(pa.float32()),
    "top_token_id": Column(pa.int32()),
    "is_answer": Column(pa.bool_()),
    "bytes": Column(pa.int32()),
    "text": Column(pa.string()),
    "top_text": Column(pa.string()),
    "lead_text": Column(pa.string()),
    "document_id": Column(pa.string()),
    "document_hash": Column(pa.int64()),
    "group": Column(pa.string()),
}
ORIGINAL_NAMES = tuple(_ORIGINAL)

COLUMNS = _ORIGINAL | {
    "top_logprob": Column(pa.float32()),
    "mass_above": Column(pa.float32()),
    "entropy": Column(pa.float32()),
    "choice": Column(pa.int32(), only_with="choices"),
    "choice_characters": Column(pa.int32(), only_with="choices"),
    "kl": Column(pa.float32(), only_with="base"),
    "acceptance": Column(pa.float32(), only_with="base"),
    "base_logprob": Column(pa.float32(), only_with="base"),
    "base_top_token_id": Column(pa.int32(), only_with="base"),
}


def current_names(features: Collection[str] = ()) -> tuple[str, ...]:
    """The columns that a new measurement with these features gets."""
    return tuple(name for name, column in COLUMNS.items() if column.only_with in (None, *features))


def schema(names: Sequence[str]) -> pa.Schema:
    return pa.schema([(name, COLUMNS[name].type) for name in names])
