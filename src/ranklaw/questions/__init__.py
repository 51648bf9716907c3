"""Each question in one place: its function, which is also its command, and how it is shown."""

from ranklaw.questions.answers import ANSWERS
from ranklaw.questions.backtest import BACKTEST
from ranklaw.questions.choices import CHOICES
from ranklaw.questions.common.phrases import by_subject
from ranklaw.questions.common.question import Display, Rows
from ranklaw.questions.compare.question import COMPARE
from ranklaw.questions.divergence import DIVERGENCE
from ranklaw.questions.drafts import DRAFTS
from ranklaw.questions.emergence.question import EMERGENCE
from ranklaw.questions.fit.question import FIT
from ranklaw.questions.forecast.question import FORECAST
from ranklaw.questions.inspect import INSPECT
from ranklaw.questions.lognormal.question import LOGNORMAL
from ranklaw.questions.measurements import MEASUREMENTS
from ranklaw.questions.metrics import METRICS
from ranklaw.questions.sampling.question import SAMPLING
from ranklaw.questions.score import SCORE
from ranklaw.questions.simulate import SIMULATE
from ranklaw.questions.surface import SURFACE
from ranklaw.questions.sweep import SWEEP
from ranklaw.questions.tradeoff import TRADEOFF

QUESTIONS = [
    SCORE,
    METRICS,
    INSPECT,
    MEASUREMENTS,
    FORECAST,
    BACKTEST,
    COMPARE,
    DIVERGENCE,
    DRAFTS,
    SAMPLING,
    CHOICES,
    ANSWERS,
    FIT,
    SWEEP,
    TRADEOFF,
    SURFACE,
    EMERGENCE,
    LOGNORMAL,
    SIMULATE,
]
_DISPLAYS = {display.row: display for question in QUESTIONS for display in question.displays}


def display_of(rows: Rows) -> Display:
    return _DISPLAYS[type(rows[0])]


def headline(rows: Rows) -> str:
    """The answer that the rows give, in a sentence. Empty for rows that are only detail."""
    if not rows or not (display := display_of(rows)).sentence:
        return ""
    groups = by_subject(rows, display.per)
    if len(groups) > 1 and display.overall:
        return display.overall(groups)
    return display.sentence(rows[0], rows)
