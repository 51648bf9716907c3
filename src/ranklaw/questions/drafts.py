"""Estimates which draft model, at which draft length, makes speculative decoding fastest."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from ranklaw.analysis.stats.resampling import Array, positive_ratio
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import View
from ranklaw.conditions import Where
from ranklaw.errors import RanklawError, listing
from ranklaw.models.names import short_name
from ranklaw.options.defaults import DEFAULT_ENGINE, DEFAULT_STORE
from ranklaw.options.flags import Flag, check_choice
from ranklaw.options.reading import Store
from ranklaw.quantities import counted
from ranklaw.questions.common.columns import NAME, Column, label
from ranklaw.questions.common.lookup import named
from ranklaw.questions.common.phrases import Subjects, each, leader, scope, spread
from ranklaw.questions.common.question import Display, Question, Rows
from ranklaw.questions.divergence import views_with_base
from ranklaw.results import Results
from ranklaw.scoring.engines import ENGINE_NAMES, ENGINES
from ranklaw.store import ModelInfo

LONGEST_DRAFT = 16
_MOST_COST = 1e6
_ENOUGH_TOKENS = 1_000_000  # The walk is slow, and documents come in random order.


@dataclass(frozen=True, kw_only=True)
class Draft:
    """An estimate on this text. Nothing was timed."""

    base: str
    model: str
    corpus: str
    cost: float  # Of one step of the model, as a share of one step of the base.
    length: int  # The best number of tokens to draft.
    tokens_per_step: float  # How many each pass of the base then yields.
    speedup: float
    speedup_low: float | None
    speedup_high: float | None
    quantization: str | None
    engine: str  # What ran the model.
    rule: str  # Whose rule accepts a draft's tokens.
    temperature: float
    context: int | None  # None where every example was read whole.
    deployment: str | None


def drafts(
    store: Store = DEFAULT_STORE,
    *,
    cost: float | Mapping[str, float] | None = None,
    engine: str = DEFAULT_ENGINE,
    temperature: float = 1.0,
    min_context: int = 0,
    where: Where = (),
) -> Results[Draft]:
    """Each model that was set against a base, as its draft, the fastest first.

    By default a step costs as much as the weights that it reads. A `cost` that you timed is better:
    one for all drafts, or one for each by name. `engine` says whose rule accepts a draft.
    """
    check_choice("--engine", engine, ENGINE_NAMES)
    if temperature not in (0, 1):
        raise RanklawError(f"Acceptance is stored at temperatures 0 and 1, not {temperature:g}.")
    views = views_with_base(Source.open_store(store, where, min_context))
    costs = _costs(views, cost)
    rows = (_row(view, costs.get(view), engine, temperature) for view in views)
    return Results(sorted(rows, key=lambda row: (row.corpus, row.base, -row.speedup)))


def _costs(views: list[View], given: float | Mapping[str, float] | None) -> dict[View, float]:
    costs: dict[View, float] = {}
    if given is None:
        return costs
    by_name = given if isinstance(given, Mapping) else {"": given}
    for name, cost in sorted(by_name.items()):
        if not 0 <= cost <= _MOST_COST:
            raise RanklawError(
                f"--cost {cost:g} is no share of the base's time. Give one such as 0.1."
            )
        if not (meant := named(views, name) if name else views):
            known = listing(sorted({view.names["model"] for view in views}))
            raise RanklawError(f"--cost names {name}, which is no draft here. Use one of {known}.")
        costs |= dict.fromkeys(meant, cost)
    return costs


def _acceptances(view: View, rule: str, temperature: float) -> Iterator[tuple[Array, Array]]:
    """Each token's unit, and the chance that the base accepts the draft's proposal there."""
    if temperature == 0:
        for chunk in view.read("top_token_id", "base_top_token_id"):
            yield chunk["unit"], chunk["top_token_id"] == chunk["base_top_token_id"]
        return
    column = "acceptance" if ENGINES[rule].samples_its_draft else "base_p_of_top"
    yield from ((chunk["unit"], chunk[column]) for chunk in view.read(column))


def _row(view: View, cost: float | None, rule: str, temperature: float) -> Draft:
    manifest = view.manifest
    assert manifest.base
    if cost is None:
        cost = _bytes_per_step(manifest.model) / _bytes_per_step(manifest.base)
    tokens, steps = _steps(view, _acceptances(view, rule, temperature))
    lengths = np.arange(1, LONGEST_DRAFT + 1)
    times = 1 + cost * lengths
    best = int(np.argmin(steps.sum(axis=1) * times))
    speedup = positive_ratio(tokens, steps[best] * times[best])
    return Draft(
        base=manifest.base.name,
        model=manifest.model.name,
        corpus=manifest.corpus.name,
        cost=cost,
        engine=manifest.settings.engine,
        deployment=view.names["deployment"],
        context=manifest.context,
        rule=rule,
        temperature=temperature,
        quantization=manifest.model.quantization,
        length=int(lengths[best]),
        tokens_per_step=float(speedup.value * times[best]),
        **speedup.keyed("speedup"),
    )


def _bytes_per_step(model: ModelInfo) -> float:
    """Unquantised weights count as 16 bits, which is how they are served."""
    is_small = model.quantization and model.file_bytes
    return model.costing_params * min(
        2, (model.file_bytes or 0) / model.total_params if is_small else 2
    )


def _steps(view: View, acceptances: Iterator[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Per unit: the tokens, and for each draft length the base's passes that they would take.

    Rejections come in clusters, so the text is walked in order and not averaged first.
    """
    tokens, steps = np.zeros(view.units), np.zeros((LONGEST_DRAFT, view.units))
    # [length, j]: the chance that the next token is the (j + 1)th of its step.
    state = np.zeros((LONGEST_DRAFT, LONGEST_DRAFT + 1))
    state[:, 0] = 1
    is_drafted = np.tri(LONGEST_DRAFT, LONGEST_DRAFT)
    for units, chances in acceptances:
        for unit, acceptance in zip(units.tolist(), chances.tolist(), strict=True):
            steps[:, unit] += state[:, 0]
            state[:, 1:] = state[:, :-1] * is_drafted * acceptance
            state[:, 0] = 1 - state[:, 1:].sum(axis=1)
        tokens += view.total(units)
        if tokens.sum() > _ENOUGH_TOKENS:
            break
    return tokens, steps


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


