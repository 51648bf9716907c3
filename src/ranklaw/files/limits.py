"""Limits far above real use, past which input is refused quickly instead of exhausting memory."""

from ranklaw.errors import RanklawError

DOCUMENT_CHARACTERS = 256_000_000
NESTING = 100
EMPTY_CELLS = 5_000_000  # Of one sheet.
# A compressed file may expand freely up to this size, and by at most this factor beyond it.
FREE_EXPANSION_BYTES = 256_000_000
EXPANSION_FACTOR = 200


def check_length(characters: int, place: str) -> None:
    if characters > DOCUMENT_CHARACTERS:
        raise RanklawError(
            f"{place} is over the limit of {DOCUMENT_CHARACTERS:,} characters for one document, "
            "line or JSON file. Split it into records of a JSON Lines file."
        )


def check_expansion(stored_bytes: int, expanded_bytes: int, place: str) -> None:
    if expanded_bytes > max(FREE_EXPANSION_BYTES, EXPANSION_FACTOR * stored_bytes):
        raise RanklawError(
            f"{place} expands to over {EXPANSION_FACTOR} times its size, which is the limit. "
            "If it is real text, decompress it yourself and pass the result."
        )


def check_nesting(value: object, place: str) -> None:
    level = [value]
    for _ in range(NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [
            child
            for container in containers
            for child in (container.values() if isinstance(container, dict) else container)
        ]
    raise too_deep(place)


def too_deep(place: str) -> RanklawError:
    return RanklawError(f"{place} nests deeper than the limit of {NESTING} levels. Flatten it.")
