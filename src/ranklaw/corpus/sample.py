"""The documents to score, in sample order, and where they came from."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

from ranklaw.corpus.documents import Document
from ranklaw.corpus.grading import Grader
from ranklaw.corpus.token_windows import TokenWindows
from ranklaw.grades import USUAL_GRADING


class Documents(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> Document: ...
    def __iter__(self) -> Iterator[Document]: ...


@dataclass(frozen=True)
class Sample:
    name: str
    source: str
    origin: str  # Tells files of one name apart, without giving their path away.
    seed: int
    documents: Documents
    fields: tuple[str, ...] = ()
    is_task: bool = False
    prompting: str = ""  # How a task was posed, where that was more than a prompt and an answer.
    task_versions: dict[str, str] = field(default_factory=dict)
    grader: Grader | None = None  # Of an lm-eval task.
    heeded: frozenset[str] = frozenset()  # Of the options that only some corpora have a use for.

    @cached_property
    def fingerprint(self) -> str:
        whole = hashlib.sha256()
        for document in self.documents:
            whole.update(document.digest)
        if self.grader and self.grader.fingerprint != USUAL_GRADING:
            whole.update(self.grader.fingerprint.encode())
        return whole.hexdigest()

    @property
    def token_windows(self) -> TokenWindows | None:
        return self.documents if isinstance(self.documents, TokenWindows) else None

    @property
    def has_ids(self) -> bool:
        return self.token_windows is not None or self.documents[0].ids is not None

    def with_context(self, context: int, truncate: bool) -> "Sample":
        """A token file has no documents but its windows."""
        if self.token_windows is None:
            return self
        return replace(self, documents=self.token_windows.with_context(context, truncate))

    def first(self, count: int) -> "Sample":
        if self.token_windows is not None:
            limit = min(count, self.token_windows.limit or count)
            return replace(self, documents=replace(self.token_windows, limit=limit))
        grader = self.grader and self.grader.of_first(count)
        return replace(self, documents=_First(self.documents, count), grader=grader)


@dataclass(frozen=True)
class _First:
    documents: Documents
    count: int

    def __len__(self) -> int:
        return min(self.count, len(self.documents))

    def __getitem__(self, index: int) -> Document:
        return self.documents[index]

    def __iter__(self) -> Iterator[Document]:
        return map(self.__getitem__, range(len(self)))
