"""Decides which rows are one run.

Two rows are one run only if nothing that the table says tells them apart: file, name, id, size,
seed, revision or setting. Rows that differ in their step alone are checkpoints of one run.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ranklaw.errors import listing, note
from ranklaw.models.training import run_and_step
from ranklaw.tables.failures import without_failures
from ranklaw.tables.roles import EVALUATED, FILE, PLACE, RESULTS, RUN, RUN_NAME
from ranklaw.tables.table import Table
from ranklaw.traits import SIZE_AXES

_FINAL = np.inf  # The step of a result that has none, beside checkpoints that do.
_OF_A_RUN = ["id", "family", "seed", "params", "total_params", "active_params"]
_OF_A_RESULT = ["corpus", "k"]


@dataclass(frozen=True)
class Runs:
    results: Table  # A row for each run, corpus, k and evaluated step. `learning_rate` is the peak.
    log: pd.DataFrame  # Every step of every run, evaluated or not.
    is_named: bool  # If not, its checkpoints may as well be finished runs of several lengths.

    def last_steps(self) -> Table:
        rows = self.results.rows
        if "step" not in rows:
            return self.results
        latest = rows.groupby(_present(rows, RUN, *_OF_A_RESULT), dropna=False)["step"]
        return self.results.with_rows(rows[~(rows["step"] < latest.transform("max"))])


def runs_of(
    table: Table, measures: Collection[str], wants_finished: bool, is_history: bool
) -> Runs:
    """Without those that failed, and with `wants_finished` without those that are still going.

    With `is_history`, training tokens stand in for steps where there are none.
    """
    rows = _with_steps(table)
    is_named = _names_its_runs(rows)
    has_one_size = (rows.filter(SIZE_AXES).nunique() <= 1).all()
    if (
        is_history
        and "step" not in rows
        and table.has("training_tokens")
        and (is_named or has_one_size)
    ):
        rows["step"] = table.numbers("training_tokens")
    results = [table.column(name) for name in measures if table.has(name)]
    rows[RUN] = _run_numbers(table, rows, results, is_named)
    has_checkpoints = "step" in rows and rows.groupby(RUN)["step"].nunique().max() > 1
    if not (has_checkpoints or ("step" in rows and table.is_logged)):
        is_repeated = rows.duplicated(_present(rows, RUN, *_OF_A_RESULT), keep=False)
        rows[RUN] = rows.groupby([RUN, rows[PLACE].where(is_repeated, "")], sort=False).ngroup()
        if table.headers.get("learning_rate", "").startswith("train"):
            # A tracker keeps the last rate that was logged, which is no setting to train with.
            rows = rows.rename(columns={"learning_rate": "last_learning_rate"})
        kept = without_failures(table.with_rows(rows), results, wants_finished)
        return Runs(kept, rows.iloc[:0], is_named)
    rows["step"] = rows["step"].fillna(_FINAL)
    log = without_failures(table.with_rows(rows), results, wants_finished).rows
    log = _with_all_tokens(log) if table.is_numeric("training_tokens") else log
    return Runs(_evaluated(table.with_rows(log), results), log, is_named)


def _with_steps(table: Table) -> pd.DataFrame:
    """A checkpoint's name, file or revision may give its step. The rest of them names its run."""
    rows = table.rows.reset_index(drop=True)
    names = rows["model"].fillna("") if "model" in rows else rows[FILE]
    if "revision" in rows:
        names = names + "@" + rows["revision"].fillna("main")
    which, distinct = names.factorize()
    runs, steps = zip(*map(run_and_step, distinct), strict=True) if len(rows) else ((), ())
    rows[RUN_NAME] = pd.Categorical(runs).take(which)
    rows[FILE] = rows[FILE].astype("category").map(lambda file: run_and_step(file)[0])
    if "id" in rows:
        rows["id"] = (
            rows["id"]
            .astype("category")
            .map(lambda name: run_and_step(name)[0], na_action="ignore")
        )
    named_steps = np.array(steps, float)[which]
    if table.has("step"):
        own = table.numbers("step")
        rows["step"] = np.where(np.isfinite(own), own, named_steps)
    elif np.isfinite(named_steps).any() or EVALUATED in rows:
        rows["step"] = named_steps
    return rows


def _names_its_runs(rows: pd.DataFrame) -> bool:
    """A name that runs of several sizes share is that of their recipe."""
    if "id" in rows or (rows[RUN_NAME] == "").all():
        return "id" in rows
    return (
        "params" not in rows or rows.groupby(RUN_NAME, observed=True)["params"].nunique().max() < 2
    )


