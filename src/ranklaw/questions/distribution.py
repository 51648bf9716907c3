"""The distribution of ranks."""

import math
from pathlib import Path

from ranklaw.analysis.laws.fitting.simulation import Simulation, simulations
from ranklaw.analysis.measures.lognormal import RankFit, rank_fits
from ranklaw.analysis.views.source import Source
from ranklaw.conditions import Where
from ranklaw.options.defaults import DEFAULT_STORE, PYTHIA_VOCABULARY, Form
from ranklaw.options.flags import Flag, check_choice
from ranklaw.options.reading import Columns, Store, StoreOrTable
from ranklaw.quantities import format_rate
from ranklaw.questions.columns import CROSS_ENTROPY, MISSING, NAME, SIZE, Column, detail, label
from ranklaw.questions.question import Layout, Question, Rows
from ranklaw.results import Results


def lognormal(
    store: Store = DEFAULT_STORE, *, form: Form = "paper", min_context: int = 0, where: Where = ()
) -> Results[RankFit]:
    """Fit each measurement's ranks, in the paper's form or in the shifted one, which fits."""

    check_choice("form", form, Form)
    return rank_fits(Source.open_store(store, where, min_context), form)


def simulate(
    table: StoreOrTable,
    *,
    vocab_size: int = PYTHIA_VOCABULARY,
    where: Where = (),
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Results[Simulation]:
    """Both laws from the columns `params`, `mu` and `sigma`, by exact sums over the vocabulary."""

    return simulations(Source.open(table, where, columns, encoding), vocab_size)


def _rank_fit(first: RankFit, rows: Rows) -> str:
    errors = [abs(row.neg_log_rbp_error) for row in rows if row.neg_log_rbp_error is not None]
    if not errors:
        return "The ranks vary too little for a distribution to be fitted."
    limits = len(rows.where(verdict="power-law limit"))
    caveat = f", and is no better than a power law for {limits} of {len(rows)}" if limits else ""
    form = "The paper's" if first.form == "paper" else "The shifted"
    return f"{form} lognormal misses −log RBP at k = 1 by up to {max(errors):.1%}{caveat}."


def _simulation(first: Simulation, rows: Rows) -> str:
    if first.alpha_rbp is None or first.alpha_cross_entropy is None:
        return (
            f"The first distribution gives an RBP of {format_rate(math.exp(-first.neg_log_rbp))} "
            "at k = 1."
        )
    return (
        f"These distributions give α = {first.alpha_rbp:.3f} for RBP at k = 1, and "
        f"{first.alpha_cross_entropy:.3f} for cross-entropy."
    )


LOGNORMAL = Question(
    lognormal,
    "--form shifted",
    [Flag("form", Form, "The paper's density, or the shifted one.")],
    [
        Layout(
            RankFit,
            "Rank distributions",
            [
                *NAME,
                label("form"),
                Column("verdict", "fit", lambda v: MISSING if v == "lognormal" else v),
                detail("mu", "μ", "{:.2f}"),
                detail("sigma", "σ", "{:.2f}"),
                Column("shift", "shift", "{:.2f}", is_bare=True),
                Column("neg_log_rbp_error", "k = 1", "{:+.1%}", "the error in −log RBP there"),
                detail("error_up_to_10", "k ≤ 10", "{:+.1%}"),
                detail("error_at_100", "k = 100", "{:+.1%}"),
                detail(
                    "cross_entropy_error", "CE", "{:+.0%}", "the entropy's error as cross-entropy"
                ),
            ],
            _rank_fit,
        )
    ],
)
SIMULATE = Question(
    simulate,
    "shapes.csv",
    [Flag("table", Path, "With the columns params, mu and sigma.", is_argument=True)],
    [
        Layout(
            Simulation,
            "Simulated losses",
            [
                SIZE,
                Column("mu", "μ", "{:.2f}"),
                Column("sigma", "σ", "{:.2f}"),
                Column("neg_log_rbp", "−log RBP", "{:.3f}"),
                CROSS_ENTROPY,
            ],
            _simulation,
        )
    ],
)