def _all_drafts(subjects: Subjects) -> str:
    model, wins = leader(each(subjects, "model", itemgetter(0)))
    speedups = each(subjects, "speedup", lambda rows: next(iter(rows.where(model=model)), None))
    return (
        f"Over {scope(subjects)}, {short_name(model)} is the best draft on {wins}, and its "
        f"estimated speed-up goes {spread(speedups, '{:.2f}')}."
    )


def _rule(name: str) -> str:
    engine = ENGINES[name]
    way = "samples the draft" if engine.samples_its_draft else "takes the draft's first choice"
    return f"the rule of {engine.title}, which {way}"


def _parsed_costs(texts: list[str]) -> dict[str, float]:
    try:
        return {text.rpartition("=")[0]: float(text.rpartition("=")[2]) for text in texts}
    except ValueError:
        raise ValueError("is no cost. Write it as 0.1, or as MODEL=0.1") from None


DRAFTS = Question(
    drafts,
    "--cost 0.1",
    [
        Flag(
            "cost",
            list[str] | None,
            "A draft step's time over the base's: 0.1, or MODEL=0.1. Repeatable.",
            parse=_parsed_costs,
        ),
        Flag("engine", ENGINE_NAMES, "Whose rule accepts a draft's tokens."),
        Flag("temperature", float, "1, or 0 for greedy decoding."),
    ],
    [
        Display(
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
