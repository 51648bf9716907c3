"""Finds the runs that failed, diverged or are still going, whatever their tracker calls that."""

import numpy as np
import pandas as pd

from ranklaw.errors import listing, note
from ranklaw.tables.roles import FAILURE_FLAGS, RUN, RUN_NAME, SUCCESS_FLAGS
from ranklaw.tables.table import Table
from ranklaw.traits import DIVERGED

_FAILED = (
    "crash", "fail", "kill", "preempt", "diverg", "error", "abort", "cancel", "interrupt", "prune",
    "timeout", "timed", "oom", "out_of_memory", "node_fail", "nan", "stopped",
)  # fmt: skip
_GOING = ("running", "pending", "scheduled", "queued", "in progress", "in_progress", "training")
_NEARLY_DONE = 0.9  # The last checkpoint need not be of the last step.


def without_failures(table: Table, results: list[str], wants_finished: bool) -> Table:
    reasons = _by_status(table, wants_finished)
    if "step" in table.rows and results:
        reasons = reasons.fillna(_by_results(table, results, wants_finished))
    if (reasons := reasons.dropna()).empty:
        return table
    is_out = table.rows[RUN].isin(reasons.index)
    out = table.rows[is_out].drop_duplicates(RUN)
    named = zip(out[RUN_NAME], table.places(out), out[RUN], strict=True)
    names = dict.fromkeys(f"{name or place} ({reasons[run]})" for name, place, run in named)
    note(f"{table.name}: left out runs that did not finish: {listing(list(names))}.")
    return table.with_rows(table.rows[~is_out])


def _by_status(table: Table, wants_finished: bool) -> "pd.Series[str]":
    """For each run, why it is left out, or NA."""
    rows = table.rows
    status = (
        rows["status"].str.lower() if "status" in rows else pd.Series(None, rows.index, "string")
    )
    for flag in filter(table.has, FAILURE_FLAGS):
        status = status.mask(
            np.isin(np.char.lower(table.texts(flag)), ["true", "yes", "1.0"]), flag
        )
    for flag in filter(table.has, SUCCESS_FLAGS):
        is_unset = np.isin(np.char.lower(table.texts(flag)), ["false", "no", "0.0"])
        status = status.mask(is_unset & status.isna(), "running")
    last = status.groupby(rows[RUN]).last()
    is_going = last.isin(_GOING) & wants_finished
    return last.where(last.str.startswith(_FAILED, na=False) | is_going)


def _by_results(table: Table, results: list[str], wants_finished: bool) -> "pd.Series[str]":
    rows = table.rows[np.isfinite(table.rows["step"])]
    numbers = np.column_stack([table.with_rows(rows).numbers(column) for column in results])
    is_evaluated = np.isfinite(numbers).any(axis=1)
    evaluated = rows.loc[is_evaluated, [RUN, "step"]].sort_values("step")
    gaps = evaluated.groupby(RUN)["step"].diff().fillna(evaluated["step"])
    last, longest_gap = evaluated.groupby(RUN)["step"].max(), gaps.groupby(evaluated[RUN]).max()
    broken = rows[np.isinf(numbers).any(axis=1) & ~is_evaluated].groupby(RUN)["step"]
    first_broken, last_broken = (
        steps.reindex(last.index) for steps in (broken.min(), broken.max())
    )
    # Some logs write NaN at every step without an evaluation. There it counts where one is due.
    has_diverged = (first_broken > last) | (last_broken >= last + longest_gap.clip(lower=1e-9))
    has_diverged |= _has_blown_up(rows[is_evaluated], results).reindex(last.index, fill_value=False)
    is_overdue = rows.groupby(RUN)["step"].max()[last.index] >= last + longest_gap.clip(lower=1e-9)
    has_final = last.index.isin(table.rows.loc[np.isinf(table.rows["step"]), RUN])
    reasons = pd.Series(None, last.index, "string")
    if wants_finished and not is_overdue.all():
        reasons = reasons.mask(is_overdue, "no result at its last steps")
    if wants_finished and not (is_short := _is_short(table.with_rows(rows))[last.index]).all():
        reasons = reasons.mask(is_short, "short of its last step")
    return reasons.mask(has_diverged, "diverged").mask(has_final)


def _is_short(table: Table) -> "pd.Series[bool]":
    """Of its own last step, or if nothing tells a run's length, of the step at which most end."""
    runs = table.rows.groupby(RUN)
    ends = runs["step"].max()
    if table.is_numeric("max_steps"):
        return ends < _NEARLY_DONE * runs["max_steps"].last()
    counts = ends[runs["step"].nunique() > 1].value_counts()
    has_lengths = table.has("training_tokens") or table.has("batch_size") or table.has("compute")
    is_usual = not has_lengths and counts.max() >= 3 and counts.max() > len(ends) * 2 / 3
    return ends < (_NEARLY_DONE * counts.index[0] if is_usual else 0)


def _has_blown_up(rows: pd.DataFrame, results: list[str]) -> "pd.Series[bool]":
    losses = [column for column in results if column in ("cross_entropy", "bits_per_byte")]
    if not losses:
        return pd.Series(dtype=bool)
    curves = rows.sort_values("step", kind="stable").groupby(
        [RUN, "corpus"] if "corpus" in rows else [RUN], dropna=False
    )[losses[0]]
    return (curves.last() > DIVERGED * curves.min()).groupby(RUN).all()
