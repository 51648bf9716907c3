"""--study: a TOML file of keywords, which become the command's defaults."""

import tomllib
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ranklaw.errors import RanklawError
from ranklaw.files.decoding import File
from ranklaw.options.flags import Flag


def defaults_from(path: Path, flags: list[Flag], keywords: Collection[str]) -> dict[str, Any]:
    """For one command's `flags`, as they would be typed. `keywords` are those of all commands."""
    try:
        study = tomllib.loads(File(path, str(path)).text())
    except tomllib.TOMLDecodeError as error:
        raise RanklawError(f"{path} is not valid TOML: {error}. Correct that line.") from None
    if key := next((key for key in study if key not in keywords), None):
        likely = get_close_matches(key, keywords, n=1)
        advice = f"Write {likely[0]}, or remove it" if likely else "Remove it"
        raise RanklawError(f"{path} has the key {key}, which no command takes. {advice}.")
    given = [(flag, study[flag.keyword]) for flag in flags if flag.keyword in study]
    return {flag.keyword: flag.typed(value) for flag, value in given if flag.suits(value)}
