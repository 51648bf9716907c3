"""One pass over two models' scores on one corpus, which gathers all that a comparison needs."""

from dataclasses import dataclass, field

import numpy as np

from ranklaw.analysis.measures.totals import SUMMED, Totals
from ranklaw.analysis.stats.resampling import Array
from ranklaw.analysis.views.labeller import Labeller
from ranklaw.analysis.views.parts import check_count, rows_by_number
from ranklaw.analysis.views.view import Chunk, View, take
from ranklaw.errors import LimitError, note
from ranklaw.questions.compare.changes import Changes
from ranklaw.questions.compare.pairing import have_the_same_rows, paired_chunks
from ranklaw.questions.compare.standout import Standouts


@dataclass
class Tally:
    """Sums for each side and each part, by its number. Without a breakdown there is one part, 0."""

    views: list[View]
    ks: list[int]
    labeller: Labeller | None
    changes: Changes
    standouts: Standouts | None = None
    is_by_token: bool = True
    sums: list[dict[int, Totals]] = field(default_factory=lambda: [{}, {}])
    agreeing: dict[int, int] = field(default_factory=dict)  # Tokens with the same first choice.
    # Each part's, if it has whole documents.
    documents: dict[int, set[int]] = field(default_factory=dict)

    def parts(self, chunk: Chunk) -> list[tuple[int, Array | slice]]:
        if self.labeller is None:
            return [(0, slice(None))]
        check_count(self.labeller, self.views[0].names["corpus"])
        numbers = chunk[self.labeller.key]
        if self.labeller.breakdown.has_whole_documents:
            documents, first = np.unique(chunk["document"], return_index=True)
            for document, number in zip(documents.tolist(), numbers[first].tolist(), strict=True):
                self.documents.setdefault(number, set()).add(document)
        return list(rows_by_number(numbers))

    def add(self, side: int, chunk: Chunk, parts: list[tuple[int, Array | slice]]) -> None:
        self.changes.add(side, chunk)
        for number, rows in parts:
            own = {name: chunk[name][rows] for name in ("unit", *SUMMED)}
            more, sums = Totals.of(self.views[side], own, self.ks), self.sums[side]
            sums[number] = sums[number] + more if number in sums else more


def tally_of(views: list[View], ks: list[int], top: int, by: str | None, title: str) -> Tally:
    def blank() -> Tally:
        return Tally(views, ks, Labeller(by) if by else None, Changes(views, top))

    return _token_by_token(blank(), title) or _document_by_document(blank(), title)


def _token_by_token(tally: Tally, title: str) -> Tally | None:
    """None if the two split the text differently."""
    a, b = views = tally.views
    models = [view.manifest.model for view in views]
    # A GGUF file pads its vocabulary, so its fingerprint differs where its tokens do not.
    if len({m.tokenizer for m in models}) > 1 and len({m.vocab_size for m in models}) > 1:
        return None
    has_tops, is_aligned = all(v.has("top_token_id") for v in views), have_the_same_rows(a, b)
    needs_ids = not is_aligned or models[0].tokenizer != models[1].tokenizer
    columns = list(SUMMED)
    if needs_ids:
        columns.append("token_id")
    if has_tops:
        columns.append("top_token_id")
    tally.standouts = None if tally.labeller else Standouts(a)
    labellers = tally.standouts.labellers if tally.standouts else [tally.labeller]
    for ours, theirs in paired_chunks(a, b, columns, list(filter(None, labellers))):
        if needs_ids and not np.array_equal(ours["token_id"], theirs["token_id"]):
            return None
        parts, change = tally.parts(ours), theirs["logprob"] - ours["logprob"]
        tally.add(0, ours, parts)
        tally.add(1, theirs, parts)
        tally.changes.add_tokens(ours, change)
        if tally.standouts:
            tally.standouts.add(ours, -change)
        if has_tops:
            agrees = ours["top_token_id"] == theirs["top_token_id"]
            for number, rows in parts:
                tally.agreeing[number] = tally.agreeing.get(number, 0) + int(agrees[rows].sum())
    if not tally.sums[0]:
        return None
    tokens = int(sum(sums.tokens.sum() for sums in tally.sums[0].values()))
    if not is_aligned and any(sum(len(c["unit"]) for c in view.read()) > tokens for view in views):
        note(f"{title}: only the {tokens:,} tokens that both scored are compared.")
    if not has_tops:
        note("One side has no first choices stored, so how often they agree is unknown.")
    return tally


def _document_by_document(tally: Tally, title: str) -> Tally:
    views, labeller = tally.views, tally.labeller
    cause = "tokenizers"
    if len({view.manifest.model.tokenizer for view in views}) == 1:
        cause = "chat templates" if views[0].manifest.corpus.is_task else "ways of splitting text"
    if views[0].min_context or (labeller and not labeller.breakdown.has_whole_documents):
        raise LimitError(
            f"{title}: the {cause} differ, so only whole documents are comparable. Drop "
            "--min-context, and use no --by but group."
        )
    note(
        f"{title}: the {cause} differ, so ranks and cross-entropy per token are not comparable. "
        "Only bits per byte are compared."
    )
    is_shared, tally.is_by_token = _with_the_same_text(views, title), False
    for side, view in enumerate(views):
        for whole in view.read(*SUMMED, labellers=[labeller] if labeller else []):
            if len((chunk := take(whole, is_shared[whole["document"]]))["unit"]):
                tally.add(side, chunk, tally.parts(chunk))
    return tally


def _with_the_same_text(views: list[View], title: str) -> Array:
    """Truncation cuts a document at another place for each tokenizer, so such documents go."""
    covered = np.zeros((2, views[0].documents))
    for lengths, view in zip(covered, views, strict=True):
        for chunk in view.read("bytes", "lead_text"):
            np.add.at(lengths, chunk["document"], chunk["bytes"])
            for row in np.flatnonzero(chunk["lead_text"] != ""):
                lengths[chunk["document"][row]] += len(chunk["lead_text"][row].encode())
    manifests = [view.manifest for view in views]
    is_shared = np.asarray(covered.all(axis=0))
    if any(m.settings.truncate for m in manifests) and not manifests[0].corpus.is_task:
        is_shared &= covered[0] == covered[1]
    if not is_shared.any():
        raise LimitError(f"{title}: no document was scored in full by both. Drop --truncate.")
    if is_shared.sum() < covered.any(axis=0).sum():
        note(
            f"{title}: only the {is_shared.sum()} documents that both scored in full are compared."
        )
    return is_shared
