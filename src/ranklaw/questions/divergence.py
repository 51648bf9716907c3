"""How far a model's whole distribution is from a base's, on average and at worst."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, cast

import numpy as np

from ranklaw.analysis.stats.resampling import bounded, positive_ratio, ratio, share
from ranklaw.analysis.views.parts import split
from ranklaw.analysis.views.quantiles import quantiles
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import View
from ranklaw.breakdowns import BREAKDOWN_NAMES, OfAPart
from ranklaw.conditions import Where
from ranklaw.drawing.grid import Figures, Grid
from ranklaw.drawing.marks import RATE, arrays, model_label, ramp
from ranklaw.errors import NotApplicableError, RanklawError
from ranklaw.grouping import grouped_by
from ranklaw.models.names import Model, Models, short_name
from ranklaw.options.corpus import Corpora
from ranklaw.options.defaults import DEFAULT_CORPUS, DEFAULT_STORE, Dtype
from ranklaw.options.flags import Flag, check_choice
from ranklaw.options.reading import Store
from ranklaw.options.scoring import ScoringOptions
from ranklaw.quantities import format_rate
from ranklaw.questions.common.columns import NAME, PART, SCORED, Column, detail, label
from ranklaw.questions.common.phrases import Subjects, each, leader, scope, spread, with_interval
from ranklaw.questions.common.question import Display, Question, Rows
from ranklaw.questions.score import SCORING_FLAGS
from ranklaw.results import Results
from ranklaw.scoring.engines.sources import model_sources
from ranklaw.scoring.start import started_driver

_COLUMNS = ("kl", "acceptance", "logprob", "base_logprob", "top_token_id", "base_top_token_id")


@dataclass(frozen=True, kw_only=True)
class Divergence(OfAPart):
    """p is the base's distribution of the next token, and q the model's."""

    base: str
    model: str
    corpus: str
    tokens: int
    kl: float  # Σ p · log(p / q), in nats.
    kl_low: float | None
    kl_high: float | None
    kl_median: float
    kl_p99: float
    kl_max: float
    delta_p: float  # q − p of the true token.
    delta_p_low: float | None
    delta_p_high: float | None
    delta_p_rms: float
    delta_p_rms_low: float | None
    delta_p_rms_high: float | None
    top1_agreement: float
    top1_agreement_low: float | None
    top1_agreement_high: float | None
    acceptance: float  # Σ min(p, q): how often speculative sampling keeps the model's draft.
    acceptance_low: float | None
    acceptance_high: float | None
    quantization: str | None
    file_bytes: int | None
    engine: str  # What ran the model.
    dtype: str = "float32"
    context: int | None  # None where every example was read whole.
    deployment: str | None


def divergence(
    base: Model | Mapping[str, Model],
    models: Models | None = None,
    corpus: Corpora = DEFAULT_CORPUS,
    out: Store = DEFAULT_STORE,
    *,
    by: str | None = None,
    min_context: int = 2,
    where: Where = (),
    task: str | Sequence[str] = (),
    context: int | None = None,
    stride: int | None = None,
    truncate: bool = False,
    dtype: Dtype = "float32",
    plain: bool = False,
    device: str = "auto",
    family: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    trust_remote_code: bool = False,
    refresh: bool = False,
    engine: str | None = None,
    server: str | None = None,
    served_name: str | None = None,
    keep_top: int = 0,
    progress: bool = True,
) -> Results[Divergence]:
    """Exact KL from `base` to each of `models` over the whole vocabulary, and what goes with it.

    The options are those of `score`. Without `models`, `base` is a store whose results are read.
    `min_context` leaves out each document's first prediction, which can be most of a small KL.
    """
    options = ScoringOptions.among(locals())
    check_choice("by", by, BREAKDOWN_NAMES)
    if models is None:
        is_usual = isinstance(corpus, str) and corpus == DEFAULT_CORPUS and out == DEFAULT_STORE
        if not is_usual or replace(options, progress=True) != ScoringOptions():
            raise RanklawError(
                "A store is only read. Drop the options for scoring, or name models."
            )
        views = views_with_base(Source.open_store(cast(Store, base), where, min_context))
        return Results(map(_row, split(views, by)))
    if where:
        raise RanklawError("--where chooses among what is stored. Drop it, or give only a store.")
    if len(bases := model_sources(base)) > 1:
        raise RanklawError(f"{base} names {len(bases)} models, and there is one base. Name one.")
    with started_driver(models, corpus, out, options, bases) as driver:
        scored = driver.diverge_from(*bases.popitem())
    sources = (Source.open_store(one.folder, min_context=min_context) for one in scored)
    views = [view for source in sources for view in source.views(every_base=True)]
    return Results(map(_row, split(views, by)))


def views_with_base(store: Source) -> list[View]:
    views = [view for view in store.views(every_base=True) if view.manifest.base]
    if not views:
        raise NotApplicableError(
            f"{store} holds no divergence. Run `ranklaw divergence BASE MODEL`."
        )
    return views


def _row(view: View) -> Divergence:
    manifest, sums = view.manifest, np.zeros((6, view.units))
    assert manifest.base
    is_stored = "delta_p" in manifest.columns
    columns = [*_COLUMNS, "delta_p"] if is_stored else _COLUMNS
    for chunk in view.read(*columns):
        ours, theirs = (np.exp(chunk[name].astype(float)) for name in ("logprob", "base_logprob"))
        change = chunk["delta_p"].astype(float) if is_stored else ours - theirs
        agrees = chunk["top_token_id"] == chunk["base_top_token_id"]
        values = None, chunk["kl"], change, change**2, agrees, chunk["acceptance"]
        sums += [view.total(chunk["unit"], value) for value in values]
    tokens, kl, change, squares, agreeing, accepted = sums
    square = positive_ratio(squares, tokens)
    median, p99, most = quantiles(
        lambda: (chunk["kl"] for chunk in view.read("kl")), [0.5, 0.99, 1]
    )
    rms = np.sqrt(np.array([square.value, *square.interval()], dtype=float))
    return Divergence(
        base=manifest.base.name,
        model=manifest.model.name,
        corpus=manifest.corpus.name,
        tokens=int(tokens.sum()),
        **positive_ratio(kl, tokens).keyed("kl"),
        kl_median=median,
        kl_p99=p99,
        kl_max=most,
        **ratio(change, tokens).keyed("delta_p"),
        **bounded("delta_p_rms", *rms),
        **share(agreeing, tokens).keyed("top1_agreement"),
        **share(accepted, tokens).keyed("acceptance"),
        quantization=manifest.model.quantization,
        file_bytes=manifest.model.file_bytes,
        engine=manifest.settings.engine,
        deployment=view.names["deployment"],
        context=manifest.context,
        dtype=manifest.settings.dtype,
        **view.part,
    )


def _divergence(first: Divergence, rows: Rows) -> str:
    alike, best = rows.where(base=first.base), _closest(rows)
    place = f"On {best.corpus}"
    facts = (
        f"a KL of {with_interval(best, 'kl', '{:.3g}'.format)}, and the same first choice for "
        f"{format_rate(best.top1_agreement)} of tokens"
    )
    base = short_name(best.base)
    if len(alike) == 1:
        return f"{place}, {_name(best)} differs from {base} by {facts}."
    sentence = f"{place}, serve {_name(best)} to stay closest to {base}: it has {facts}."
    smaller = [row for row in alike if 0 < (row.file_bytes or 0) < (best.file_bytes or 0)]
    if not smaller or not best.kl:
        return sentence
    other = min(smaller, key=lambda row: row.kl)
    return (
        f"{sentence} If it is too large, {_name(other)} saves "
        f"{1 - other.file_bytes / best.file_bytes:.0%} of the bytes, at "
        f"{other.kl / best.kl:,.3g} times the KL."
    )


def _closest(rows: Rows) -> Any:
    return min(rows.where(base=rows[0].base), key=lambda row: row.kl)


def _all_divergences(subjects: Subjects) -> str:
    name, wins = leader({subject: _name(_closest(rows)) for subject, rows in subjects.items()})
    kls = each(subjects, "kl", lambda rows: next((r for r in rows if _name(r) == name), None))
    first = next(iter(subjects.values()))
    base = short_name(first[0].base)
    lead = (
        f"{name} is the closest to {base} on {wins}, and its KL"
        if len(first) > 1
        else f"the KL from {base} to {name}"
    )
    return f"Over {scope(subjects)}, {lead} goes {spread(kls, '{:.3g}')}."


def _name(row: Divergence) -> str:
    variant = row.engine if row.dtype == "served" else row.dtype
    return short_name(row.model) + ("" if variant == "float32" else f":{variant}")


def divergence_figures(results: Results[Divergence]) -> Figures:
    """Quality against file size."""
    grid = Grid()
    for (corpus, base), rows in grouped_by(results, "corpus", "base").items():
        title, x = f"{base.rpartition('/')[2]} on {corpus}", "bytes of weights"
        panels = {
            "kl": grid.panel(title, "KL from it, against file size", x, "nats per token"),
            "top1_agreement": grid.panel(
                title, "the same first choice", x, f"agreement{RATE}", log_y=False
            ),
        }
        colours = ramp(sorted(rows, key=lambda row: row.file_bytes or 0))
        for (name, panel), (row, colour) in product(panels.items(), colours.items()):
            if panel and row.file_bytes and getattr(row, name) > 0:
                value, low, high = np.ravel(arrays([row], name, f"{name}_low", f"{name}_high"))
                panel.plot(row.file_bytes, value, "o", color=colour, label=model_label(row))
                panel.vlines(row.file_bytes, low, high, color=colour, lw=0.8)
                if row.quantization and len(rows) <= 10:
                    place = {"xytext": (4, 2), "textcoords": "offset points", "fontsize": 6.5}
                    panel.annotate(row.quantization, (row.file_bytes, value), **place)
                    panel.margins(x=0.2, y=0.12)
    yield from grid.finish("divergence", "Quality against file size.", columns=2)


DIVERGENCE = Question(
    divergence,
    "SmolLM2-135M q8.gguf q4.gguf --corpus notes.jsonl",
    [
        Flag("base", str, "The reference model. Alone: a store.", is_argument=True),
        *SCORING_FLAGS,
    ],
    [
        Display(
            Divergence,
            "Divergence",
            [
                label("base"),
                *NAME,
                label("dtype"),
                *PART,
                SCORED,
                Column("file_bytes", "MB", lambda size: f"{size / 1e6:,.0f}", is_label=True),
                Column("kl", "KL", "{:.3g}", "from the base, in nats per token"),
                Column("top1_agreement", "same top", format_rate),
                detail("acceptance", "accepted", format_rate, "of drafts in speculative sampling"),
                detail("kl_median", "KL median", "{:.3g}"),
                detail("kl_p99", "KL p99", "{:.3g}"),
                detail("kl_max", "KL max", "{:.3g}"),
                detail(
                    "delta_p_rms",
                    "RMS Δp",
                    format_rate,
                    "the change in the true token's probability",
                ),
            ],
            _divergence,
            _all_divergences,
        )
    ],
    scores=True,
)
