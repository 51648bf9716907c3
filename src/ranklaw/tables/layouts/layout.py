"""How one tool writes its results."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ranklaw.files.records import Record


@dataclass(frozen=True)
class Layout:
    recognises: Callable[[Record], bool]  # By the first record of a file.
    rows: Callable[[Iterator[Record]], Iterator[Record]]  # With a column for each quantity.
    # Whether a JSON file's whole value is one record, though it may look like a table.
    is_record: Callable[[Any], bool] = lambda _: False
    # The results among a folder's files, if the tool wrote that folder. Otherwise none.
    results_among: Callable[[list[Path]], list[Path]] = lambda _: []
