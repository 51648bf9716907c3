"""A breakdown gives each token a label, from one stored column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

# For each token, the number of its label; and the labels.
Labels = tuple[NDArray[Any], Sequence[str]]


@dataclass(frozen=True, kw_only=True)
class Breakdown:
    column: str
    labels_of: Callable[[pa.ChunkedArray], Labels]
    plural: str  # What a sentence calls its parts.
    order: Callable[[str], Any] = str
    has_whole_documents: bool = False
    labels_are_names: bool = True  # Otherwise a sentence puts the breakdown's name before each.


def key_of(breakdown: Breakdown) -> Any:
    """The field of a row that has this breakdown's label. Its name is the value of --by."""
    return field(default=None, metadata={"breakdown": breakdown})
