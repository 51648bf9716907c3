"""`sampling`: its function, and how it is shown."""

from collections.abc import Iterable

from ranklaw.analysis.views.parts import split
from ranklaw.analysis.views.source import Source
from ranklaw.breakdowns import BREAKDOWN_NAMES
from ranklaw.conditions import Where
from ranklaw.drawing.grid import Figures, Grid
from ranklaw.drawing.marks import RATE, arrays, model_label, ramp, thinned
from ranklaw.grouping import grouped_by
from ranklaw.models.names import short_name
from ranklaw.options.defaults import DEFAULT_STORE
from ranklaw.options.flags import Flag, check_choice, counts, shares
from ranklaw.options.reading import Counts, Store
from ranklaw.quantities import format_rate, parse_number
from ranklaw.questions.common.columns import MISSING, NAME, PART, SCORED, Column, key, label
from ranklaw.questions.common.phrases import (
    Subjects,
    each,
    other_families,
    scope,
    spread,
    with_interval,
)
from ranklaw.questions.common.question import Display, Question, Rows
from ranklaw.questions.sampling.coverage import Coverage, coverages
from ranklaw.results import Results
from ranklaw.scoring.engines import ENGINE_NAMES


def sampling(
    store: Store = DEFAULT_STORE,
    *,
    top_k: Counts | None = None,
    top_p: float | Iterable[float] | None = None,
    min_p: float | Iterable[float] | None = None,
    target: float | None = None,
    temperature: float | None = None,
    engine: str | None = None,
    by: str | None = None,
    min_context: int = 0,
    where: Where = (),
) -> Results[Coverage]:
    """The coverage of each setting, or with `target` the tightest of each sampler that has it.

    Each sampler is on its own, after the temperature. With `engine`, one value of each applies
    together. Those not given are the model's own, from its files, or else that engine's defaults.
    """
    check_choice("--engine", engine, ENGINE_NAMES)
    check_choice("by", by, BREAKDOWN_NAMES)
    views = split(Source.open_store(store, where, min_context).views(), by)
    return coverages(views, top_k, top_p, min_p, target, temperature, engine)


def _share(row: Coverage) -> str:
    if row.coverage is None:
        low, high = (format_rate(bound or 0) for bound in (row.coverage_low, row.coverage_high))
        return f"between {low} and {high}"
    return with_interval(row, "coverage", format_rate)


def _of_the_largest(rows: Rows) -> Rows:
    own = rows.where(family=rows[0].family)
    return own.where(model=own[-1].model)


def _all_coverages(subjects: Subjects) -> str:
    own = _of_the_largest(next(iter(subjects.values())))
    row = min(own, key=lambda row: row.coverage or row.coverage_low or 0)
    alike = {"model": row.model, "sampler": row.sampler} | (
        {} if row.target else {"value": row.value}
    )
    key = "value" if row.target else "coverage"
    values = each(subjects, key, lambda rows: next(iter(rows.where(**alike)), None))
    start, sampler = f"Over {scope(subjects)}, ", row.sampler.replace("_", "-")
    if row.target:
        return (
            f"{start}the {sampler} at which {short_name(row.model)} keeps "
            f"{format_rate(row.target)} of true tokens goes {spread(values, '{:.6g}')}."
        )
    setting = f"{row.rule}'s samplers" if row.rule else f"{sampler} {row.value:.6g}"
    kept = spread(values, format_rate)
    return (
        f"{start}{short_name(row.model)} keeps {kept} of true tokens under {setting}."
        + other_families(subjects, row.family)
    )


def _coverage(first: Coverage, rows: Rows) -> str:
    own = _of_the_largest(rows)
    if first.rule:
        last = own[0]
        return (
            f"On {last.corpus}, {last.rule}'s samplers together keep "
            f"{_share(last)} of true tokens for "
            f"{short_name(last.model)}, at top-k {last.top_k or 'off'}, top-p {last.top_p:g}, "
            f"min-p {last.min_p:g} and temperature {last.temperature:g}."
        )
    settings = [f"{row.sampler.replace('_', '-')} {row.value:.6g}" for row in own]
    subject = f"On {first.corpus}, {short_name(own[0].model)} keeps"
    if first.target:
        return (
            f"{subject} {format_rate(first.target)} of true tokens with {' or '.join(settings)}, "
            "and with nothing tighter."
        )
    # Each sampler is alone here, so the one that loses most is the one to loosen.
    tightest = min(
        range(len(own)), key=lambda index: own[index].coverage or own[index].coverage_low or 0
    )
    advice = ", the fewest of these settings" if len(own) > 1 else ""
    return f"{subject} {_share(own[tightest])} of true tokens under {settings[tightest]}{advice}."


def sampling_figures(results: Results[Coverage]) -> Figures:
    grid = Grid()
    for (corpus, sampler), rows in grouped_by(results, "corpus", "sampler").items():
        name = sampler.replace("_", "-")
        if panel := grid.panel(
            corpus, f"true tokens that survive {name}", name, f"coverage{RATE}", log_y=False
        ):
            models = grouped_by(sorted(rows, key=lambda row: row.params), "model", "family")
            for model, colour in ramp(thinned(list(models))).items():
                own = models[model]
                panel.plot(
                    *arrays(own, "value", "coverage"),
                    "o-",
                    ms=3,
                    color=colour,
                    label=model_label(own[0]),
                )
            if sampler == "top_p":
                panel.set_xscale("linear")
    yield from grid.finish(
        "sampling", "Each sampler on its own, at temperature 1, for up to eight models."
    )


SAMPLING = Question(
    sampling,
    "--top-k 40 --top-p 0.9,0.95 --min-p 0.05",
    [
        Flag("top_k", str | None, "Such as 20,40.", parse=counts),
        Flag("top_p", str | None, "Such as 0.9,0.95.", parse=shares),
        Flag("min_p", str | None, "Such as 0.05.", parse=shares),
        Flag("target", str | None, "Find the tightest that keep this share.", parse=parse_number),
        Flag("temperature", float | None, "Default: 1, or with --engine the model's own."),
        Flag("engine", ENGINE_NAMES | None, "Apply the samplers together, as this engine does."),
    ],
    [
        Display(
            Coverage,
            "True tokens that survive",
            [
                *NAME,
                *PART,
                SCORED,
                label("temperature", format="{:g}"),
                label("target"),
                key("sampler"),
                label("rule", "in the order of"),
                label("top_k", "top-k"),
                label("top_p", "top-p", "{:g}"),
                label("min_p", "min-p", "{:g}"),
                Column("value", "setting", "{:.6g}"),
                Column("coverage", "coverage", format_rate),
                Column(
                    "undecided",
                    "undecided",
                    lambda share: format_rate(share) if share else MISSING,
                    "tokens that the store cannot settle. Scoring with --keep-top settles more",
                ),
            ],
            _coverage,
            _all_coverages,
        )
    ],
)
