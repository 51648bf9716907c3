"""Each question in one place: its function, which is also its command, and how it is shown."""

from ranklaw.questions import (
    comparing,
    distribution,
    divergence,
    emergence,
    fitting,
    forecasting,
    measuring,
    over_k,
    sampling,
    scoring,
    tasks,
)
from ranklaw.questions.phrases import by_subject
from ranklaw.questions.question import Layout, Rows

QUESTIONS = [
    scoring.SCORE,
    measuring.METRICS,
    measuring.INSPECT,
    measuring.MEASUREMENTS,
    forecasting.FORECAST,
    forecasting.BACKTEST,
    comparing.COMPARE,
    divergence.DIVERGENCE,
    divergence.DRAFTS,
    sampling.SAMPLING,
    tasks.CHOICES,
    tasks.ANSWERS,
    fitting.FIT,
    over_k.SWEEP,
    over_k.TRADEOFF,
    over_k.SURFACE,
    emergence.EMERGENCE,
    distribution.LOGNORMAL,
    distribution.SIMULATE,
]
_LAYOUTS = {layout.row: layout for question in QUESTIONS for layout in question.layouts}


def layout_of(rows: Rows) -> Layout:
    return _LAYOUTS[type(rows[0])]


def headline(rows: Rows) -> str:
    """The answer that the rows give, in a sentence. Empty for rows that are only detail."""
    if not rows or not (layout := layout_of(rows)).sentence:
        return ""
    groups = by_subject(rows, layout.per)
    if len(groups) > 1 and layout.overall:
        return layout.overall(groups)
    return layout.sentence(rows[0], rows)
