"""The report and its figures."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ranklaw.analysis.laws.fitting.over_size import Law
from ranklaw.analysis.laws.series.loading import is_store
from ranklaw.analysis.laws.series.request import Request
from ranklaw.analysis.results import Results, whole_numbers
from ranklaw.analysis.views.view import Store
from ranklaw.api.options import Corpora, ScoreOptions
from ranklaw.api.scoring import score
from ranklaw.errors import RanklawError, ScoringError, note
from ranklaw.files.tables import Columns, TableSource
from ranklaw.models.names import Models
from ranklaw.options import (
    DEFAULT_CORPUS,
    DEFAULT_KS,
    DEFAULT_MODELS,
    DEFAULT_STORE,
)
from ranklaw.reporting.study import Study, study

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def run(
    models: Models = DEFAULT_MODELS,
    corpus: Corpora = DEFAULT_CORPUS,
    out: Store = DEFAULT_STORE,
    k: int | Iterable[int] = DEFAULT_KS,
    **options: Unpack[ScoreOptions],
) -> Results[Law]:
    """`score`, then fit everything in `out` and write `report.html` there."""
    ks = whole_numbers(k, "k")
    try:
        score(models, corpus, out, **options)
    except ScoringError as error:
        if len(error.failures) < error.models:
            note(f"The report on the other models is {report(out, ks)}")
        raise
    return _write_report(out, ks, Request(), Path(out))[0]["laws"]


def report(
    store: TableSource,
    k: int | Iterable[int] = DEFAULT_KS,
    *,
    out: Store | None = None,
    axis: str = "params",
    axis_table: "TableSource | None" = None,
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Path:
    """Write `report.html`, `figures/` and `tables/`, and return the page.

    `store` may be a table of results too. By default they go into the store, or beside the table.
    """
    if out is None:
        if not isinstance(store, str | PathLike):
            raise RanklawError("A table in memory has no folder. Say where to write, with out=.")
        out = store if is_store(store) else Path(store).with_name(f"{Path(store).stem}-report")
    request = Request(axis=axis, axis_table=axis_table, columns=columns, encoding=encoding)
    return _write_report(store, k, request, Path(out))[1]


def figures(
    store: TableSource,
    k: int | Iterable[int] = DEFAULT_KS,
    *,
    axis: str = "params",
    axis_table: "TableSource | None" = None,
    columns: Columns | None = None,
    encoding: str | None = None,
) -> "dict[str, Figure]":
    """The report's figures by name, for a notebook or a paper."""
    from ranklaw.reporting.report import draw

    request = Request(axis=axis, axis_table=axis_table, columns=columns, encoding=encoding)
    return dict(draw(_study(store, k, request)))


def _study(store: TableSource, k: int | Iterable[int], request: Request) -> Study:
    result = study(store, k, request)
    for message in result.notes:
        note(message)
    return result


def _write_report(
    store: TableSource, k: int | Iterable[int], request: Request, folder: Path
) -> tuple[Study, Path]:
    from ranklaw.reporting.report import write

    result = _study(store, k, request)
    return result, write(result, folder)
