"""A model beside its base: quantisations and drafts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any, cast

from ranklaw.analysis.measures.divergence import Divergence, divergences, views_with_base
from ranklaw.analysis.measures.drafts import Draft, best_drafts
from ranklaw.analysis.views.source import Source
from ranklaw.breakdowns import BREAKDOWN_NAMES
from ranklaw.conditions import Where
from ranklaw.engines import ENGINE_NAMES, ENGINES, USUAL_ENGINE
from ranklaw.errors import RanklawError
from ranklaw.models.names import Model, Models, model_sources, short_name
from ranklaw.options.corpus import Corpora
from ranklaw.options.defaults import DEFAULT_CORPUS, DEFAULT_STORE, Dtype
from ranklaw.options.flags import Flag, check_choice
from ranklaw.options.reading import Store
from ranklaw.options.scoring import ScoringOptions
from ranklaw.quantities import counted, format_rate
from ranklaw.questions.columns import NAME, PART, SCORED, Column, detail, label
from ranklaw.questions.phrases import Subjects, each, leader, scope, spread, with_interval
from ranklaw.questions.question import Layout, Question, Rows
from ranklaw.questions.scoring import SCORING_FLAGS
from ranklaw.results import Results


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
    from ranklaw.scoring.start import started_driver

    check_choice("by", by, BREAKDOWN_NAMES)
    if models is None:
        is_usual = isinstance(corpus, str) and corpus == DEFAULT_CORPUS and out == DEFAULT_STORE
        if not is_usual or replace(options, progress=True) != ScoringOptions():
            raise RanklawError(
                "A store is only read. Drop the options for scoring, or name models."
            )
        return divergences(
            views_with_base(Source.open_store(cast(Store, base), where, min_context)), by
        )
    if where:
        raise RanklawError("--where chooses among what is stored. Drop it, or give only a store.")
    if len(bases := model_sources(base)) > 1:
        raise RanklawError(f"{base} names {len(bases)} models, and there is one base. Name one.")
    with started_driver(models, corpus, out, options, bases) as driver:
        scored = driver.diverge_from(*bases.popitem())
    sources = (Source.open_store(one.folder, min_context=min_context) for one in scored)
    return divergences([view for source in sources for view in source.views(every_base=True)], by)


def drafts(
    store: Store = DEFAULT_STORE,
    *,
    cost: float | Mapping[str, float] | None = None,
    engine: str = USUAL_ENGINE.name,
    temperature: float = 1.0,
    min_context: int = 0,
    where: Where = (),
) -> Results[Draft]:
    """Each model that was set against a base, as its draft, the fastest first.

    By default a step costs as much as the weights that it reads. A `cost` that you timed is better:
    one for all drafts, or one for each by name. `engine` says whose rule accepts a draft.
    """

    check_choice("--engine", engine, ENGINE_NAMES)
    return best_drafts(Source.open_store(store, where, min_context), cost, engine, temperature)


def _rule(name: str) -> str:
    engine = ENGINES[name]
    way = "samples the draft" if engine.samples_its_draft else "takes the draft's first choice"
    return f"the rule of {engine.title}, which {way}"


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


def _all_drafts(subjects: Subjects) -> str:
    model, wins = leader(each(subjects, "model", itemgetter(0)))
    speedups = each(subjects, "speedup", lambda rows: next(iter(rows.where(model=model)), None))
    return (
        f"Over {scope(subjects)}, {short_name(model)} is the best draft on {wins}, and its "
        f"estimated speed-up goes {spread(speedups, '{:.2f}')}."
    )


def _name(row: Divergence) -> str:
    variant = row.engine if ENGINES[row.engine].chooses_precision else row.dtype
    return short_name(row.model) + ("" if variant == "float32" else f":{variant}")


def _draft(first: Draft, rows: Rows) -> str:
    basis = (
        f"That is an estimate on {first.corpus} at temperature {first.temperature:g}, by "
        f"{_rule(first.rule) if first.temperature else 'the rule that first choices must agree'}."
    )
    if first.speedup <= 1:
        return f"Use no draft: none would make {short_name(first.base)} faster. {basis}"
    return (
        f"Let {short_name(first.model)} draft {counted(first.length, 'token')} at a time: "
        f"{short_name(first.base)} then runs at {first.speedup:.2f} times its own speed. {basis}"
    )


def _costs(texts: list[str]) -> dict[str, float]:
    try:
        return {text.rpartition("=")[0]: float(text.rpartition("=")[2]) for text in texts}
    except ValueError:
        raise ValueError("is no cost. Write it as 0.1, or as MODEL=0.1") from None


DIVERGENCE = Question(
    divergence,
    "SmolLM2-135M q8.gguf q4.gguf --corpus notes.jsonl",
    [
        Flag("base", str, "The reference model. Alone: a store.", is_argument=True),
        *SCORING_FLAGS,
    ],
    [
        Layout(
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
DRAFTS = Question(
    drafts,
    "--cost 0.1",
    [
        Flag(
            "cost",
            list[str] | None,
            "A draft step's time over the base's: 0.1, or MODEL=0.1. Repeatable.",
            parse=_costs,
        ),
        Flag("engine", ENGINE_NAMES, "Whose rule accepts a draft's tokens."),
        Flag("temperature", float, "1, or 0 for greedy decoding."),
    ],
    [
        Layout(
            Draft,
            "Drafts, estimated on this text",
            [
                label("base"),
                *NAME,
                Column("cost", "cost", "{:.2f}", "of a step, as a share of the base's"),
                Column("length", "best length"),
                Column("tokens_per_step", "tokens a step", "{:.2f}"),
                Column("speedup", "speed-up", "{:.2f}"),
            ],
            _draft,
            _all_drafts,
        )
    ],
)
