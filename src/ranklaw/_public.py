"""Where each public name lives."""

from ranklaw.analysis.laws.fitting.joint import JointLaw
from ranklaw.analysis.laws.fitting.over_size import Law
from ranklaw.analysis.laws.fitting.simulation import Simulation
from ranklaw.analysis.laws.fitting.sweep import SweepPoint
from ranklaw.analysis.laws.fitting.tradeoff import Tradeoff
from ranklaw.analysis.laws.forecasting.backtest import Backtest
from ranklaw.analysis.laws.forecasting.emergence import Emergence, EmergenceLaw
from ranklaw.analysis.laws.forecasting.row import Forecast
from ranklaw.analysis.laws.forecasting.surface import SurfacePoint
from ranklaw.analysis.measures.answers import AnswerRate
from ranklaw.analysis.measures.changes import ChangedDocument, ChangedToken
from ranklaw.analysis.measures.choices import ChoiceAccuracy
from ranklaw.analysis.measures.compare import Comparison
from ranklaw.analysis.measures.coverage import Coverage
from ranklaw.analysis.measures.difference import Difference
from ranklaw.analysis.measures.divergence import Divergence
from ranklaw.analysis.measures.drafts import Draft
from ranklaw.analysis.measures.inspection import Token
from ranklaw.analysis.measures.lognormal import RankFit
from ranklaw.analysis.measures.metrics import Metrics
from ranklaw.analysis.measures.task_metrics import TaskMetric
from ranklaw.analysis.views.entries import StoreEntry
from ranklaw.api.callback import TrainerCallback
from ranklaw.api.monitor import Monitor
from ranklaw.api.reports import figures, report, run
from ranklaw.api.training import evaluate, token_ranks
from ranklaw.corpus import Corpus
from ranklaw.errors import RanklawError, RanklawWarning, ScoringError
from ranklaw.questions.comparing import compare
from ranklaw.questions.distribution import lognormal, simulate
from ranklaw.questions.divergence import divergence, drafts
from ranklaw.questions.emergence import emergence, emergence_laws
from ranklaw.questions.fitting import fit
from ranklaw.questions.forecasting import backtest, forecast
from ranklaw.questions.measuring import inspect, measurements, metrics
from ranklaw.questions.over_k import surface, sweep, tradeoff
from ranklaw.questions.sampling import sampling
from ranklaw.questions.scoring import score
from ranklaw.questions.tasks import answers, choices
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
