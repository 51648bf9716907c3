"""Shares the scoring of a model in training among the processes that train it."""

from collections import OrderedDict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist

from ranklaw.errors import RanklawError, first_line
from ranklaw.scoring.run.scores import Scores, ScoreShards
from ranklaw.scoring.text.window import Window

Result = TypeVar("Result")


def is_sharded(model: Any) -> bool:
    """Whether FSDP2 has spread its weights over the ranks."""
    return bool(_sharded_modules(model))


def is_first_rank() -> bool:
    return not (dist.is_available() and dist.is_initialized()) or dist.get_rank() == 0


def _sharded_modules(model: Any) -> list[Any]:
    return [module for module in model.modules() if hasattr(module, "set_reshard_after_backward")]


@contextmanager
def whole_weights(model: Any) -> Iterator[None]:
    """Every rank holds all the weights, and runs the model without waiting for the others."""
    with ExitStack() as stack:
        sharded = _sharded_modules(model)
        for module in sharded:
            module.reshard()
            for hooks in "_forward_pre_hooks", "_forward_hooks":
                stack.callback(setattr, module, hooks, getattr(module, hooks))
                setattr(module, hooks, OrderedDict())
        whole: dict[int, torch.nn.Parameter] = {}  # Tied weights stay tied.
        for module in model.modules():
            for name, part in list(module._parameters.items()):
                if sharded and hasattr(part, "full_tensor"):
                    if id(part) not in whole:
                        whole[id(part)] = torch.nn.Parameter(part.detach().full_tensor(), False)
                    stack.callback(module._parameters.__setitem__, name, part)
                    module._parameters[name] = whole[id(part)]
        yield


def on_all_ranks(lead: Callable[[ScoreShards], Result], score: ScoreShards) -> Result:
    """The first rank runs `lead`, whose shards all ranks score. All get its result or its error."""
    if not (dist.is_available() and dist.is_initialized()):
        return lead(score)
    outcome: list[Any] = [None]
    if dist.get_rank() == 0:
        outcome = [_attempt(lambda: lead(lambda shards: _shared(shards, score)))]
        _round([None] * dist.get_world_size(), score)
    else:
        while _round(None, score) is not None:
            pass
    dist.broadcast_object_list(outcome, src=0)
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return cast(Result, outcome[0])


def _shared(shards: Iterable[list[Window]], score: ScoreShards) -> Generator[Scores, None, None]:
    ranks, remaining = dist.get_world_size(), iter(shards)
    while turn := list(islice(remaining, ranks)):
        work = [[shard] for shard in turn] + [[]] * (ranks - len(turn))
        for scores in _round(work, score) or ():
            if isinstance(scores, Exception):
                raise scores
            yield from scores


def _round(work: list[Any] | None, score: ScoreShards) -> list[Any] | None:
    """The first rank deals out `work`, and gets the scores. To be dealt None is to be done."""
    own: list[Any] = [None]
    dist.scatter_object_list(own, work, src=0)
    if own[0] is None:
        return None
    results: list[Any] = [None] * dist.get_world_size()
    dist.gather_object(_attempt(lambda: list(score(own[0]))), results if work else None, dst=0)
    return results


def _attempt(action: Callable[[], Any]) -> Any:
    """A rank that raised at once would leave the others waiting for it."""
    try:
        return action()
    except RanklawError as error:
        return error
    except Exception as error:  # It may not survive being sent.
        return RuntimeError(f"{type(error).__name__}: {first_line(error)}")
