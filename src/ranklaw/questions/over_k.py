"""How the law changes with k."""

from ranklaw.analysis.laws.fitting.sweep import SweepPoint, sweep_points
from ranklaw.analysis.laws.fitting.tradeoff import Tradeoff, tradeoffs
from ranklaw.analysis.laws.forecasting.surface import SurfacePoint, surface_points
from ranklaw.analysis.laws.series.request import Request
from ranklaw.analysis.views.source import Source
from ranklaw.conditions import Where
from ranklaw.errors import RanklawError
from ranklaw.models.names import short_name
from ranklaw.options.defaults import DEFAULT_STORE, PYTHIA_VOCABULARY
from ranklaw.options.reading import Columns, Counts, StoreOrTable
from ranklaw.questions.columns import ALPHA, LADDER, R2, SIZE, Column, detail, key, label, yes_or_no
from ranklaw.questions.phrases import Subjects, ladder_name, scope, spread
from ranklaw.questions.question import Layout, Question, Rows
from ranklaw.results import Results

_PER_LADDER = ("corpus", "family")


def sweep(
    source: StoreOrTable = DEFAULT_STORE,
    k: Counts | None = None,
    *,
    min_context: int = 0,
    where: Where = (),
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Results[SweepPoint]:
    """α and R² over k, by default until every token is in the top k.

    The law counts as holding while α is positive, R² is at least 0.9, and every model still
    misses 20 tokens.
    """

    return sweep_points(
        Source.open(source, where, columns, encoding, min_context=min_context), Request.of(k)
    )


def tradeoff(
    source: StoreOrTable = DEFAULT_STORE,
    k: Counts | None = None,
    *,
    min_context: int = 0,
    where: Where = (),
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Results[Tradeoff]:
    """Fit each model's −log RBP_k as a power of k, and set that against the power of size."""

    return tradeoffs(
        Source.open(source, where, columns, encoding, min_context=min_context), Request.of(k)
    )


def surface(
    source: StoreOrTable = DEFAULT_STORE,
    k: Counts | None = None,
    *,
    vocab_size: int = PYTHIA_VOCABULARY,
    min_context: int = 0,
    where: Where = (),
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Results[SurfacePoint]:
    """Fit RBP over size and k at once."""

    opened = Source.open(source, where, columns, encoding, min_context=min_context)
    if opened.is_store and vocab_size != PYTHIA_VOCABULARY:
        raise RanklawError("A store knows its vocabulary. Drop --vocab-size.")
    return surface_points(opened, Request.of(k), vocab_size)


def _where_it_stops(rows: Rows) -> Rows:
    return Results(row for row in rows if row.k in (1, row.k_limit))


def _sweep(first: SweepPoint, rows: Rows) -> str:
    extent = f"holds up to k = {first.k_limit:,}" if first.k_limit else "fails already at k = 1"
    return f"For {ladder_name(first)}, the law {extent}."


def _all_sweeps(subjects: Subjects) -> str:
    limits = spread({name: rows[0].k_limit or 0 for name, rows in subjects.items()}, "{:,}")
    return f"Over {scope(subjects)}, the largest k at which the law holds goes {limits}."


def _all_tradeoffs(subjects: Subjects) -> str:
    cuts = {name: 1 - 2 ** -rows[-1].alpha_k for name, rows in subjects.items()}
    gain = "the share of the largest model's −log RBP that doubling k removes"
    return f"Over {scope(subjects)}, {gain} goes {spread(cuts, '{:.0%}')}."


def _all_surfaces(subjects: Subjects) -> str:
    gaps = {name: _widest_gap(rows) for name, rows in subjects.items()}
    return (
        f"Over {scope(subjects)}, one distribution's worst miss of α goes {spread(gaps, '{:.3f}')}."
    )


def _widest_gap(rows: Rows) -> float | None:
    holding = (row for row in rows.where(holds=True) if row.alpha_predicted)
    return max((abs(row.alpha - row.alpha_predicted) for row in holding), default=None)


def _tradeoff(first: Tradeoff, rows: Rows) -> str:
    row = rows.where(corpus=first.corpus, family=first.family)[-1]
    subject = f"For {short_name(row.model)} on {row.corpus}, doubling k"
    if row.size_per_doubling is None:
        return f"{subject} cuts −log RBP by {1 - 2**-row.alpha_k:.0%}."
    return f"{subject} gains as much as a model {row.size_per_doubling:.3g} times larger."


def _surface(first: SurfacePoint, rows: Rows) -> str:
    return (
        f"For {ladder_name(first)}, one distribution gives α to within "
        f"{_widest_gap(rows) or 0:.3f} at every k up to {rows.where(holds=True)[-1].k:,}."
    )


SWEEP = Question(
    sweep,
    "ranklaw-out",
    [],
    [
        Layout(
            SweepPoint,
            "The law at each k",
            [
                *LADDER,
                key("k"),
                ALPHA,
                R2,
                Column("regime", "regime"),
            ],
            _sweep,
            _all_sweeps,
            _PER_LADDER,
            essential=_where_it_stops,
        )
    ],
)
TRADEOFF = Question(
    tradeoff,
    "ranklaw-out",
    [],
    [
        Layout(
            Tradeoff,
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
            _all_tradeoffs,
            _PER_LADDER,
        )
    ],
)
SURFACE = Question(
    surface,
    "ranklaw-out",
    [],
    [
        Layout(
            SurfacePoint,
            "Exponents from one surface RBP(S, k)",
            [
                *LADDER,
                key("metric"),
                key("k"),
                ALPHA,
                Column("alpha_predicted", "implied α", "{:.3f}"),
                Column("holds", "law holds", yes_or_no),
                detail("holds_predicted", "should hold", yes_or_no, "20 misses are still expected"),
                Column(
                    "backtest_error", "surface error", "{:.1%}", "in predicting the largest model"
                ),
                detail("calibrated_error", "forecast error", "{:.1%}"),
            ],
            _surface,
            _all_surfaces,
            _PER_LADDER,
        )
    ],
)
