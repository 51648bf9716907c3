"""Tells apart tasks that share a name, but are not posed or graded alike."""

from collections import defaultdict
from contextlib import suppress

from ranklaw.grades import USUAL_GRADING
from ranklaw.store import shards
from ranklaw.store.manifest import DamagedError
from ranklaw.store.measurement import Measurement


def names_of_earlier_versions(current: list[Measurement]) -> dict[tuple[str, str], str]:
    """By a corpus's name and text, given oldest first. The newest version keeps the bare name."""
    by_name: dict[str, dict[str, Measurement]] = defaultdict(dict)
    for found in reversed(current):
        corpus = found.manifest.corpus
        if corpus.task_versions or (corpus.is_task and not _is_conversations(found)):
            by_name[corpus.name].setdefault(corpus.text, found)
    names = {}
    for name, by_text in by_name.items():
        if len(by_text) == 1:
            continue
        versions: list[_Version] = []
        for text, found in by_text.items():
            own = _Version(found)
            number = next((n for n, v in enumerate(versions) if v.agrees_with(own)), len(versions))
            if number == len(versions):
                versions.append(own)
            if number:
                names[name, text] = f"{name} (earlier{f' {number}' if number > 1 else ''})"
    return names


def _is_conversations(found: Measurement) -> bool:
    corpus = found.manifest.corpus
    return bool(corpus.chat_template) and not corpus.prompting


class _Version:
    def __init__(self, found: Measurement) -> None:
        self._grading = found.manifest.corpus.grading or USUAL_GRADING
        self._examples: dict[str, set[int]] = defaultdict(set)  # Their hashes, by id.
        for index, path in found.shard_paths().items():
            with suppress(DamagedError, IndexError):  # A question that needs it will say so.
                columns = ["document_id", "document_hash"]
                table = shards.read(path, found.manifest.shards[index], columns)
                for row in table.group_by(columns).aggregate([]).to_pylist():
                    self._examples[row["document_id"]].add(row["document_hash"])

    def agrees_with(self, other: "_Version") -> bool:
        """Another --limit gives other examples. Only an edit changes one that both have."""
        shared = self._examples.keys() & other._examples.keys()
        is_unedited = all(self._examples[key] & other._examples[key] for key in shared)
        return is_unedited and self._grading == other._grading