def _run_numbers(
    table: Table, rows: pd.DataFrame, results: list[str], is_named: bool
) -> "pd.Series[int]":
    names = [rows[FILE], rows[RUN_NAME]]
    facts = rows.filter(_OF_A_RUN)
    if EVALUATED in rows:  # A quantised or adapted model counts its parameters differently.
        facts = facts.filter(["family", "id"])
    elif table.is_logged or is_named:  # A log may give them only once.
        facts = facts.groupby(names, observed=True).ffill().groupby(names, observed=True).bfill()
    keys = [*names, *(facts[column] for column in facts)]
    if not is_named and not table.is_logged:
        words = [column for column in table.settings if not table.is_numeric(column)]
        keys += [rows[column] for column in _present(rows, "batch_size", *words)]
    runs = rows.groupby(keys, dropna=False, observed=True, sort=False).ngroup()
    if "step" not in rows or EVALUATED in rows:
        return runs
    for column in _present(rows, "batch_size", "learning_rate", *table.settings):
        if _tells_apart(rows.assign(**{RUN: runs}), column, results):
            runs = rows.groupby([runs, rows[column]], dropna=False, sort=False).ngroup()
    return runs


def _tells_apart(rows: pd.DataFrame, column: str, results: list[str]) -> bool:
    """Whether a step has several results, at values of the column that each last for a run."""
    rows = rows[rows[results].notna().any(axis=1)]
    at_a_step = rows.groupby(_present(rows, RUN, "step", *_OF_A_RESULT), dropna=False)[column]
    differing = rows[at_a_step.transform("nunique") > 1]
    if differing.empty:
        return False
    lengths = rows.groupby([RUN, column], dropna=False)["step"].transform("nunique")
    is_single = rows.groupby(RUN)["step"].transform("nunique") == 1
    return bool(((lengths > 1) | is_single)[differing.index].mean() > 0.9)


def _with_all_tokens(log: pd.DataFrame) -> pd.DataFrame:
    """A step without a count of tokens, such as a planned one, gets it from the other steps."""
    tokens, steps = log["training_tokens"].to_numpy(copy=True), log["step"].to_numpy()
    for rows in log.groupby(RUN).indices.values():
        own = np.asarray(rows)[np.isfinite(steps[rows])]
        known, lacking = own[np.isfinite(tokens[own])], own[np.isnan(tokens[own])]
        known = known[steps[known].argsort()]
        if len(known) and len(lacking) and steps[known[-1]] > 0:
            last_step, last = steps[known[-1]], tokens[known[-1]]
            within = np.interp(steps[lacking], [0, *steps[known]], [0, *tokens[known]])
            tokens[lacking] = np.where(
                steps[lacking] > last_step, last * steps[lacking] / last_step, within
            )
    return log.assign(training_tokens=tokens)


def _evaluated(table: Table, results: list[str]) -> Table:
    """A trainer may log one step on several rows. After a resume, the later row counts."""
    log = table.rows.replace(dict.fromkeys(results, np.inf), np.nan)
    keys = _present(log, RUN, "step", *_OF_A_RESULT)
    has_result = log[results].notna().any(axis=1)
    # A run with no result at all stays, to be named among the rows that are skipped.
    is_barren = ~has_result.groupby(log[RUN]).transform("any") & ~log.duplicated(RUN, keep="last")
    is_evaluated = has_result.groupby([log[RUN], log["step"]]).transform("any")
    steps = log[is_evaluated | is_barren].groupby(keys, dropna=False, sort=False, as_index=False)
    rows = steps.last()
    if (disagree := (steps[results].nunique()[results] > 1).any(axis=1)).any():
        note(
            f"{table.name}: a step was logged more than once, and only the last counts "
            f"({listing(table.places(rows[disagree]))}). If those are different runs, name them "
            "with --column model=HEADER."
        )
    has_any = rows.filter(RESULTS).notna().any(axis=1)
    rows = rows[has_any | ~has_any.groupby(rows[RUN]).transform("any")]
    of_the_run = log.groupby(RUN)[_present(log, *_OF_A_RUN, "batch_size", *table.settings)].last()
    rows = rows.fillna(of_the_run.loc[rows[RUN]].set_axis(rows.index))
    if table.is_numeric("learning_rate"):
        rows["learning_rate"] = rows[RUN].map(log.groupby(RUN)["learning_rate"].max())
    return table.with_rows(rows)


def _present(rows: pd.DataFrame, *columns: str) -> list[str]:
    return [column for column in columns if column in rows]
