"""Groups windows into shards, the unit of work, retry and resume."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np

from ranklaw.scoring.run.job import Job
from ranklaw.store import Measurement, ShardInfo

# A crash loses little more than a shard: seconds on a laptop's cores, or a few batches on a GPU.
CPU_SHARD_FLOPS = 6e11
MAX_SHARD_TOKENS = 1 << 16
_MOST_TOP_VALUES = 1 << 22


def reusable_part(job: Job, plan: list[ShardInfo]) -> list[ShardInfo]:
    """The leading shards of an earlier plan that have the same input in this job."""
    for index, part in enumerate(window_ranges(plan)):
        if plan[index] != describe(job, part):
            return plan[:index]
    return plan


def plan_shards(job: Job, reused: list[ShardInfo]) -> list[ShardInfo]:
    return reused + [describe(job, part) for part in shard_parts(job, count_windows(reused))]


def shard_parts(job: Job, start: int = 0) -> Iterator[range]:
    """The windows of each shard from `start` on, as soon as they are cut."""
    budget: float = min(MAX_SHARD_TOKENS, _MOST_TOP_VALUES // (job.settings.keep_top or 1))
    if not job.on_gpu:
        budget = min(budget, CPU_SHARD_FLOPS / (2 * job.model.total_params or 1))
    windows, stop, tokens = job.windows, start, 0
    while windows.has(stop):
        tokens, stop = tokens + windows.inputs[stop], stop + 1
        # An example's choices stay together, or its prompt would be read twice.
        if not windows.has(stop) or (tokens >= budget and not windows.is_further_choice[stop]):
            yield range(start, stop)
            start, tokens = stop, 0


def window_ranges(plan: list[ShardInfo]) -> list[range]:
    edges = accumulate((shard.windows for shard in plan), initial=0)
    return [range(start, stop) for start, stop in pairwise(edges)]


def missing_parts(measurements: list[Measurement]) -> list[range]:
    """The first one's shards that hold a window which any of them lacks."""
    is_missing = np.zeros(count_windows(measurements[0].manifest.shards), dtype=bool)
    for measurement in measurements:
        parts = window_ranges(measurement.manifest.shards)
        for index in measurement.missing_shards():
            is_missing[parts[index].start : parts[index].stop] = True
    parts = window_ranges(measurements[0].manifest.shards)
    return [part for part in parts if is_missing[part.start : part.stop].any()]


def count_windows(plan: list[ShardInfo]) -> int:
    return sum(shard.windows for shard in plan)


def describe(job: Job, part: range) -> ShardInfo:
    tokens = sum(job.windows.targets[part.start : part.stop])
    return ShardInfo(len(part), tokens, job.shard_key(part))
