"""Model families and corpora that go by a short name. Those of the paper follow its protocol."""

import re
from dataclasses import dataclass

from ranklaw.errors import RanklawError
from ranklaw.quantities import parse_size

DEFAULT_MODELS = "pythia:160m"
DEFAULT_CORPUS = "pydoc"
DEFAULT_STORE = "ranklaw-out"
DEFAULT_CONTEXT = 512
PAPER_DOCUMENTS = 1000


def _sized(prefix: str, sizes: str) -> dict[str, str]:
    return {prefix + size: size for size in sizes.split()}


# Each model with the size that its makers give it, which is what a size cap is compared with.
FAMILIES = {
    "Pythia": _sized("EleutherAI/pythia-", "14m 31m 70m 160m 410m 1b 1.4b 2.8b 6.9b 12b"),
    "GPT-2": {
        "openai-community/gpt2": "124M",
        "openai-community/gpt2-medium": "355M",
        "openai-community/gpt2-large": "774M",
        "openai-community/gpt2-xl": "1.5B",
    },
    "OPT": _sized("facebook/opt-", "125m 350m 1.3b 2.7b 6.7b"),
    "Qwen2.5": _sized("Qwen/Qwen2.5-", "0.5B 1.5B 3B 7B 14B"),
    "SmolLM2": _sized("HuggingFaceTB/SmolLM2-", "135M 360M 1.7B"),
}
_SHORTHANDS = {family.lower(): [family] for family in FAMILIES} | {
    "paper": ["Pythia", "GPT-2", "OPT", "Qwen2.5"]
}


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


def expand_models(name: str) -> list[str]:
    """The models that `name` stands for: `pythia:160m`, `paper`, `pythia-70m`, or just itself."""
    shorthand, _, cap = name.lower().partition(":")
    # A bare gpt2 is the Hub's own name for the smallest of that family.
    families = _SHORTHANDS.get("gpt-2" if shorthand == "gpt2" and cap else shorthand)
    if families is None:
        repository, at, revision = name.partition("@")
        return [_FULL_NAMES.get(repository.lower(), repository) + at + revision]
    sizes = {model: size for family in families for model, size in FAMILIES[family].items()}
    models = [model for model in sizes if not cap or parse_size(sizes[model]) <= parse_size(cap)]
    if not models:
        smallest = min(sizes.values(), key=parse_size)
        raise RanklawError(f"No model of {name!r} is that small. Raise the cap to {smallest}.")
    return models


def family_of(repository: str) -> str | None:
    """The family that a Hub name implies: a listed one, or the name without its size."""
    for family, models in FAMILIES.items():
        if repository in models:
            return family
    name = repository.rpartition("/")[2]
    unsized = re.sub(r"[-_][0-9.]+[mb](?=$|[-_])", "", name, count=1, flags=re.IGNORECASE)
    return unsized if unsized != name else None


_FULL_NAMES = {
    spelling.lower(): model
    for models in FAMILIES.values()
    for model in models
    for spelling in (model, model.partition("/")[2])
}
