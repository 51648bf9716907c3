"""Model families that go by a short name."""

import re

from ranklaw.errors import RanklawError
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
_PYTHIA = re.compile(r"EleutherAI/pythia-[0-9.]+[mb](-deduped|-seed\d)?")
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
    if repository in _FAMILY_OF:
        return _FAMILY_OF[repository]
    unsized = _unsized(repository)
    if unsized == repository:
        return None
    kin = (family for model, family in _FAMILY_OF.items() if _unsized(model) == unsized)
    return next(kin, unsized.rpartition("/")[2])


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


def _unsized(repository: str) -> str:
    return re.sub(r"[-_][0-9.]+[mb](?=$|[-_])(?!.*/)", "", repository, count=1, flags=re.IGNORECASE)


_FULL_NAMES = {
    spelling.lower(): model
    for models in FAMILIES.values()
    for base in models
    for model in ([base, f"{base}-Instruct"] if "Qwen" in base or "Smol" in base else [base])
    for spelling in (model, model.partition("/")[2])
}
