"""What the callback needs of transformers' Trainer, beyond what a callback is handed."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ranklaw.errors import RanklawError

_KNOTS = 200  # They lie closer at the start, where the warm-up is.


def all_callbacks() -> list[Any]:
    """The trainer's, loggers included. Only the handler that is calling holds them."""
    return getattr(_caller_with("call_event"), "callbacks", [])


def computes_metrics() -> bool:
    """Whether the trainer's evaluation may give figures of any name."""
    trainer = _caller_with("compute_metrics")
    return trainer is None or trainer.compute_metrics is not None


def _caller_with(attribute: str) -> Any:
    callers = (frame.frame.f_locals.get("self") for frame in inspect.stack(0))
    return next((caller for caller in callers if hasattr(caller, attribute)), None)


def rate_steps(now: int, end: int) -> list[int]:
    """Those at which a planned learning rate is stored."""
    return sorted({now, *(round(end * (n / _KNOTS) ** 2) for n in range(_KNOTS + 1))})


def learning_rates(scheduler: Any, state: Any, is_ending: bool) -> list[tuple[int, float]] | None:
    """Steps with their rates. Only a rate that is a function of the step can be known ahead."""
    scheduler = getattr(scheduler, "scheduler", scheduler)  # accelerate wraps it.
    now = state.global_step
    if factors := getattr(scheduler, "lr_lambdas", None):
        end = now if is_ending else max(state.max_steps, now)
        steps = rate_steps(now, end)
        return [(step, float(scheduler.base_lrs[0] * factors[0](step))) for step in steps]
    logged = [(e["step"], e["learning_rate"]) for e in state.log_history if "learning_rate" in e]
    return logged[:: len(logged) // _KNOTS + 1] or None


def check_weights_are_whole(model: Any) -> None:
    is_flat = any(hasattr(module, "_flat_param") for module in model.modules())
    if is_flat or any(hasattr(parameter, "ds_id") for parameter in model.parameters()):
        raise RanklawError(
            "The weights are sharded by FSDP1 or DeepSpeed's stage 3, and cannot be gathered. "
            "Use FSDP2, or score the checkpoints afterwards."
        )


def count_tokens(args: Any, model: Any, tokenizer: Any) -> Any:
    """Turns the trainer's count on. Remove the hook that this returns after the first step.

    Without a mask, the trainer takes every pad token for padding, even where it ends packed texts.
    """
    pad = getattr(tokenizer, "pad_token_id", None)
    only_pads = pad is not None and pad not in (tokenizer.eos_token_id, tokenizer.bos_token_id)

    def choose(_model: Any, _arguments: Any, batch: dict[str, Any]) -> None:
        mask = batch.get("attention_mask")
        shows_padding = only_pads if mask is None else getattr(mask, "ndim", 0) == 2
        args.include_num_input_tokens_seen = "non_padding" if shows_padding else "all"

    args.include_num_input_tokens_seen = "non_padding"
    return model.register_forward_pre_hook(choose, with_kwargs=True)


@contextmanager
def evaluation_weights(optimizer: Any) -> Iterator[None]:
    """A schedule-free optimiser trains one set of weights, and evaluates another."""
    while hasattr(optimizer, "optimizer"):  # accelerate's wrapper has these methods in any case.
        optimizer = optimizer.optimizer
    if not callable(getattr(optimizer, "eval", None)):
        yield
        return
    # Its way there and back would round them.
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    copies = [weight.detach().to("cpu", copy=True) for weight in weights]
    optimizer.eval()
    try:
        yield
    finally:
        optimizer.train()
        for weight, copy in zip(weights, copies, strict=True):
            weight.data.copy_(copy)
