"""A model beside its base: quantisations and drafts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import ranklaw
from ranklaw.options.flags import REQUIRED, Flag
from ranklaw.quantities import counted, format_rate
from ranklaw.questions.columns import NAME, Column, label
from ranklaw.questions.phrases import short_name, with_interval
from ranklaw.questions.question import (
    A_STORE,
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


def _divergence(first: Divergence, rows: Rows) -> str:
    alike = rows.where(corpus=first.corpus, base=first.base)
    best = min(alike, key=lambda row: row.kl)
    relation = "is closest to" if len(alike) > 1 else "differs from"
    return (
        f"On {best.corpus}, {short_name(best.model)} {relation} {short_name(best.base)}, with "
        "a KL of "
        f"{with_interval(best, 'kl', '{:.3g}'.format)} and the same first choice for "
        f"{format_rate(best.top1_agreement)} of tokens."
    )


def _draft(first: Draft, rows: Rows) -> str:
    if first.speedup <= 1:
        return (
            f"By an estimate on {first.corpus}, no draft would make "
            f"{short_name(first.base)} faster."
        )
    return (
        f"By an estimate on {first.corpus}, {short_name(first.base)} is fastest with "
        f"{short_name(first.model)} "
        f"drafting {counted(first.length, 'token')}, at {first.speedup:.2f} times its own speed."
    )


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
        *SCORING_FLAGS,
    ],
    [
        Layout(
            "Divergence",
            "Divergence",
            [
                label("base"),
                *NAME,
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
    [A_STORE, Flag("cost", float | None, "A draft step's time, over the base's.")],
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
