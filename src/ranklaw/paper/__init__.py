"""The paper's own figures, to show beside a user's."""

import csv
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent


def losses(corpus: str, family: str, k: int | None) -> list[tuple[float, float]]:
    """Each model's size and −log RBP. With no k, its cross-entropy."""
    table, key = ("points", "neg_log_rbp") if k else ("cross_entropy", "cross_entropy")
    rows = _rows(table, corpus=corpus, family=family, k=str(k or ""))
    return [(float(row["params"]), float(row[key])) for row in rows]


@cache
def sizes() -> dict[str, tuple[str, int]]:
    """Each model's family and size."""
    return {row["model"]: (row["family"], int(row["params"])) for row in _rows("points")}


def law_over_size(corpus: str, family: str, k: int | None) -> tuple[float, float] | None:
    """α and R² from Table 2. With no k, those of cross-entropy."""
    return _law(_rows("table2", corpus=corpus, family=family, k=str(k or "")))


def law_over_k(corpus: str, model: str) -> tuple[float, float] | None:
    """α_k and R² from Table 1."""
    return _law(_rows("table1", corpus=corpus, model=model))


def _law(rows: list[dict[str, str]]) -> tuple[float, float] | None:
    return (-float(rows[0]["slope"]), float(rows[0]["r2"])) if rows else None


def _rows(table: str, **wanted: str) -> list[dict[str, str]]:
    return [row for row in _read(table) if all(row.get(k, "") == v for k, v in wanted.items())]


@cache
def _read(table: str) -> list[dict[str, str]]:
    return list(csv.DictReader((FOLDER / f"{table}.csv").read_text(encoding="utf-8").splitlines()))
