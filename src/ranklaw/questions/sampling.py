"""Samplers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ranklaw.options.flags import Flag, counts, shares
from ranklaw.quantities import format_rate, parse_number
from ranklaw.questions.columns import NAME, Column, key, label
from ranklaw.questions.phrases import short_name, with_interval
from ranklaw.questions.question import A_STORE, SERVE, Exhibit, Layout, Question, Rows, of_a_store

if TYPE_CHECKING:
    from ranklaw import Coverage

_REPORTED = {
    "top_k": [1, 3, 10, 40, 100, 1000],
    "top_p": [0.5, 0.7, 0.8, 0.9, 0.95, 0.99],
    "min_p": [0.001, 0.01, 0.02, 0.05, 0.1, 0.3],
}


def _coverage(first: Coverage, rows: Rows) -> str:
    own = rows.where(corpus=first.corpus, family=first.family)
    own = own.where(model=own[-1].model)
    settings = [f"{row.sampler.replace('_', '-')} {row.value:.6g}" for row in own]
    subject = f"On {first.corpus}, {short_name(own[0].model)} keeps"
    if first.target:
        return (
            f"{subject} {format_rate(first.target)} of true tokens with {' or '.join(settings)}, "
            "and with nothing tighter."
        )
    return (
        f"{subject} {with_interval(own[0], 'coverage', format_rate)} of true tokens under "
        f"{settings[0]}."
    )


SAMPLING = Question(
    "sampling",
    SERVE,
    "How often the true token survives top-k, top-p and min-p.",
    "--top-k 40 --top-p 0.9,0.95 --min-p 0.05",
    [
        A_STORE,
        Flag("top_k", str | None, "Such as 20,40.", parse=counts),
        Flag("top_p", str | None, "Such as 0.9,0.95.", parse=shares),
        Flag("min_p", str | None, "Such as 0.05.", parse=shares),
        Flag("target", str | None, "Find the tightest that keep this share.", parse=parse_number),
        Flag("temperature", float, "Top-p alone is known only at 1.", 1.0),
    ],
    [
        Layout(
            "Coverage",
            "True tokens that survive",
            [
                *NAME,
                label("temperature", format="{:g}"),
                label("target"),
                key("sampler"),
                Column("value", "setting", "{:.6g}"),
                Column("coverage", "coverage", format_rate),
            ],
            _coverage,
        )
    ],
    [
        Exhibit(
            "coverage",
            "samplers",
            of_a_store(**_REPORTED),
            "serving:sampling_figures",
            {"sampling": "Each sampler on its own, at temperature 1, for up to eight models."},
            notes="never",
        )
    ],
)
