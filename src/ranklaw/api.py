"""The verbs that reach across layers. torch and matplotlib load only when one needs them."""

import importlib.util
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from ranklaw.analysis.laws.fit import Law
from ranklaw.analysis.laws.loading import is_store
from ranklaw.analysis.laws.request import Request
from ranklaw.analysis.measures.divergence import Divergence, stored_divergences
from ranklaw.analysis.measures.inspection import Token, document_tokens, largest
from ranklaw.analysis.measures.inventory import StoreEntry, entry
from ranklaw.analysis.measures.metrics import Metrics, metrics
from ranklaw.analysis.results import Results, whole_numbers
from ranklaw.analysis.views.lookup import select
from ranklaw.analysis.views.view import Store
from ranklaw.corpus import Corpus, draw_samples
from ranklaw.corpus.spec import Source, as_corpora
from ranklaw.errors import RanklawError, ScoringError, note
from ranklaw.files.tables import Columns, TableSource
from ranklaw.models.names import Model, Models, model_sources
from ranklaw.options import (
    DEFAULT_CONTEXT,
    DEFAULT_CORPUS,
    DEFAULT_KS,
    DEFAULT_MODELS,
    DEFAULT_STORE,
    Dtype,
)
from ranklaw.reporting.study import Study, study
from ranklaw.scoring.run.progress import waiting
from ranklaw.store import Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from torch import Tensor

    from ranklaw.scoring.hf.ladder import Ladder
    from ranklaw.scoring.hf.runners import Runner

Corpora = Source | Corpus | Sequence[Corpus]


class ScoreOptions(TypedDict, total=False):
    context: int
    stride: int | None
    truncate: bool
    dtype: Dtype
    plain: bool
    device: str
    family: str | None
    workers: int | None
    ray: str | None
    trust_remote_code: bool
    progress: bool
    refresh: bool


def score(
    models: Models,
    corpus: Corpora = DEFAULT_CORPUS,
    out: Store = DEFAULT_STORE,
    *,
    context: int = DEFAULT_CONTEXT,
    stride: int | None = None,
    truncate: bool = False,
    dtype: Dtype = "float32",
    plain: bool = False,
    device: str = "auto",
    family: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    trust_remote_code: bool = False,
    progress: bool = True,
    refresh: bool = False,
) -> Results[StoreEntry]:
    """Store every token's rank for each model on each corpus. Finished work is reused.

    Args:
        models: Hub names (`NAME@REVISION`), folders or shorthands such as `pythia:410m`.
            A mapping, or `LABEL=MODEL`, gives them names of your own.
        corpus: A `Corpus`, a list of them, or anything that `Corpus` takes as a source.
        out: The store's folder.
        context: The most tokens that the model sees at once.
        stride: How far each window moves on. The default is no overlap.
        truncate: Score only each document's first window, as the paper does.
        dtype: For the model. Its head always accumulates and compares in float32.
        plain: Use the model's own layers and logits, with nothing tuned or tiled. It is slower,
            and is stored as a measurement of its own.
        family: Fit these models together, under this name.
        workers: The number of Ray workers, or without `ray` of CPU threads.
        ray: A Ray cluster's address, or `local`.
        refresh: Score anew what an earlier release stored without today's columns.

    Raises:
        ScoringError: Some models failed. The others are in the store.
    """
    options = ScoreOptions(
        context=context,
        stride=stride,
        truncate=truncate,
        dtype=dtype,
        plain=plain,
        device=device,
        family=family,
        workers=workers,
        ray=ray,
        trust_remote_code=trust_remote_code,
        progress=progress,
        refresh=refresh,
    )
    with _ladder(models, corpus, out, options) as ladder:
        scored = ladder.score()
    return Results(map(entry, scored))


def divergence(
    base: Model | Mapping[str, Model],
    models: Models | None = None,
    corpus: Corpora = DEFAULT_CORPUS,
    out: Store = DEFAULT_STORE,
    **options: Unpack[ScoreOptions],
) -> Results[Divergence]:
    """Exact KL from `base` to each of `models` over the whole vocabulary, and what goes with it.

    The options are those of `score`. Without `models`, `base` is a store whose results are read.
    """
    if models is None:
        return stored_divergences(str(base))
    if len(bases := model_sources(base)) > 1:
        raise RanklawError(f"{base} names {len(bases)} models, and there is one base. Name one.")
    with _ladder(models, corpus, out, options) as ladder:
        scored = ladder.diverge_from(*bases.popitem())
    return Results(row for found in scored for row in stored_divergences(found.folder))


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


