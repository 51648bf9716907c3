"""PEFT adapters, which peft itself applies."""

import warnings
from pathlib import Path
from typing import Any

from ranklaw.errors import RanklawError


def apply(model: Any, folder: Path, name: str) -> Any:
    """The adapted model. Every tensor that the adapter needs is saved, and every saved one used."""
    import peft

    if rows := added_vocabulary(model, folder):
        model.resize_token_embeddings(rows, mean_resizing=False)
    with warnings.catch_warnings(action="ignore"):  # peft only warns of what we refuse below.
        adapted = peft.PeftModel.from_pretrained(model, str(folder), torch_device="cpu")
        report = adapted.load_adapter(str(folder), "default", torch_device="cpu")
        needed = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
    saved = peft.load_peft_weights(str(folder), device="cpu")
    missing = report.missing_keys if len(saved) >= len(needed) else needed.keys() - saved.keys()
    # peft 0.21 calls a learned prompt unexpected, though it loads it.
    unexpected = set(report.unexpected_keys) - needed.keys()
    for keys, fault in (missing, "lacks"), (unexpected, "has no place for"):
        if keys:
            raise RanklawError(
                f"The adapter {name} {fault} {len(keys)} tensor(s), such as {min(keys)}. "
                "Save it again from the unwrapped PeftModel, and check its base model."
            )
    return adapted


def added_vocabulary(model: Any, folder: Path) -> int | None:
    """The rows of the embeddings that the adapter brings, if the base has another number."""
    import peft

    outer = model.get_input_embeddings(), model.get_output_embeddings()
    names = [name for name, module in model.named_modules() if module in outer]
    endings = tuple(f"{name}{part}.weight" for name in names for part in ("", ".base_layer"))
    for key, tensor in peft.load_peft_weights(str(folder), device="cpu").items():
        if key.endswith(endings) and len(tensor) != len(outer[0].weight):
            return len(tensor)
    return None


def is_stateless(model: Any) -> bool:
    """Other kinds than plain LoRA may set up each forward pass anew, from the whole batch."""
    return all(
        config.peft_type == "LORA" and not getattr(config, "alora_invocation_tokens", None)
        for config in getattr(model, "peft_config", {}).values()
    )


def switches(model: Any) -> list[str]:
    """What decides an adapter's effect beside its tensors."""
    names = "disable_adapters", "active_adapters", "merged", "scaling"
    layers = (module for module in model.modules() if hasattr(module, "base_layer"))
    return [repr([getattr(layer, name, None) for name in names]) for layer in layers]
