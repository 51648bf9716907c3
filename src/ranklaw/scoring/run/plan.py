"""Groups windows into shards, the unit of work, retry and resume."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

from ranklaw.scoring.text.windows import Windows
from ranklaw.store import ModelInfo, ShardInfo
from ranklaw.store.manifest import fingerprint

# Work per shard: seconds on a laptop's cores, or on one GPU. A crash loses little more than that.
CPU_SHARD_FLOPS = 6e11
GPU_SHARD_FLOPS = 1e14
MAX_SHARD_TOKENS = 1 << 16


def plan_shards(
    windows: Windows, model: ModelInfo, dtype: str, on_gpu: bool, earlier: list[list[ShardInfo]]
) -> list[ShardInfo]:
    """Follow the `earlier` plan that fits these windows furthest, so that its shards are reused."""

    def describe(part: range) -> ShardInfo:
        key = fingerprint(model.weights, model.tokenizer, dtype, windows.fingerprint(part))
        return ShardInfo(len(part), sum(windows.targets[part.start : part.stop]), key)

    def reusable(plan: list[ShardInfo]) -> Iterator[ShardInfo]:
        for shard, part in zip(plan, window_ranges(plan), strict=True):
            if shard != describe(part):
                return
            yield shard

    plan = max((list(reusable(plan)) for plan in earlier), key=_count_windows, default=[])
    flops = GPU_SHARD_FLOPS if on_gpu else CPU_SHARD_FLOPS
    budget = min(MAX_SHARD_TOKENS, flops / (2 * model.total_params))
    start, tokens = _count_windows(plan), 0
    for index in range(start, len(windows)):
        tokens += windows.inputs[index]
        if tokens >= budget or index == len(windows) - 1:
            plan.append(describe(range(start, index + 1)))
            start, tokens = index + 1, 0
    return plan


def window_ranges(plan: list[ShardInfo]) -> list[range]:
    edges = accumulate((shard.windows for shard in plan), initial=0)
    return [range(start, stop) for start, stop in pairwise(edges)]


def _count_windows(plan: list[ShardInfo]) -> int:
    return sum(shard.windows for shard in plan)