def inspect(
    target: Store,
    *,
    text: str | None = None,
    store: Store = DEFAULT_STORE,
    corpus: str | None = None,
    document: str | None = None,
) -> Results[Token]:
    """One document's tokens, each with its rank and the model's own first choice.

    `target` is a store, for its largest model, or a model's name within `store`. With `text`,
    it is a model to run on that text now.
    """
    if text is None:
        return document_tokens(largest(select(target, store, corpus)), document)
    if len(model_sources(target)) > 1:
        raise RanklawError(f"{target} names several models. Name one of them.")
    with tempfile.TemporaryDirectory() as scratch:
        score(target, Corpus([text], name="text"), scratch, progress=False)
        return inspect(scratch)


def evaluate(
    model: Any,
    tokenizer: Any,
    corpus: Corpora = DEFAULT_CORPUS,
    k: int | Iterable[int] = DEFAULT_KS,
    *,
    context: int = DEFAULT_CONTEXT,
    stride: int | None = None,
    truncate: bool = False,
    plain: bool = False,
    out: Store | None = None,
    name: str = "model",
    family: str | None = None,
) -> Results[Metrics]:
    """The metrics of a model in memory. Its mode, weights and hooks are left as they were.

    With `out`, the measurement also stays in that store, under `name`.
    """
    from ranklaw.scoring.hf.in_memory import measure_in_memory, unwrapped

    model = unwrapped(model)
    settings = _settings(context, stride, truncate, str(model.dtype).removeprefix("torch."), plain)
    ks, samples = whole_numbers(k, "k"), draw_samples(as_corpora(corpus))
    with tempfile.TemporaryDirectory() if out is None else nullcontext(out) as store:
        measured = measure_in_memory(model, tokenizer, samples, settings, Path(store), name, family)
        return Results(row for measurement in measured for row in metrics(measurement.folder, ks))


def token_ranks(logits: "Tensor", labels: "Tensor", *, shift: bool = True) -> "Tensor":
    """The rank of each label, in the shape of `labels`, and −100 where there is none.

    A label of −100 is ignored. With `shift`, as in a transformers loss, the logits at one
    position predict the label at the next.
    """
    from ranklaw.scoring.kernels.labels import token_ranks

    return token_ranks(logits, labels, shift)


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


def _settings(
    context: int, stride: int | None, truncate: bool, dtype: Any, plain: bool
) -> Settings:
    return Settings(context, context if stride is None else stride, truncate, dtype, plain)


@contextmanager
def _ladder(
    models: Models, corpus: Corpora, out: Store, options: ScoreOptions
) -> "Iterator[Ladder]":
    for name in options.keys() - ScoreOptions.__annotations__.keys():
        raise TypeError(f"{name} is not an option of score.")
    given: dict[str, Any] = {**(score.__kwdefaults__ or {}), **options}
    settings = _settings(
        *(given[name] for name in ("context", "stride", "truncate", "dtype", "plain"))
    )
    sources, workers, ray, progress = (
        model_sources(models),
        given["workers"],
        given["ray"],
        given["progress"],
    )
    if workers is not None and workers < 1:
        raise RanklawError(f"--workers {workers} would score nothing. Use 1 or more.")
    if ray and not importlib.util.find_spec("ray"):
        raise RanklawError("--ray needs Ray. Install ranklaw's ray extra: pip install 'ray>=2.50'")
    with waiting("Reading the corpus and loading torch", progress):
        samples = draw_samples(as_corpora(corpus))
        from ranklaw.scoring.hf.ladder import Ladder, Order

    flags = given["trust_remote_code"], given["refresh"], progress
    order = Order(samples, settings, Path(out), given["family"], *flags)
    with _runner(given["device"], workers, ray) as runner:
        ladder = Ladder(sources, order, runner)
        yield ladder
    if ladder.failures:
        raise ScoringError(ladder.failures, len(sources))


def _runner(device: str, workers: int | None, ray: str | None) -> "AbstractContextManager[Runner]":
    if ray:
        from ranklaw.scoring.hf.cluster import connected

        return connected(ray, workers, device)
    from ranklaw.scoring.hf.runners import LocalRunner

    return nullcontext(LocalRunner(device, workers))
