"""The file that holds an lm-eval task's own results for each example."""

from pathlib import Path
from typing import Any

import msgspec

from ranklaw.grades import Grade
from ranklaw.store.manifest import DamagedError, fingerprint

NAME = "grades.json"


def encode(grades: list[Grade]) -> bytes:
    plain = msgspec.json.decode(msgspec.json.encode(grades, enc_hook=_plain))
    return msgspec.json.encode({"checksum": fingerprint(plain), "grades": plain})


def read(path: Path) -> list[Grade]:
    try:
        content = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        if content["checksum"] == fingerprint(content["grades"]):
            return msgspec.convert(content["grades"], list[Grade])
    except (KeyError, ValueError):
        pass
    raise DamagedError(f"{path} is damaged. Repeat the command that scored it, which redoes it.")


def _plain(value: Any) -> Any:
    """Tasks return numpy's numbers and arrays, and may return anything."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
