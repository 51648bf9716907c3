"""Exact token ranks, rank-based scaling laws and forecasts for language models.

The names below are the whole public interface. The modules behind them may change.
"""

from ranklaw.analysis.answers import AnswerRate, answers
from ranklaw.analysis.backtest import Backtest, backtest
from ranklaw.analysis.compare import ChangedDocument, ChangedToken, Comparison, Difference, compare
from ranklaw.analysis.emergence import Emergence, EmergenceLaw, emergence, emergence_laws
from ranklaw.analysis.forecast import Forecast, forecast
from ranklaw.analysis.inspection import Token
from ranklaw.analysis.inventory import StoreEntry, measurements
from ranklaw.analysis.law import Law, fit
from ranklaw.analysis.lognormal import RankFit, Simulation, lognormal, simulate
from ranklaw.analysis.metrics import Metrics, metrics
from ranklaw.analysis.results import Results
from ranklaw.analysis.sweep import SweepPoint, sweep
from ranklaw.analysis.tradeoff import Tradeoff, tradeoff
from ranklaw.api import evaluate, figures, inspect, report, run, score, token_ranks
from ranklaw.corpus import Corpus
from ranklaw.errors import RanklawError, RanklawWarning, ScoringError

__all__ = [
    "AnswerRate",
    "Backtest",
    "ChangedDocument",
    "ChangedToken",
    "Comparison",
    "Corpus",
    "Difference",
    "Emergence",
    "EmergenceLaw",
    "Forecast",
    "Law",
    "Metrics",
    "RankFit",
    "RanklawError",
    "RanklawWarning",
    "Results",
    "ScoringError",
    "Simulation",
    "StoreEntry",
    "SweepPoint",
    "Token",
    "Tradeoff",
    "answers",
    "backtest",
    "compare",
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
    "score",
    "simulate",
    "sweep",
    "token_ranks",
    "tradeoff",
]
