"""The paper's own figures, to show beside a user's."""

import csv
from functools import cache
from pathlib import Path

from ranklaw.analysis.laws.series.loading import load_series
from ranklaw.analysis.laws.series.points import Series
from ranklaw.analysis.laws.series.request import Request

FOLDER = Path(__file__).with_name("paper")


@cache
def points() -> list[Series]:
    tables = FOLDER / "points.csv", FOLDER / "cross_entropy.csv"
    return [series for table in tables for series in load_series(table, Request())]


def series_like(ours: Series) -> Series | None:
    key = ours.names, ours.quantity
    return next((series for series in points() if (series.names, series.quantity) == key), None)


def law_over_size(corpus: str, family: str, k: int | None) -> tuple[float, float] | None:
    """α and R² from Table 2. With no k, those of cross-entropy."""
    return _table("table2.csv", ("corpus", "family", "k")).get((corpus, family, str(k or "")))


def law_over_k(corpus: str, model: str) -> tuple[float, float] | None:
    """α_k and R² from Table 1."""
    return _table("table1.csv", ("corpus", "model")).get((corpus, model))


@cache
def _table(name: str, keys: tuple[str, ...]) -> dict[tuple[str, ...], tuple[float, float]]:
    rows = csv.DictReader((FOLDER / name).read_text(encoding="utf-8").splitlines())
    return {
        tuple(row[key] for key in keys): (-float(row["slope"]), float(row["r2"])) for row in rows
    }
