"""Every tensor that a model needs is saved, and every saved one is used or accounted for."""

import re
from typing import Any

from transformers.quantizers import AutoHfQuantizer

from ranklaw.errors import RanklawError, listing, note

# Masks and constants that older versions of transformers saved.
_HARMLESS = re.compile(r"(attn|attention)\.(bias|masked_bias|causal_mask)$|inv_freq$|position_ids$")
_OF_A_QUANTISER = re.compile(
    r"[._](scales?|scale_inv|scale_2|zero_point|qweight|qzeros|absmax|SCB|weight_packed)$"
)


def check_quantiser(config: Any, name: str) -> None:
    """transformers would load the quantised numbers as if they were the weights."""
    settings = getattr(config, "quantization_config", None)
    if isinstance(settings, dict) and not AutoHfQuantizer.supports_quant_method(settings):
        raise RanklawError(
            f"{name} is quantised with {settings.get('quant_method')}, and transformers has no "
            "such quantiser. Export it dequantised, or in a format that transformers loads."
        )


def check_report(report: dict[str, Any], name: str) -> None:
    if missing := sorted(report["missing_keys"]):
        raise RanklawError(
            f"{name} has no weights for {', '.join(missing[:3])}, which would be "
            "random. Use a checkpoint saved from a causal language model, with its head."
        )
    if mismatched := sorted(report["mismatched_keys"]):
        key, saved, expected = mismatched[0]
        raise RanklawError(
            f"{name} saves {key} as {list(saved)}, but its config.json says {list(expected)}. "
            "Use the configuration that it was trained with."
        )
    unused = sorted(key for key in report["unexpected_keys"] if not _HARMLESS.search(key))
    if key := next(filter(_OF_A_QUANTISER.search, unused), None):
        raise RanklawError(
            f"{name} holds quantised weights ({key}), and no quantiser of transformers claims "
            "them. Export it dequantised, or in a format that transformers loads."
        )
    if unused:
        note(
            f"{name} saves {len(unused)} tensor(s) that its config.json has no use for, so it is "
            f"scored without them: {listing(unused, most=8)}."
        )
