"""Where each public name lives."""

from ranklaw.analysis.laws.fitting.joint import JointLaw
from ranklaw.analysis.laws.fitting.over_size import Law, fit
from ranklaw.analysis.laws.fitting.simulation import Simulation, simulate
from ranklaw.analysis.laws.fitting.sweep import SweepPoint, sweep
from ranklaw.analysis.laws.fitting.tradeoff import Tradeoff, tradeoff
from ranklaw.analysis.laws.forecasting.backtest import Backtest, backtest
from ranklaw.analysis.laws.forecasting.emergence import (
    Emergence,
    EmergenceLaw,
    emergence,
    emergence_laws,
)
from ranklaw.analysis.laws.forecasting.forecast import forecast
from ranklaw.analysis.laws.forecasting.forecaster import Forecast
from ranklaw.analysis.laws.forecasting.surface import SurfacePoint, surface
from ranklaw.analysis.measures.answers import AnswerRate, answers
from ranklaw.analysis.measures.changes import ChangedDocument, ChangedToken
from ranklaw.analysis.measures.choices import ChoiceAccuracy, choices
from ranklaw.analysis.measures.compare import (
    Comparison,
    Difference,
)
from ranklaw.analysis.measures.divergence import Divergence
from ranklaw.analysis.measures.drafts import Draft, drafts
from ranklaw.analysis.measures.inspection import Token
from ranklaw.analysis.measures.inventory import StoreEntry, measurements
from ranklaw.analysis.measures.lognormal import RankFit, lognormal
from ranklaw.analysis.measures.metrics import Metrics, metrics
from ranklaw.analysis.measures.sampling import Coverage, sampling
from ranklaw.analysis.measures.task_metrics import TaskMetric, task_metrics
from ranklaw.api.callback import TrainerCallback
from ranklaw.api.comparing import compare
from ranklaw.api.reports import figures, report, run
from ranklaw.api.scoring import divergence, inspect, score
from ranklaw.api.training import evaluate, token_ranks
from ranklaw.corpus import Corpus
from ranklaw.errors import RanklawError, RanklawWarning, ScoringError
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
    "measurements",
    "metrics",
    "report",
    "run",
    "sampling",
    "score",
    "simulate",
    "surface",
    "sweep",
    "task_metrics",
    "token_ranks",
    "tradeoff",
]
