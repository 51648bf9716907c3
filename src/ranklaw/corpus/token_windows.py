"""Long rows of token ids as documents: the consecutive windows that a validation loop reads."""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranklaw.corpus.documents import Document, labelled, of_ids
from ranklaw.errors import RanklawError
from ranklaw.files.decoding import File
from ranklaw.files.token_ids import check_array, open_tokens
from ranklaw.options.corpus import Corpus
from ranklaw.options.defaults import TEXT_CONTEXT

# Windows within so many tokens may be parts of one text, and so count as one in an interval.
_STRETCH_TOKENS = 8192
_FEWEST_STRETCHES = 32
_GROUP_FIELDS = ("file", "folder")


@dataclass(frozen=True)
class TokenRows:
    """A file of ids, or an array."""

    name: str
    shape: tuple[int, ...]
    read: Callable[[int, int], NDArray[Any]]  # So many ids from a place.
    group: str | None = None


@dataclass(frozen=True)
class TokenWindows:
    """A seeded sample of them. Each is read only when it is asked for."""

    sources: list[TokenRows]
    seed: int
    limit: int | None
    context: int = TEXT_CONTEXT
    truncate: bool = False  # Otherwise a window's last input predicts the next window's first.

    @classmethod
    def of_files(cls, files: list[File], corpus: Corpus) -> "TokenWindows":
        _check_options(corpus, _GROUP_FIELDS)
        sources = []
        for file in files:
            opened = open_tokens(file, corpus.token_dtype)
            groups = {"file": file.path.name, "folder": file.path.absolute().parent.name}
            group = groups.get(corpus.group_field or "")
            sources.append(TokenRows(file.name, _squeezed(opened.shape), opened.read, group))
        return cls(sources, corpus.seed, corpus.limit)

    @classmethod
    def of_array(cls, ids: NDArray[Any], corpus: Corpus) -> "TokenWindows":
        _check_options(corpus, ())
        check_array(ids.dtype, ids.shape, "The corpus")
        flat = ids.reshape(-1)
        rows = TokenRows(
            "The array", _squeezed(ids.shape), lambda start, count: flat[start : start + count]
        )
        return cls([rows], corpus.seed, corpus.limit)

    def with_context(self, context: int, truncate: bool) -> "TokenWindows":
        windows = replace(self, context=context, truncate=truncate)
        if not len(windows):
            longest = max(self.sources, key=lambda rows: np.prod(rows.shape))
            raise RanklawError(
                f"{longest.name} holds {np.prod(longest.shape):,} tokens, too few for a window of "
                f"{context} and the token after it. Lower --context."
            )
        return windows

    @property
    def is_flat(self) -> bool:
        return any(len(rows.shape) == 1 for rows in self.sources)

    @property
    def stretch(self) -> int:
        """How many neighbouring windows count as one in an interval."""
        longest = max(self._layout(rows)[0] for rows in self.sources)
        return max(1, min(_STRETCH_TOKENS // longest, self._firsts[-1] // _FEWEST_STRETCHES))

    def __len__(self) -> int:
        return min(self._firsts[-1], self.limit or self._firsts[-1])

    def __getitem__(self, index: int) -> Document:
        number = self._order[index]
        source = bisect_right(self._firsts, number) - 1
        rows = self.sources[source]
        step, length = self._layout(rows)
        ids = rows.read((number - self._firsts[source]) * step, length)
        return labelled(of_ids(ids, rows.name), str(number), rows.group, rows.name)

    def __iter__(self) -> Iterator[Document]:
        return map(self.__getitem__, range(len(self)))

    def _layout(self, rows: TokenRows) -> tuple[int, int]:
        """How far apart its windows begin, and how long they are."""
        if len(rows.shape) == 2:
            return max(rows.shape[1], 1), max(rows.shape[1], 1)
        return self.context, self.context + (not self.truncate)

    @cached_property
    def _firsts(self) -> list[int]:
        """The number of each source's first window. A rest that fills none is left out."""
        counts = []
        for rows in self.sources:
            step, length = self._layout(rows)
            counts.append(max(0, (int(np.prod(rows.shape)) - length) // step + 1))
        return list(accumulate(counts, initial=0))

    @cached_property
    def _order(self) -> "array[int]":
        return array("q", islice(_shuffled(self._firsts[-1], self.seed), len(self)))


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[1:] if len(shape) == 2 and shape[0] == 1 else shape


def _shuffled(count: int, seed: int) -> Iterator[int]:
    """Fisher and Yates's shuffle, which here keeps only the numbers that have moved."""
    rng, moved = np.random.default_rng(seed), dict[int, int]()
    for place in range(count):
        other = int(rng.integers(place, count))
        yield moved.get(other, other)
        moved[other] = moved.get(place, place)
        moved.pop(place, None)


def _check_options(corpus: Corpus, group_fields: tuple[str, ...]) -> None:
    if corpus.fields or corpus.answer_field or corpus.chat:
        raise RanklawError("Token ids have no fields, prompts or chats. Drop those options.")
    if corpus.group_field not in (None, *group_fields):
        fix = f"Use {' or '.join(group_fields)}" if group_fields else "Drop --group-field"
        raise RanklawError(f"These token ids have no field {corpus.group_field!r}. {fix}.")
