"""The report and its figures."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ranklaw.analysis.laws.fitting.over_size import Law
from ranklaw.api.scoring import score
from ranklaw.errors import RanklawError, ScoringError, note
from ranklaw.models.names import Models
from ranklaw.options.corpus import Corpora
from ranklaw.options.defaults import DEFAULT_CORPUS, DEFAULT_KS, DEFAULT_MODELS, DEFAULT_STORE
from ranklaw.options.flags import keywords_of
from ranklaw.options.series import ReportOptions
from ranklaw.reporting.asking import Report
from ranklaw.results import Results, whole_numbers
from ranklaw.store.listing import Store, is_store
from ranklaw.tables.table import TableSource

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def run(
    models: Models = DEFAULT_MODELS,
    corpus: Corpora = DEFAULT_CORPUS,
    out: Store = DEFAULT_STORE,
    k: int | Iterable[int] = DEFAULT_KS,
    **options: Any,
) -> Results[Law]:
    """`score`, then fit everything in `out` and write `report.html` there."""
    from ranklaw.reporting.page import write

    ks = whole_numbers(k, "k")
    try:
        score(models, corpus, out, **options)
    except ScoringError as error:
        if len(error.failures) < error.models:
            note(f"The report on the other models is {report(out, ks)}")
        raise
    asked = _asked(out, ks, {})
    write(asked, Path(out))
    return asked["laws"]


@keywords_of(ReportOptions)
def report(
    store: TableSource,
    k: int | Iterable[int] = DEFAULT_KS,
    *,
    out: Store | None = None,
    **options: Any,
) -> Path:
    """Write `report.html`, `figures/` and `tables/`, and return the page.

    `store` may be a table of results too. By default they go into the store, or beside the table.
    """
    from ranklaw.reporting.page import write

    if out is None:
        if not isinstance(store, str | PathLike):
            raise RanklawError("A table in memory has no folder. Say where to write, with out=.")
        path = Path(store).absolute()
        out = store if is_store(store) else Path(store).parent / f"{path.stem}-report"
    return write(_asked(store, k, options), Path(out))


@keywords_of(ReportOptions)
def figures(
    store: TableSource, k: int | Iterable[int] = DEFAULT_KS, **options: Any
) -> "dict[str, Figure]":
    """The report's figures by name, for a notebook or a paper."""
    from ranklaw.reporting.page import draw

    return dict(draw(_asked(store, k, options)))


def _asked(store: TableSource, k: int | Iterable[int], options: dict[str, Any]) -> Report:
    asked = Report(store, whole_numbers(k, "k"), ReportOptions(**options))
    for message in asked.notes:
        note(message)
    return asked
