"""Records that hold token ids, as a tokenised dataset does."""

import numpy as np

from ranklaw.corpus.documents import Document, of_ids
from ranklaw.corpus.fields import IDS_FIELD, list_of
from ranklaw.errors import RanklawError
from ranklaw.files.header import plain_name
from ranklaw.files.records import Record

_IGNORED_LABEL = -100


def holds_ids(record: Record, field: str) -> bool:
    value = record.get(field)
    is_of_integers = isinstance(value, list) and bool(value) and type(value[0]) is int
    return is_of_integers or plain_name(field) == IDS_FIELD


def ids_document(record: Record, field: str, is_named: bool) -> Document:
    """Without any padding. `is_named` says that the user chose the field."""
    ids = np.array(list_of(record, field), dtype=object)
    if not all(type(token) is int for token in ids):
        raise RanklawError(f"{record.place}: {field!r} must be one list of integers. Correct it.")
    is_kept = np.ones(len(ids), bool)
    if "attention_mask" in record:
        is_kept = _beside(record, "attention_mask", len(ids)) != 0
    if not is_named and isinstance(record.get("labels"), list):
        labels = _beside(record, "labels", len(ids))[is_kept]
        if (labels[1:-1] == _IGNORED_LABEL).any():
            raise RanklawError(
                f"{record.place} has labels that leave some tokens out, and ranklaw would score "
                f"them all. For that, give --field {field}. To score only answers, give the text."
            )
    return of_ids(ids[is_kept].astype(np.int64), record.place)


def _beside(record: Record, field: str, length: int) -> np.ndarray:
    values = np.array(list_of(record, field))
    if values.shape != (length,):
        raise RanklawError(f"{record.place}: {field!r} is not as long as the ids. Correct it.")
    return values
