"""What the model reads at once, and which of those tokens are scored."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from ranklaw.corpus import Document
from ranklaw.scoring.text.token_texts import TokenTexts


class Unscorable(Exception):
    """Raised before a document's first window, with the reason for skipping it."""


class Gap(NamedTuple):
    """Tokens between two spans of targets, which the model reads but is not scored on."""

    before_target: int
    tokens: int
    text: str


@dataclass(frozen=True)
class Window:
    """One row of a batch, with all that a shard records about its targets."""

    ids: NDArray[np.int32]  # The prefix, then context and targets. The last is a target.
    texts: TokenTexts | None  # Of the targets. None for a document that came as ids.
    answer_tokens: int  # How many of the last targets belong to an answer.
    position: int  # Of the first target in its document.
    context: int  # How many of the document's tokens that target is predicted from.
    lead_text: str  # The unscored text before it, unless an earlier window has that.
    document: int
    document_id: str
    document_hash: int
    group: str | None
    gaps: tuple[Gap, ...] = ()
    is_cut: bool = False  # Whether an example lost its beginning.
    choice: int | None = None  # Which of an example's choices this is.
    choice_characters: int | None = None
    base: dict[str, NDArray[Any]] | None = None  # What the model to diverge from gave its targets.

    @classmethod
    def of(cls, ids: NDArray[Any], answer_tokens: int = 0) -> "Window":
        """Of bare ids, for a probe. Its targets are the answer, or else all but the first."""
        first = len(ids) - answer_tokens if answer_tokens else 1
        return cls(ids.astype(np.int32), None, answer_tokens, first, first, "", 0, "", 0, None)

    @property
    def is_task(self) -> bool:
        return self.answer_tokens > 0 or self.choice is not None

    @property
    def targets(self) -> int:
        return len(self.ids) - self.context if self.texts is None else len(self.texts)

    @property
    def offsets(self) -> NDArray[np.int64]:
        """How many tokens each target lies after the first."""
        offsets = np.arange(self.targets)
        for gap in self.gaps:
            offsets[gap.before_target :] += gap.tokens
        return offsets

    @property
    def places(self) -> NDArray[np.int64]:
        """Where the targets stand in `ids`."""
        if not self.gaps:
            return np.arange(len(self.ids) - self.targets, len(self.ids))
        offsets = self.offsets
        return offsets + (len(self.ids) - 1 - int(offsets[-1]))

    @property
    def target_ids(self) -> NDArray[np.int32]:
        return self.ids[self.places] if self.gaps else self.ids[-self.targets :]

    def digest(self) -> bytes:
        """Stored shards are recognised by it, so a new fact joins only where it is present."""
        facts: list[object] = [self.answer_tokens, self.position, self.lead_text, self.context]
        facts += [self.document, self.document_id, self.document_hash, self.group]
        facts += self.gaps
        facts += [] if self.choice is None else [self.choice, self.choice_characters]
        if self.texts is None:
            return hashlib.sha256(json.dumps(facts).encode() + self.ids.tobytes()).digest()
        # This is json.dumps([ids, texts, *facts]), in a third of the time.
        ids = msgspec.json.encode(self.ids.tolist()).decode().replace(",", ", ")
        whole = f"[{ids}, {self.texts.to_json()}, {json.dumps(facts)[1:]}"
        return hashlib.sha256(whole.encode()).digest()


def common_length(first: NDArray[Any], second: NDArray[Any]) -> int:
    """How many tokens both begin with."""
    length = min(len(first), len(second))
    differing = np.flatnonzero(first[:length] != second[:length])
    return int(differing[0]) if len(differing) else length


def labels(index: int, document: Document) -> dict[str, Any]:
    """The fields that all windows of a document share."""
    return {
        "document": index,
        "document_id": document.id,
        "document_hash": int.from_bytes(document.digest[:8], "big", signed=True),
        "group": document.group,
    }
