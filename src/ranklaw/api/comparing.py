"""Two models, or two families of runs."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, cast

from ranklaw.analysis.laws.fitting.recipes import compare_recipes
from ranklaw.analysis.laws.series.request import Request
from ranklaw.analysis.measures.compare import Comparison, compare_models
from ranklaw.analysis.views.view import open_views
from ranklaw.errors import RanklawError, collected_notes, listing
from ranklaw.options.defaults import DEFAULT_KS, DEFAULT_STORE
from ranklaw.options.flags import keywords_of
from ranklaw.options.series import AxisOptions
from ranklaw.results import Results, whole_numbers
from ranklaw.store.listing import Store, holds_measurements, is_store
from ranklaw.tables.table import TableSource


@keywords_of(AxisOptions)
def compare(
    a: Store,
    b: Store,
    k: int | Iterable[int] = DEFAULT_KS,
    *,
    store: TableSource = DEFAULT_STORE,
    corpus: str | None = None,
    top: int = 10,
    **options: Any,
) -> Comparison:
    """Compare `b` with `a` on every corpus that both were scored on.

    Each is a store of one model, a measurement's folder, or `MODEL[:DTYPE]` within `store`.
    Across tokenizers only bits per byte are comparable, so only they are given.

    Or both are families in `store`, which may then be a table of results. They are compared at
    each size that both have, and the runs of one size count as seeds. `options` are for these.
    """
    ks, (top,) = whole_numbers(k, "k"), whole_numbers(top, "top")
    if not _are_families(a, b, store):
        if AxisOptions(**options) not in (AxisOptions(), AxisOptions(where=[])):
            raise RanklawError(
                f"{a} and {b} are models, and options for tables need families. Drop them."
            )
        return compare_models(a, b, ks, cast(Store, store), corpus, top)
    request = Request(k=None if tuple(ks) == tuple(DEFAULT_KS) else ks, **options)
    rows = compare_recipes(store, str(a), str(b), request)
    if corpus is not None and not rows.where(corpus=corpus):
        corpora = listing(sorted({row.corpus for row in rows}))
        raise RanklawError(f"{a} and {b} were not measured on {corpus}. Choose from {corpora}.")
    return Comparison(rows.where(corpus=corpus) if corpus else rows, Results(), Results())


def _are_families(a: Store, b: Store, store: TableSource) -> bool:
    """A name that a model and a family share means the model."""
    if isinstance(store, str | PathLike) and not Path(store).exists():
        return False
    if not is_store(store):
        return not all(holds_measurements(Path(name)) for name in (a, b))
    if not holds_measurements(Path(store)):
        return False
    with collected_notes():
        views = open_views(store)
    if not {str(a), str(b)} <= {view.family for view in views}:
        return False
    return not all(str(name) in {view.names["model"] for view in views} for name in (a, b))
