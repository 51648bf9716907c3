"""Where each public name lives."""

from ranklaw.analysis.views.entries import StoreEntry
from ranklaw.api.callback import TrainerCallback
from ranklaw.api.monitor import Monitor
from ranklaw.api.reports import figures, report, run
from ranklaw.api.training import evaluate, token_ranks
from ranklaw.corpus import Corpus
from ranklaw.errors import RanklawError, RanklawWarning, ScoringError
from ranklaw.questions.answers import AnswerRate, answers
from ranklaw.questions.backtest import Backtest, backtest
from ranklaw.questions.choices import ChoiceAccuracy, choices
from ranklaw.questions.compare.changes import ChangedDocument, ChangedToken
from ranklaw.questions.compare.difference import Difference
from ranklaw.questions.compare.models import Comparison
from ranklaw.questions.compare.question import compare
from ranklaw.questions.divergence import Divergence, divergence
from ranklaw.questions.drafts import Draft, drafts
from ranklaw.questions.emergence.laws import EmergenceLaw
from ranklaw.questions.emergence.question import emergence, emergence_laws
from ranklaw.questions.emergence.streaks import Emergence
from ranklaw.questions.fit.joint import JointLaw
from ranklaw.questions.fit.over_size import Law
from ranklaw.questions.fit.question import fit
from ranklaw.questions.forecast.question import forecast
from ranklaw.questions.forecast.row import Forecast
from ranklaw.questions.inspect import Token, inspect
from ranklaw.questions.lognormal.fits import RankFit
from ranklaw.questions.lognormal.question import lognormal
from ranklaw.questions.measurements import measurements
from ranklaw.questions.metrics import Metrics, metrics
from ranklaw.questions.sampling.coverage import Coverage
from ranklaw.questions.sampling.question import sampling
from ranklaw.questions.score import score
from ranklaw.questions.simulate import Simulation, simulate
from ranklaw.questions.surface import SurfacePoint, surface
from ranklaw.questions.sweep import SweepPoint, sweep
from ranklaw.questions.task_metrics import TaskMetric
from ranklaw.questions.tradeoff import Tradeoff, tradeoff
from ranklaw.reporting.markdown import markdown
from ranklaw.results import Results

__all__ = [
    "AnswerRate",
    "Backtest",
    "ChangedDocument",
    "ChangedToken",
    "ChoiceAccuracy",
    "Comparison",
    "Corpus",
    "Coverage",
    "Difference",
    "Divergence",
    "Draft",
    "Emergence",
    "EmergenceLaw",
    "Forecast",
    "JointLaw",
    "Law",
    "Metrics",
    "Monitor",
    "RankFit",
    "RanklawError",
    "RanklawWarning",
    "Results",
    "ScoringError",
    "Simulation",
    "StoreEntry",
    "SurfacePoint",
    "SweepPoint",
    "TaskMetric",
    "Token",
    "Tradeoff",
    "TrainerCallback",
    "answers",
    "backtest",
    "choices",
    "compare",
    "divergence",
    "drafts",
    "emergence",
    "emergence_laws",
    "evaluate",
    "figures",
    "fit",
    "forecast",
    "inspect",
    "lognormal",
    "markdown",
    "measurements",
    "metrics",
    "report",
    "run",
    "sampling",
    "score",
    "simulate",
    "surface",
    "sweep",
    "token_ranks",
    "tradeoff",
]
