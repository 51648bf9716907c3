"""The roles that a table's columns play, and which column plays each."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress

from ranklaw.errors import RanklawError
from ranklaw.files.header import plain_name
from ranklaw.files.records import Record
from ranklaw.options.reading import Reading
from ranklaw.quantities import parse_number

RESULTS = ("rbp", "neg_log_rbp", "cross_entropy", "bits_per_byte", "accuracy", "accuracy_norm")
MEASURES = (*RESULTS, "mu", "sigma")
AXES = ("params", "total_params", "training_tokens", "step")
NAMES = ("model", "family", "corpus")
ROLES = (*AXES, *NAMES, "k", "chance", "examples", *MEASURES)
# What trackers call a run and its step. The trainer's step comes first, since it survives a resume.
OTHER_NAMES = {
    "model": ("run", "run_name", "name", "run_id"),
    "step": ("global_step", "train/global_step", "trainer/global_step", "_step"),
}
# Words by which to suggest a column. No result is ever read on the strength of them.
_HINTS = {
    "params": "param size",
    "total_params": "param size",
    "training_tokens": "token total",
    "cross_entropy": "loss entropy nll",
    "bits_per_byte": "bpb bits",
    "accuracy": "acc match",
    "accuracy_norm": "norm acc",
}


def names_of(role: str, headers: Mapping[str, str]) -> list[str]:
    """What the role's column may be called. `headers` are those that the user gave."""
    return [headers[role]] if role in headers else [role, *OTHER_NAMES.get(role, ())]


class Roles:
    """Knows --column, and so which of a file's many columns are worth keeping."""

    def __init__(self, expected: Collection[str], reading: Reading) -> None:
        self.headers = dict(reading.columns)
        known = dict.fromkeys([*expected, *ROLES])
        if name := min(self.headers.keys() - known, default=None):
            raise RanklawError(
                f"--column {name}=... names no role. Put one of these first: {', '.join(known)}."
            )
        self._patterns = {
            role: re.compile("(.*)".join(map(re.escape, header.split("*"))), re.IGNORECASE)
            for role, header in self.headers.items()
            if "*" in header
        }
        names = [*known, *self.headers.values(), *(c.key for c in reading.conditions)]
        names += ["seed", "state", "chance_from", *OTHER_NAMES["model"], *OTHER_NAMES["step"]]
        self._needed = {plain_name(n) for name in names for n in (name, name.partition(".")[0])}
        self.seen: dict[str, bool] = {}  # Every header so far, and whether it is needed.

    def needs(self, header: str) -> bool:
        if header not in self.seen:
            is_matched = any(p.fullmatch(str(header)) for p in self._patterns.values())
            # The first column is where a spreadsheet labels its totals.
            self.seen[header] = (
                is_matched or not self.seen or plain_name(str(header)) in self._needed
            )
        return self.seen[header]

    def plays(self, header: str, roles: Collection[str]) -> bool:
        for role in roles:
            if role in self._patterns and self._patterns[role].fullmatch(str(header)):
                return True
            if any(
                plain_name(str(header)) in (plain_name(name), plain_name(name.partition(".")[0]))
                for name in names_of(role, self.headers)
            ):
                return True
        return False

    def narrowed(self, records: Iterable[Record]) -> Iterator[Record]:
        """Only the needed columns, since a history may have a hundred, and a million rows."""
        last_headers, kept = None, []
        for record in records:
            if (headers := record.values.keys()) != last_headers:
                last_headers, kept = headers, list(filter(self.needs, headers))
            yield Record(record.place, {name: record.values[name] for name in kept}, record.file)

    def filled(self, records: list[Record]) -> tuple[list[Record], dict[str, str]]:
        """Turns constants and patterns into columns. Also gives the headers that remain."""
        headers, constants = dict(self.headers), {}
        spellings = {plain_name(str(header)) for header in self.seen}
        matched: dict[str, dict[str, str]] = {}  # For each corpus, each role's header.
        for role, header in self.headers.items():
            if plain_name(header) in spellings:
                continue
            if role in self._patterns:
                for match in filter(None, map(self._patterns[role].fullmatch, map(str, self.seen))):
                    corpus = "/".join(filter(None, match.groups())) or match[0]
                    matched.setdefault(corpus, {})[role] = match[0]
                    headers[role] = f"{role} column"
            elif role not in NAMES:
                with suppress(RanklawError):
                    constants[f"{role} column"] = parse_number(header)
                    headers[role] = f"{role} column"
        if constants:
            records = [record.with_cells(constants) for record in records]
        if matched:
            records = [part for record in records for part in _by_corpus(record, matched)]
            headers["corpus"] = "corpus column"
        return records, headers


def _by_corpus(record: Record, matched: Mapping[str, Mapping[str, str]]) -> Iterator[Record]:
    for corpus, headers in matched.items():
        cells = {f"{role} column": record.values.get(name) for role, name in headers.items()}
        yield record.with_cells({**cells, "corpus column": corpus})


def likeliest(role: str, headers: Iterable[str]) -> list[str]:
    """The headers that sound like the role, best first."""
    words = _HINTS.get(role, role).lower().split()

    def merit(header: str) -> int:
        return sum(word in header.lower() for word in words)

    def is_held_out(header: str) -> bool:
        return "val" in header.lower()

    return sorted(filter(merit, headers), key=lambda h: (merit(h), is_held_out(h)), reverse=True)
