"""All that the report asks of a store's tokens. Each measurement is read once."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from typing import Any, get_args

from ranklaw.analysis.laws.forecasting.emergence import Observation, ladder_laws, observe
from ranklaw.analysis.laws.series.from_store import Axes, view_series
from ranklaw.analysis.laws.series.points import Series
from ranklaw.analysis.laws.series.request import Request
from ranklaw.analysis.measures.answers import answer_rows
from ranklaw.analysis.measures.choices import choice_rows
from ranklaw.analysis.measures.compare import Comparison, compare_views
from ranklaw.analysis.measures.divergence import COLUMNS, divergence_row
from ranklaw.analysis.measures.drafts import draft_row
from ranklaw.analysis.measures.inspection import Token, document_tokens, largest
from ranklaw.analysis.measures.inventory import entry
from ranklaw.analysis.measures.lognormal import Histogram, count_ranks, fit_ranks
from ranklaw.analysis.measures.metrics import metric_rows
from ranklaw.analysis.measures.sampling import coverage_rows
from ranklaw.analysis.results import NotApplicableError, Results
from ranklaw.analysis.views.ladders import as_ladders
from ranklaw.analysis.views.view import Store, View, open_views
from ranklaw.errors import collected_notes, note
from ranklaw.options import Form
from ranklaw.store import Manifest

_HELD = (
    "document", "is_answer", "position", "context", "rank", "bytes", "group", "top_logprob",
    "mass_above", "choice", "choice_characters", *COLUMNS,
)  # fmt: skip
_EMERGENCE_KS = [1, 10, 100, 1000, 10_000]
_EMERGENCE_NS = [1, 2, 4, 8, 16, 32, 128, 1000]
_SAMPLERS: Any = {
    "top_k": [1, 3, 10, 40, 100, 1000],
    "top_p": [0.5, 0.7, 0.8, 0.9, 0.95, 0.99],
    "min_p": [0.001, 0.01, 0.02, 0.05, 0.1, 0.3],
}
_INSPECTED_TOKENS = 250
_MAX_COMPARISONS = 6


@dataclass
class Survey:
    """Empty for a table."""

    rows: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    series: list[Series] = field(default_factory=list)  # Of one point each.
    histograms: dict[Form, list[Histogram]] = field(default_factory=lambda: defaultdict(list))
    manifests: list[Manifest] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    samples: list[Results[Token]] = field(default_factory=list)


def survey(store: Store, ks: list[int], request: Request) -> Survey:
    found, views, axes = Survey(), open_views(store), Axes(request)
    in_ladders = {view.measurement.folder: view for ladder in as_ladders(views) for view in ladder}
    streaks: dict[tuple[str, str], list[Observation]] = defaultdict(list)
    for view in views:
        held = view.measurement.held(_HELD)
        _ask_of_one(found, replace(view, measurement=held), ks)
        if cut := in_ladders.get(held.folder):
            cut = replace(cut, measurement=held)
            found.series += view_series(cut, axes, request)
            if cut.has("choice"):
                found.series += view_series(
                    cut, axes, replace(request, answers=False, metric="accuracy")
                )
            if not held.manifest.corpus.is_task:
                streaks[cut.names["corpus"], cut.family] += observe(
                    cut, _EMERGENCE_KS, _EMERGENCE_NS
                )
    for observed in streaks.values():
        found.rows["emergence"] += (seen.row for seen in observed)
        with collected_notes():  # They would be about values of N that nobody asked for.
            found.rows["emergence_laws"] += ladder_laws(observed, target=0.5)
    seen = {view.measurement.folder for view in views}
    for view in open_views(store, every_base=True):
        if view.measurement.folder not in seen:
            _ask_of_a_pair(found, view)
    found.comparisons = list(_comparisons(views, ks))
    for corpus in dict.fromkeys(view.names["corpus"] for view in views):
        view = largest([view for view in views if view.names["corpus"] == corpus])
        found.samples.append(document_tokens(view, None, _INSPECTED_TOKENS))
    return found


def _ask_of_one(found: Survey, view: View, ks: list[int]) -> None:
    rows = found.rows
    found.manifests.append(view.measurement.manifest)
    rows["entries"].append(entry(view.measurement))
    rows["metrics"] += metric_rows(view, ks, None)
    with collected_notes():  # That a small part has no interval shows in its row.
        rows["by_position"] += metric_rows(view, ks, "position")
    try:
        rows["by_group"] += metric_rows(view, ks, "group")
    except NotApplicableError as error:
        note(str(error))
    rows["answers"] += answer_rows(view, ks)
    rows["choices"] += choice_rows(view)
    if view.has("mass_above"):
        rows["coverage"] += coverage_rows(view, _SAMPLERS, None, 1)
    counts = count_ranks(view)
    for form, name in zip(get_args(Form), ["rank_fits", "shifted_fits"], strict=True):
        row, histogram = fit_ranks(counts, form)
        rows[name].append(row)
        found.histograms[form].append(histogram)
    _ask_of_a_pair(found, view)


def _ask_of_a_pair(found: Survey, view: View) -> None:
    manifest = view.measurement.manifest
    if manifest.base:
        found.rows["divergences"].append(divergence_row(view))
        if manifest.model.params < manifest.base.params:
            found.rows["drafts"].append(draft_row(view))


def _comparisons(views: list[View], ks: list[int]) -> Iterator[Comparison]:
    """Models of one size and tokenizer are a quantised, tuned or later copy of one another."""
    twins: dict[tuple[str, int, str], list[View]] = {}
    for view in sorted(views, key=lambda view: view.measurement.manifest.requested):
        model = view.measurement.manifest.model
        if not view.measurement.manifest.base:  # Its divergence says more.
            key = view.names["corpus"], model.params, model.tokenizer
            twins.setdefault(key, []).append(view)
    pairs = [pair for group in twins.values() for pair in pairwise(group)]
    if len(pairs) > _MAX_COMPARISONS:
        note(
            f"The report compares {_MAX_COMPARISONS} of {len(pairs)} pairs. "
            "`ranklaw compare` does any other."
        )
    for first, second in islice(pairs, _MAX_COMPARISONS):
        try:
            yield compare_views(first, second, ks, top=5)
        except NotApplicableError as error:
            note(str(error))
