"""The per-token columns of a shard. docs/store.md explains each."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa

# The columns that come from a whole row of logits.
SCORES = ("rank", "ties", "logprob", "top_token_id", "top_logprob", "mass_above", "entropy")
DIVERGENCES = ("kl", "acceptance", "delta_p", "base_p_of_top")


@dataclass(frozen=True)
class StoredColumn:
    type: pa.DataType
    only_with: str | None = None  # What a measurement must have for the column to apply.


# What a manifest that lists no columns holds. This list never changes.
_ORIGINAL = {
    "document": StoredColumn(pa.int32()),
    "position": StoredColumn(pa.int32()),
    "context": StoredColumn(pa.int32()),
    "token_id": StoredColumn(pa.int32()),
    "rank": StoredColumn(pa.int32()),
    "ties": StoredColumn(pa.int32()),
    "logprob": StoredColumn(pa.float32()),
    "top_token_id": StoredColumn(pa.int32()),
    "is_answer": StoredColumn(pa.bool_()),
    "bytes": StoredColumn(pa.int32()),
    "text": StoredColumn(pa.string()),
    "top_text": StoredColumn(pa.string()),
    "lead_text": StoredColumn(pa.string()),
    "document_id": StoredColumn(pa.string()),
    "document_hash": StoredColumn(pa.int64()),
    "group": StoredColumn(pa.string()),
}
ORIGINAL_NAMES = tuple(_ORIGINAL)

COLUMNS = _ORIGINAL | {
    "top_logprob": StoredColumn(pa.float32()),
    "mass_above": StoredColumn(pa.float32()),
    "entropy": StoredColumn(pa.float32()),
    "choice": StoredColumn(pa.int32(), only_with="choices"),
    "choice_characters": StoredColumn(pa.int32(), only_with="choices"),
    "kl": StoredColumn(pa.float32(), only_with="base"),
    "acceptance": StoredColumn(pa.float32(), only_with="base"),
    "base_logprob": StoredColumn(pa.float32(), only_with="base"),
    "base_top_token_id": StoredColumn(pa.int32(), only_with="base"),
    "delta_p": StoredColumn(pa.float32(), only_with="base"),
    "base_p_of_top": StoredColumn(pa.float32(), only_with="base"),
    "top_logprobs": StoredColumn(pa.list_(pa.float32()), only_with="keep_top"),
}


def current_names(
    features: Collection[str] = (), scores: Collection[str] = SCORES
) -> tuple[str, ...]:
    """The columns of a new measurement with these features, from an engine with these scores.

    `top_text` is null where `top_token_id` is absent.
    """
    names = (name for name, column in COLUMNS.items() if column.only_with in (None, *features))
    return tuple(name for name in names if name in scores or name not in SCORES)


def schema(names: Sequence[str]) -> pa.Schema:
    return pa.schema([(name, COLUMNS[name].type) for name in names])
