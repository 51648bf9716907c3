"""A whole sample as windows, with counts of all that was skipped or cut."""

import hashlib
import threading
from array import array
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import partial
from itertools import islice

import numpy as np

from ranklaw.corpus import Document, Sample
from ranklaw.errors import RanklawError, note
from ranklaw.scoring.text import tokenizer as tokenizing
from ranklaw.scoring.text.answers import answer_windows
from ranklaw.scoring.text.chat import is_rendered_for, looks_rendered
from ranklaw.scoring.text.sliding import sliding_windows
from ranklaw.scoring.text.tokenizer import NoTokenizer, Tokenizer
from ranklaw.scoring.text.tokens import Tokens
from ranklaw.scoring.text.window import Unscorable, Window, common_length
from ranklaw.spool import Spool
from ranklaw.store import Settings

_SECONDS_BETWEEN_LOOKS = 0.01

_Group = list[tuple[int, Document]]


class CutSample:
    """All windows of a sample under one tokenizer, kept on disk for every model that shares it.

    Unless `waits`, it grows in another thread, and its counts are final only after `finish`.
    """

    def __init__(
        self,
        sample: Sample,
        tokenizer: Tokenizer,
        settings: Settings,
        advance: Callable[[int], None] = lambda documents: None,
        waits: bool = True,
    ) -> None:
        _check(sample, tokenizer, settings)
        self.sample = sample.with_context(settings.context, settings.truncate)
        self.targets, self.inputs = array("i"), array("i")
        self.is_further_choice = array("b")
        self.highest_id = self.cut_prompts = self.longest = self._longest_at = 0
        self.skipped: Counter[str] = Counter()
        self.unrendered: Counter[str] = Counter()
        self._tokenizer, self._settings = tokenizer, settings
        self._characters = self._unknown_characters = 0
        self._look_rendered = self._are_rendered = 0
        self._digests, self._last_inputs = bytearray(), np.zeros(0, np.int32)
        self._spool, self._outcome = Spool[Window](), Future[None]()
        if waits:
            self._fill(advance)
            self.finish()
        else:  # As a daemon, it does not keep an interrupted command from ending.
            filling = partial(copy_context().run, self._fill, advance)
            threading.Thread(target=filling, daemon=True).start()

    def finish(self) -> None:
        self._outcome.result()

    @property
    def is_finished(self) -> bool:
        return self._outcome.done()

    def has(self, index: int) -> bool:
        """Waits until that window is cut, or all are."""
        while index >= len(self):
            if wait([self._outcome], _SECONDS_BETWEEN_LOOKS).done:
                self.finish()
                return index < len(self)
        return True

    def __len__(self) -> int:
        return len(self._spool)

    @property
    def unknown_share(self) -> float:
        """Of the scored text, the share that the tokenizer has no tokens for."""
        return self._unknown_characters / max(self._characters, 1)

    def load(self, part: range) -> list[Window]:
        return [self._spool[index] for index in part]

    def longest_window(self) -> Window:
        return self._spool[self._longest_at]

    def fingerprint(self, part: range) -> str:
        return hashlib.sha256(self._digests[32 * part.start : 32 * part.stop]).hexdigest()

    def _fill(self, advance: Callable[[int], None]) -> None:
        try:
            self._spool.extend(self._cut(advance))
            self._report(self.sample)
        except BaseException as error:
            self._outcome.set_exception(error)
        else:
            self._outcome.set_result(None)

    def _cut(self, advance: Callable[[int], None]) -> Iterator[Window]:
        for group, blocks in self._tokenised(_in_groups(enumerate(self.sample.documents))):
            for (index, document), own_blocks in zip(group, blocks, strict=True):
                yield from self._cut_document(index, document, own_blocks)
            advance(len(group))

    def _tokenised(
        self, groups: Iterator[_Group]
    ) -> Iterator[tuple[_Group, list[Iterator[Tokens]]]]:
        """One group ahead, since the tokenizer's threads can work while Python cuts windows."""
        with ThreadPoolExecutor(1, "ranklaw") as pool:
            started = (
                (g, pool.submit(self._tokenise, [document for _, document in g])) for g in groups
            )
            waiting = deque(islice(started, 1))
            while waiting:
                waiting.extend(islice(started, 1))
                group, blocks = waiting.popleft()
                yield group, blocks.result()

    def _tokenise(self, documents: list[Document]) -> list[Iterator[Tokens]]:
        first = documents[0]
        if first.conversation or first.choices or first.is_request:  # They have their own ways.
            return [iter(()) for _ in documents]
        if first.ids is not None:
            all_ids = [document.ids for document in documents if document.ids is not None]
            return [iter([Tokens(ids, np.zeros(len(ids), np.int64))]) for ids in all_ids]
        texts = [document.text for document in documents]
        if max(map(len, texts)) > tokenizing.BLOCK_CHARACTERS:
            return [self._tokenizer.blocks(text) for text in texts]
        return [iter([tokens]) for tokens in self._tokenizer.whole(texts)]

    def _cut_document(
        self, index: int, document: Document, blocks: Iterator[Tokens]
    ) -> Iterator[Window]:
        is_task, is_cut = bool(document.conversation) or document.answer_start is not None, False
        if not (document.conversation or document.is_request) and looks_rendered(document.text):
            self._look_rendered += 1
            self._are_rendered += is_rendered_for(document.text, self._tokenizer)
        cut = partial(answer_windows, lost=self.unrendered) if is_task else sliding_windows
        try:
            is_text = document.ids is None and not document.is_request
            if is_text and (not document.text or document.text.isspace()):
                raise Unscorable("empty")
            for window in cut(index, document, blocks, self._tokenizer, self._settings):
                self._count(window)
                is_cut |= window.is_cut and not document.is_rolling
                yield window
        except Unscorable as reason:
            if document.is_request and (document.text or not document.is_rolling):
                raise RanklawError(
                    f"Example {document.id} is one {reason}, and without it the task's score "
                    "would not be lm-eval's. Correct it or its target_delimiter, or drop "
                    "--truncate."
                ) from None
            self.skipped[str(reason)] += 1
        self.cut_prompts += is_cut

    def _count(self, window: Window) -> None:
        self.targets.append(window.targets)
        shared = common_length(self._last_inputs, window.ids[:-1]) if window.is_task else 0
        self._last_inputs = window.ids[:-1]
        self.inputs.append(len(window.ids) - 1 - shared)
        self.is_further_choice.append(bool(window.choice))
        self.highest_id = max(self.highest_id, int(window.ids.max()))
        if len(window.ids) - 1 > self.longest:
            self.longest, self._longest_at = len(window.ids) - 1, len(self.targets) - 1
        self._digests += window.digest()
        if window.texts and self._tokenizer.unknown_id is not None:
            is_unknown = window.target_ids == self._tokenizer.unknown_id
            self._characters += len(window.texts.joined)
            self._unknown_characters += int(window.texts.lengths[is_unknown].sum())

    def _report(self, sample: Sample) -> None:
        reasons = ", ".join(f"{count} {reason}" for reason, count in self.skipped.items())
        if not self.targets:
            raise RanklawError(
                f"{sample.name} has nothing to score ({reasons}). Check the corpus and its fields."
            )
        if 2 * self._are_rendered > len(sample.documents):
            raise RanklawError(
                f"{sample.name} holds chats that are rendered already, and the model's special "
                "tokens in them would be read as text. Give them as a messages field, or pose a "
                "task with --chat."
            )
        if self._look_rendered:
            note(
                f"{sample.name}: {self._look_rendered} document(s) look like a rendered chat, and "
                "are scored as plain text, markers and all."
            )
        if self.skipped:
            note(
                f"{sample.name}: skipped {self.skipped.total()} of {len(sample.documents)} "
                f"documents ({reasons})."
            )


def _check(sample: Sample, tokenizer: Tokenizer, settings: Settings) -> None:
    if isinstance(tokenizer, NoTokenizer) and not sample.has_ids:
        raise tokenizer.refusal
    if settings.context - len(tokenizer.prefix) < 1 + settings.truncate:
        raise RanklawError(
            f"--context {settings.context} leaves no room beside the BOS token. Raise it."
        )
    windows = sample.token_windows
    if windows is not None and windows.is_flat and settings.stride != settings.context:
        raise RanklawError(f"{sample.name} is read in windows that do not overlap. Drop --stride.")


def _in_groups(documents: Iterable[tuple[int, Document]]) -> Iterator[_Group]:
    group, characters = [], 0
    for numbered in documents:
        group.append(numbered)
        document = numbered[1]
        characters += 1 + len(document.text if document.ids is None else document.ids)
        if characters > tokenizing.BLOCK_CHARACTERS:
            yield group
            group, characters = [], 0
    if group:
        yield group
