"""Sorts evaluations into ladders. They give no family, and may run one task in several ways."""

import re
from collections.abc import Collection

import pandas as pd

from ranklaw.models.catalog import family_of, unsized
from ranklaw.models.training import run_and_step, tokens_in_name
from ranklaw.tables.roles import EVALUATED, PROTOCOL
from ranklaw.tables.table import Table
from ranklaw.traits import UNNAMED_FAMILY

_SEED = re.compile(r"[-_/](seed[-_=]?|s)\d+(?=$|[-_/])", re.IGNORECASE)


def as_ladders(table: Table, asked_for: Collection[str]) -> Table:
    if EVALUATED not in table.rows:
        return table
    rows = table.rows[table.rows[EVALUATED].notna()]
    rows = rows.assign(corpus=_corpora(rows))
    if "family" not in rows:
        rows["family"] = _families(rows["model"]) + _precisions(rows)
    rows = rows.sort_values("examples", ascending=False, kind="stable")  # The most telling lead.
    # Its other columns are further results, which would pass for settings.
    kept = [c for c in rows if c not in table.settings or c in asked_for or c == "chance_from"]
    return table.with_rows(rows[kept].dropna(axis=1, how="all"))


def _corpora(rows: pd.DataFrame) -> "pd.Series[str]":
    """Each task, with the parts of its protocol that not all its results share."""
    labels = pd.Series("", rows.index)
    for part in "shots", "filter", "version", "limit", "chat":
        said = rows[PROTOCOL + part]
        varies = said.groupby(rows["corpus"]).transform("nunique") > 1
        labels += (", " + said).where(varies, "")
    return rows["corpus"] + (" (" + labels.str[2:] + ")").where(labels != "", "")


def _families(models: "pd.Series[str]") -> "pd.Series[str]":
    """A name without its size, seed and step. Its folders stay where they tell some apart."""
    runs = {
        model: _SEED.sub("", tokens_in_name(run_and_step(model)[0])[0]) for model in models.unique()
    }
    stems = {run: unsized(run) for run in runs.values()}
    stems_of: dict[str, set[str]] = {}
    short = {}
    for run, stem in stems.items():
        repository, at, revision = run.partition("@")
        name = family_of(repository) or (stem.strip("/") if stem != run else UNNAMED_FAMILY)
        short[run] = name + at + revision if not name.endswith(at + revision) else name
        if name != UNNAMED_FAMILY:
            stems_of.setdefault(short[run], set()).add(stem.rpartition("/")[0])
    names = {
        run: stems[run] if len(stems_of.get(short[run], ())) > 1 else short[run] for run in stems
    }
    return models.map({model: names[run] for model, run in runs.items()})


def _precisions(rows: pd.DataFrame) -> "pd.Series[str]":
    """A quantised model stands apart. So does a rarer dtype, if the model has the usual one too."""
    quantised = rows["quantization"].astype("string").fillna("")
    dtypes = rows["dtype"].astype("string").fillna("default dtype").where(quantised == "")
    usual_first = dtypes.map(dtypes.value_counts().rank(ascending=False, method="first"))
    is_rarer = usual_first > usual_first.groupby([rows["model"], rows["corpus"]]).transform("min")
    labels = quantised.where(quantised != "", dtypes.where(is_rarer, ""))
    return (" (" + labels + ")").where(labels != "", "")
