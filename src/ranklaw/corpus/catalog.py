"""The paper's corpora, by their short names."""

from dataclasses import dataclass

PAPER_DOCUMENTS = 1000


@dataclass(frozen=True)
class HubDataset:
    """Where a corpus lies on the Hub, and which of its rows and fields count."""

    path: str
    config: str | None = None
    split: str | None = None
    fields: tuple[str, ...] = ()
    data_files: tuple[str, ...] = ()
    first_rows: bool = False  # The sample is the head of the stream, not a shuffle.
    pile_set: str | None = None  # Keep this part of the Pile, and only its longer documents.


CORPORA = {
    "wikipedia": HubDataset("wikimedia/wikipedia", "20231101.en", "train", ("text",)),
    "humaneval": HubDataset(
        "openai/openai_humaneval", None, "test", ("prompt", "canonical_solution")
    ),
    "hotpotqa": HubDataset(
        "hotpotqa/hotpot_qa", "distractor", "validation", ("question", "answer")
    ),
    "auslegal": HubDataset("isaacus/open-australian-legal-corpus", None, "corpus", ("text",)),
    "c4": HubDataset("allenai/c4", "en", "validation", ("text",), first_rows=True),
    "github": HubDataset(
        "monology/pile-uncopyrighted",
        split="train",
        fields=("text",),
        data_files=("val.jsonl.zst", "test.jsonl.zst"),
        pile_set="Github",
    ),
}
