"""How the law changes with k."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ranklaw.options.flags import flags_of
from ranklaw.options.series import TableOptions
from ranklaw.questions.columns import ALPHA, LADDER, R2, SIZE, Column, key, label, yes_or_no
from ranklaw.questions.phrases import ladder_name, short_name
from ranklaw.questions.question import (
    A_SOURCE,
    LAW,
    VOCABULARY,
    Exhibit,
    Layout,
    Question,
    Rows,
    over_size,
)

if TYPE_CHECKING:
    from ranklaw import SurfacePoint, SweepPoint, Tradeoff


def _sweep(first: SweepPoint, rows: Rows) -> str:
    extent = f"holds up to k = {first.k_limit:,}" if first.k_limit else "fails already at k = 1"
    return f"For {ladder_name(first)}, the law {extent}."


def _tradeoff(first: Tradeoff, rows: Rows) -> str:
    row = rows.where(corpus=first.corpus, family=first.family)[-1]
    subject = f"For {short_name(row.model)} on {row.corpus}, doubling k"
    if row.size_per_doubling is None:
        return f"{subject} cuts −log RBP by {1 - 2**-row.alpha_k:.0%}."
    return f"{subject} gains as much as a model {row.size_per_doubling:.3g} times larger."


def _surface(first: SurfacePoint, rows: Rows) -> str:
    own = rows.where(corpus=first.corpus, family=first.family, holds=True)
    gaps = [abs(row.alpha - row.alpha_predicted) for row in own if row.alpha_predicted]
    return (
        f"For {ladder_name(first)}, one distribution gives α to within "
        f"{max(gaps, default=math.nan):.3f} "
        f"at every k up to {own[-1].k:,}."
    )


SWEEP = Question(
    "sweep",
    LAW,
    "The law at every k, and the k at which it stops holding.",
    "ranklaw-out",
    [A_SOURCE, *flags_of(TableOptions)],
    [
        Layout(
            "SweepPoint",
            "The law at each k",
            [
                *LADDER,
                key("k"),
                ALPHA,
                R2,
                Column("regime", "regime"),
            ],
            _sweep,
        )
    ],
    [
        Exhibit(
            "sweep",
            "limits",
            over_size,
            "scaling:sweep_figures",
            {
                "sweep": "R² and α over k (the paper’s Figure 6).",
                "law_large_k": "Large k (Figure 5). A model that misses no token has no point.",
            },
        )
    ],
)
TRADEOFF = Question(
    "tradeoff",
    LAW,
    "The law over k for each model, and what k is worth in size.",
    "ranklaw-out",
    [A_SOURCE, *flags_of(TableOptions)],
    [
        Layout(
            "Tradeoff",
            "The law over k",
            [
                label("corpus"),
                key("model"),
                SIZE,
                Column("alpha_k", "α_k", "{:.3f}", "−log RBP falls as k^−α_k"),
                R2,
                Column("exchange_rate", "α_k / α", "{:.2f}"),
                Column("size_per_doubling", "2k is worth", "{:.3g}×", "this much more size"),
            ],
            _tradeoff,
        )
    ],
    [
        Exhibit(
            "tradeoffs",
            "tradeoff",
            over_size,
            "scaling:tradeoff_figures",
            {"law_over_k": "α_k for up to eight models of each ladder (the paper’s Figure 9)."},
        )
    ],
)
SURFACE = Question(
    "surface",
    LAW,
    "Every exponent from one distribution that moves with size.",
    "ranklaw-out",
    [A_SOURCE, VOCABULARY, *flags_of(TableOptions)],
    [
        Layout(
            "SurfacePoint",
            "Exponents from one surface RBP(S, k)",
            [
                *LADDER,
                key("metric"),
                key("k"),
                ALPHA,
                Column("alpha_predicted", "implied α", "{:.3f}"),
                Column("holds", "law holds", yes_or_no),
                Column("holds_predicted", "should hold", yes_or_no, "20 misses are still expected"),
                Column(
                    "backtest_error", "surface error", "{:.1%}", "in predicting the largest model"
                ),
                Column("calibrated_error", "forecast error", "{:.1%}"),
            ],
            _surface,
        )
    ],
    [
        Exhibit(
            "surface",
            "distribution",
            over_size,
            "scaling:surface_figures",
            {"surface": "α as measured, and as one moving distribution implies it."},
        )
    ],
)
