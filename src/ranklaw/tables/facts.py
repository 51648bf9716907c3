"""What a table says of its sizes, corpora and measures, where it says so indirectly."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ranklaw.errors import RanklawError, listing, note
from ranklaw.files.decoding import File
from ranklaw.models.catalog import listed_params
from ranklaw.tables.roles import EVALUATED
from ranklaw.tables.table import Table
from ranklaw.traits import ACCURACIES, FLOPS_PER_PARAMETER_AND_TOKEN

_ROUNDING_OF_CHANCE = 0.005
# Embeddings grow with a model's width, and so more slowly than this power of its size.
_GROWTH_OF_EMBEDDINGS = 0.75


def is_evaluated(table: Table) -> bool:
    """By lm-eval or its like."""
    return EVALUATED in table.rows


def corpora(table: Table) -> list[str]:
    name = File(Path(table.name), Path(table.name).resolve().name).bare_name.stem
    return [corpus or name for corpus in table.texts("corpus")]


def with_first_measures(table: Table, choices: list[list[str]]) -> Table:
    """Each ladder keeps the first group of measures in which it has a result."""
    rows, ladders = table.rows.copy(), [corpora(table), table.texts("family")]
    is_served = pd.Series(False, rows.index)
    for measures in choices:
        columns = list(rows.filter(measures).columns)
        if is_served.all():
            rows = rows.drop(columns=columns)
            continue
        rows[columns] = rows[columns].mask(is_served, axis=0)
        has_result = rows[columns].notna().any(axis=1)
        is_served |= has_result.groupby(list(map(np.array, ladders))).transform("any")
    return table.with_rows(rows)


def axis_of(table: Table, axis: str) -> str:
    """lm-eval counts all parameters, and ranklaw knows the other count only of listed models."""
    if axis != "params" or table.rows.empty:
        return axis
    if not is_evaluated(table):
        has_only_active = table.has("active_params") and not table.has(axis)
        return "active_params" if has_only_active else axis
    models, sizes = table.texts(EVALUATED), table.numbers(axis)
    if np.isfinite(sizes).all():
        is_listed = all(listed_params(model) == n for model, n in zip(models, sizes, strict=True))
        origin = "as you gave them"
        if is_listed:
            origin = "without embeddings, from ranklaw's list of models"
        note(f"{table.name}: sizes are parameters {origin}.")
        return axis
    if np.isfinite(table.numbers("total_params")).all():
        note(f"{table.name}: sizes are all parameters, with embeddings. Count --size that way too.")
        return "total_params"
    lacks_both = np.isnan(sizes) & np.isnan(table.numbers("total_params"))
    unknown = np.array(models)[lacks_both if lacks_both.any() else np.isnan(sizes)]
    raise RanklawError(
        f"{table.name} does not give the size of {listing(sorted(set(unknown)))}. "
        "Add --axis-table with the columns model and params."
    )


def costing_axis(table: Table) -> str | None:
    """The column with the parameters that cost FLOPs, if that is not `params`.

    `total_params` serves where it adds embeddings to `params`, and not where it adds experts.
    """
    if table.is_numeric("active_params"):
        return "active_params"
    if not (table.is_numeric("params") and table.is_numeric("total_params")):
        return None
    params = table.numbers("params")
    added = table.numbers("total_params") - params
    is_known = np.isfinite(added) & (added > 0) & (params > 0)
    if len(set(params[is_known])) < 2:
        return None
    growth = np.polyfit(np.log(params[is_known]), np.log(added[is_known]), 1)[0]
    return "total_params" if growth < _GROWTH_OF_EMBEDDINGS else None


def with_tokens_from_compute(table: Table) -> Table:
    size = costing_axis(table) or "params"
    if table.has("training_tokens") or not (table.is_numeric("compute") and table.is_numeric(size)):
        return table
    tokens = table.rows["compute"] / (FLOPS_PER_PARAMETER_AND_TOKEN * table.rows[size])
    return table.with_rows(table.rows.assign(training_tokens=tokens))


def of_each_corpus(table: Table, column: str) -> NDArray[np.float64]:
    """Chance belongs to a task, so people write it once."""
    given = pd.Series(table.numbers(column))
    names = np.array(corpora(table))
    first = given.groupby(names).transform("first")
    if column == "chance" and (differs := (given - first).abs() > _ROUNDING_OF_CHANCE).any():
        row = int(differs.argmax())
        raise RanklawError(
            f"{table.name} gives {names[row]} a chance of both {first[row]:g} and {given[row]:g}. "
            "Correct one, or tell the tasks apart with --column corpus=HEADER."
        )
    return first.to_numpy()


def note_chances(table: Table, chances: NDArray[np.float64]) -> None:
    tasks = pd.DataFrame(
        {"name": corpora(table), "chance": chances, "origin": table.texts("chance_from")}
    )
    tasks = tasks[table.rows.filter(ACCURACIES).notna().any(axis=1).to_numpy()].drop_duplicates()
    if unknown := list(tasks["name"][tasks["chance"].isna()].unique()):
        note(
            f"The chance of {listing(unknown)} is not given. A fit takes it as 0, and a forecast "
            "guesses it. For multiple choice, add it, as in --column chance=0.25."
        )
    if table.headers.get("chance", "chance") == "chance":
        for origin, own in tasks[tasks["origin"] != ""].dropna().groupby("origin"):
            names = sorted(f"{task.name} ({task.chance:.0%})" for task in own.itertuples())
            note(f"Chance is from {origin} for {listing(names)}.")
