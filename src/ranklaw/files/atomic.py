"""Writes a file so that a reader finds either the old content or the new."""

import os
from pathlib import Path

UNFINISHED = ".unfinished"  # Parquet readers ignore names that begin with a dot.


def write_atomically(path: Path, content: bytes) -> None:
    unfinished = path.with_name(UNFINISHED)
    try:
        with unfinished.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
