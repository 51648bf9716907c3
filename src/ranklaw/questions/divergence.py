"""A model beside its base: quantisations and drafts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import ranklaw
from ranklaw.engines import ENGINE_NAMES, ENGINES, USUAL_ENGINE
from ranklaw.options.flags import REQUIRED, Flag
from ranklaw.quantities import counted, format_rate
from ranklaw.questions.columns import NAME, Column, key, label
from ranklaw.questions.phrases import short_name, with_interval
from ranklaw.questions.question import (
    A_STORE,
    BY_GROUP,
    SERVE,
    Exhibit,
    Inquiry,
    Keywords,
    Layout,
    Question,
    Rows,
    of_a_store,
)
from ranklaw.questions.scoring import MODELS, SCORING_FLAGS, with_corpora

if TYPE_CHECKING:
    from ranklaw import Divergence, Draft


def _rule(name: str) -> str:
    engine = ENGINES[name]
    way = "samples the draft" if engine.samples_its_draft else "takes the draft's first choice"
    return f"the rule of {engine.title}, which {way}"


def _divergence(first: Divergence, rows: Rows) -> str:
    alike = rows.where(corpus=first.corpus, base=first.base, group=first.group)
    best = min(alike, key=lambda row: row.kl)
    place = f"On {best.corpus}" + (f" in group {best.group}" if best.group else "")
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


def _if_any_is_smaller(report: Inquiry) -> Iterator[Keywords]:
    manifests = (found.manifest for found in report["entries"].basis)
    if any(one.base and one.model.params < one.base.params for one in manifests):
        yield {}


DIVERGENCE = Question(
    "divergence",
    SERVE,
    "Exact KL from a base to its quantisations or draft models.",
    "SmolLM2-135M q8.gguf q4.gguf --corpus notes.jsonl",
    [
        Flag("base", str, "The reference model. Alone: a store.", REQUIRED, is_argument=True),
        MODELS,
        BY_GROUP,
        *SCORING_FLAGS,
    ],
    [
        Layout(
            "Divergence",
            "Divergence",
            [
                label("base"),
                *NAME,
                label("dtype"),
                key("group"),
                label("tokens", format="{:,}"),
                Column("file_bytes", "MB", lambda size: f"{size / 1e6:,.0f}"),
                Column("kl", "KL", "{:.3g}", "from the base, in nats per token"),
                Column("top1_agreement", "same top", format_rate),
                Column("acceptance", "accepted", format_rate, "of drafts in speculative sampling"),
                Column("kl_median", "KL median", "{:.3g}"),
                Column("kl_p99", "KL p99", "{:.3g}"),
                Column("kl_max", "KL max", "{:.3g}"),
                Column(
                    "delta_p_rms",
                    "RMS Δp",
                    format_rate,
                    "the change in the true token's probability",
                ),
            ],
            _divergence,
        )
    ],
    [
        Exhibit(
            "divergences",
            "serving",
            of_a_store(),
            "serving:divergence_figures",
            {"divergence": "Quality against file size."},
            lead=1,
        )
    ],
    lambda **keywords: [ranklaw.divergence(**with_corpora(keywords))],
    is_slow=True,
)
DRAFTS = Question(
    "drafts",
    SERVE,
    "The best draft model and length, after `divergence`.",
    "--cost 0.1",
    [
        A_STORE,
        Flag(
            "cost",
            list[str] | None,
            "A draft step's time over the base's: 0.1, or MODEL=0.1. Repeatable.",
            parse=_costs,
        ),
        Flag("engine", ENGINE_NAMES, "Whose rule accepts a draft's tokens.", USUAL_ENGINE.name),
        Flag("temperature", float, "1, or 0 for greedy decoding.", 1.0),
    ],
    [
        Layout(
            "Draft",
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
        )
    ],
    [Exhibit("drafts", "serving", _if_any_is_smaller, lead=2)],
)
