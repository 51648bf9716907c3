"""How a series' runs lie in size and training tokens, which decides the law that they allow."""

from dataclasses import replace

import numpy as np

from ranklaw.analysis.series.points import Point, Series
from ranklaw.analysis.stats.joint import PARAMETERS
from ranklaw.analysis.stats.resampling import Array
from ranklaw.errors import note
from ranklaw.grouping import grouped
from ranklaw.quantities import format_size

_NOTICEABLE = np.log(1.2)
_PER_SIZE = "tokens per parameter"
_JOINT_LEVELS = 3  # Of sizes, and of token counts. Each term has two parameters, beside the floor.
_LEAST_GROWTH = 0.3  # Of tokens with size, as an exponent, on a compute-optimal ladder.


def levels(logarithms: Array, tolerance: float = _NOTICEABLE) -> Array:
    """Numbers the values from 0, so that those within the tolerance share a number."""
    distinct, which = np.unique(np.nan_to_num(logarithms, nan=-1e9), return_inverse=True)
    numbers, number, first = [], -1, -np.inf
    for value in distinct:
        if value > first + tolerance:
            number, first = number + 1, value
        numbers.append(number)
    return np.array(numbers, int)[which]


def differs_in_tokens(series: Series) -> bool:
    known = series.log_tokens[np.isfinite(series.log_tokens)]
    return series.is_over_size and len(known) > 1 and np.ptp(known) > _NOTICEABLE / 2


def is_trained_on(series: Series, tokens: float) -> bool:
    """Whether all its runs had about so many tokens."""
    is_near = np.abs(series.log_tokens - np.log(tokens)) < _NOTICEABLE / 2
    return series.is_over_size and bool(is_near.all())


def is_in_step(series: Series) -> bool:
    """Whether tokens grow with size, as where each budget was spent on its best run."""
    sizes, tokens = series.log_size, series.log_tokens
    if not differs_in_tokens(series) or np.isnan(tokens).any() or series.distinct_sizes < 2:
        return False
    line = np.polyfit(sizes, tokens, 1)
    straying = np.ptp(tokens - np.polyval(line, sizes))
    allowed = 2 * _NOTICEABLE if _has_several_lengths(series) else np.log(2.5)
    return bool(line[0] > _LEAST_GROWTH and straying < allowed)


def joint_lack(series: Series) -> str | None:
    """Why the joint law cannot be fitted, and a cheap run that would help."""
    sizes, tokens = series.log_size, series.log_tokens

    def advice(reason: str, log_size: float, log_tokens: float) -> str:
        size, count = map(format_size, np.exp([log_size, log_tokens]))
        return f"{reason}. Add a run of {size} parameters on {count} tokens"

    if levels(sizes).max() + 1 < _JOINT_LEVELS:
        return advice("they have fewer than three sizes", sizes[0] - np.log(3), tokens[0])
    if levels(tokens).max() + 1 < _JOINT_LEVELS:
        return advice("they have fewer than three token counts", sizes[0], tokens.min() - np.log(4))
    longer = tokens[sizes == sizes[0]].max() + np.log(8)
    straying = np.ptp(tokens - np.polyval(np.polyfit(sizes, tokens, 1), sizes))
    if straying < 2 * _NOTICEABLE or is_in_step(series):
        return advice("their tokens grow in step with their size", sizes[0], longer)
    if len(set(zip(sizes, tokens, strict=True))) < PARAMETERS:
        return advice("they are fewer than five", sizes[0], longer)
    return None


def allows_joint_law(series: Series) -> bool:
    usable = series.usable()
    has_tokens = bool(usable.points) and not np.isnan(usable.log_tokens).any()
    return has_tokens and joint_lack(usable) is None


def one_ladder(series: Series) -> Series:
    """The runs for a law over size alone, which cannot tell a short run from a small one."""
    if not differs_in_tokens(series) or is_in_step(series):
        return series
    advice = "For the law over both, use --joint, --training-tokens or --compute."
    has_all_tokens = not np.isnan(series.log_tokens).any()
    if has_all_tokens and (_has_several_lengths(series) or _most_are_alike(series)):
        points, which = _alike_in_length(series)
        note(
            f"{series}: the runs differ in training tokens, so only {which} count. {advice}",
            about=series,
        )
        return replace(series, points=points)
    note(
        f"{series}: the runs differ in training tokens, which a law over size alone cannot see. "
        f"{advice}",
        about=series,
    )
    return series


def _most_are_alike(series: Series) -> bool:
    most = np.bincount(levels(series.log_tokens, _NOTICEABLE / 2)).max()
    return bool(most >= _JOINT_LEVELS and most > len(series.points) * 2 / 3)


def _has_several_lengths(series: Series) -> bool:
    """At any one size."""
    _, starts = np.unique(series.log_size, return_index=True)
    longest, shortest = (f.reduceat(series.log_tokens, starts) for f in (np.fmax, np.fmin))
    return bool((longest - shortest > _NOTICEABLE / 2).any())


def _alike_in_length(series: Series) -> tuple[list[Point], str]:
    """The runs with equal tokens, or equal tokens per parameter, that span the most sizes."""
    counted = np.log([point.active_params or point.size for point in series.points])
    candidates = []
    for divisor, unit in (0, "tokens"), (series.log_size, _PER_SIZE), (counted, _PER_SIZE):
        lengths = series.log_tokens - divisor
        level_of = levels(lengths, _NOTICEABLE / 2)
        for rows in grouped(range(len(lengths)), level_of.item).values():
            points = [series.points[row] for row in rows]
            merit = len({point.size for point in points}), series.log_tokens[rows].mean()
            length = format_size(np.exp(lengths[rows].mean()))
            candidates.append((merit, points, f"those on {length} {unit}"))
    (sizes, _), points, name = max(candidates, key=lambda candidate: candidate[0])
    if sizes >= min(_JOINT_LEVELS, series.distinct_sizes):
        return points, name
    longest = {point.size: point.training_tokens for point in series.points}
    points = [point for point in series.points if point.training_tokens == longest[point.size]]
    return points, "the longest of each size"
