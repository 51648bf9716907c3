"""Model families that go by a short name."""

import re

from ranklaw.errors import RanklawError
from ranklaw.paper import sizes as published_sizes
from ranklaw.quantities import parse_size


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
_FAMILY_OF = {model: family for family, models in FAMILIES.items() for model in models}
_PYTHIA = re.compile(r"EleutherAI/pythia-(v1\.1-)?[0-9.]+[mb](-deduped|-seed\d)?")
# As in 70m, 1.4B, 1_3b, 1p3b, 1b7, 8x7B and 30B-A3B.
_SIZE = r"(\d+x)?(\d+[.p]\d+|\d_\d|\d+)[mb]\d?([-_]a[\d.]+b)?"
_SIZE_WORD = r"nano|micro|tiny|mini|small|base|medium|large|x+l"
_SIZES_IN_NAMES = [
    re.compile(rf"(^|[-_]|(?<=/))({size})(?=$|[-_/@])", re.IGNORECASE)
    for size in (_SIZE, _SIZE_WORD)
]
_PYTHIA_STEPS, _PYTHIA_BATCH_TOKENS = 143_000, 2_097_152
_SHORTHANDS = {family.lower(): [family] for family in FAMILIES} | {
    "paper": ["Pythia", "GPT-2", "OPT", "Qwen2.5"]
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
    repository = _as_listed(repository)
    if repository in _FAMILY_OF:
        return _FAMILY_OF[repository]
    owner, slash, name = repository.rpartition("/")
    if (stem := unsized(name)) == name:
        return None
    kin = (family for model, family in _FAMILY_OF.items() if unsized(model) == owner + slash + stem)
    return next(kin, stem) or None


def listed_params(name: str) -> int | None:
    """Of the paper's models and their kin, without embeddings."""
    base = re.sub(r"-(deduped|seed\d|Instruct)$", "", _as_listed(name))
    return published_sizes().get(base, ("", None))[1]


def step_of(name: str) -> int | None:
    """The training step of a Hub revision such as `@step3000`, or of a finished Pythia."""
    repository, _, revision = name.partition("@")
    if match := re.fullmatch(r"step(\d+)", revision):
        return int(match[1])
    return _PYTHIA_STEPS if _PYTHIA.fullmatch(repository) and revision in ("", "main") else None


def training_tokens_of(name: str) -> int | None:
    step = step_of(name)
    is_pythia = _PYTHIA.fullmatch(name.partition("@")[0])
    return step * _PYTHIA_BATCH_TOKENS if is_pythia and step is not None else None


def unsized(name: str) -> str:
    """A model's name or path without its size, in figures or else in a word."""
    for size in _SIZES_IN_NAMES:
        if size.search(name):
            return size.sub("", name, count=1).strip("-_")
    return name


def _as_listed(name: str) -> str:
    """Pythia's own results call the released models v1.1."""
    return name.replace("/pythia-v1.1-", "/pythia-")


_FULL_NAMES = {
    spelling.lower(): model
    for models in FAMILIES.values()
    for base in models
    for model in ([base, f"{base}-Instruct"] if "Qwen" in base or "Smol" in base else [base])
    for spelling in (model, model.partition("/")[2])
}
