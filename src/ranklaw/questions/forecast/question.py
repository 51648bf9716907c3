"""`forecast`: its function, and how it is shown."""

from dataclasses import replace

from ranklaw.analysis.laws.methods import METHOD_NAMES
from ranklaw.analysis.laws.schedules import Decay
from ranklaw.analysis.series.request import Request
from ranklaw.analysis.views.source import Source
from ranklaw.conditions import Where
from ranklaw.options.defaults import DEFAULT_STORE, Repeats
from ranklaw.options.flags import Flag, check_choice
from ranklaw.options.reading import Columns, Counts, StoreOrTable
from ranklaw.quantities import format_points, format_rate, format_size, parse_number, parse_size
from ranklaw.questions.common.columns import (
    AXIS,
    BITS,
    CROSS_ENTROPY,
    LADDER,
    PART,
    QUANTITY,
    RBP,
    REACH,
    TOKENS,
    Column,
    detail,
    label,
    unless_plain,
)
from ranklaw.questions.common.question import Display, Question
from ranklaw.questions.forecast import sentences
from ranklaw.questions.forecast.goals import Goal, forecasts
from ranklaw.questions.forecast.row import Forecast
from ranklaw.results import Results


def forecast(
    source: StoreOrTable = DEFAULT_STORE,
    k: Counts | None = None,
    *,
    size: str | float | None = None,
    training_tokens: str | float | None = None,
    compute: str | float | None = None,
    target: float | None = None,
    versus: str | None = None,
    schedule: str | None = None,
    method: str = "calibrated",
    n: Counts | None = None,
    answers: bool = False,
    metric: str | None = None,
    joint: bool = False,
    axis: str = "params",
    axis_table: StoreOrTable | None = None,
    repeats: Repeats | None = None,
    checkpoints: bool = False,
    by: str | None = None,
    min_context: int = 0,
    where: Where = (),
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Results[Forecast]:
    """Predict a run, or find what reaches `target`. Given both, find the k that does.

    Args:
        size: On the axis, which by default counts non-embedding parameters.
        training_tokens: Of the run. Alone, it asks where a run in progress will end.
        compute: A budget in FLOPs, to split between size and tokens.
        target: A rate, or a loss if it is 1 or more or the source has no rates.
        versus: The family to compare the others with.
        schedule: The rest of such a run's learning rates, such as `cosine:0.1`.
        method: `line` is the paper's fit, and `floor` adds a floor to it.
        joint: With `target`, find the least compute, or with `size` too the tokens.

    The other arguments are those of `fit`.
    """
    check_choice("method", method, METHOD_NAMES)
    goal = Goal(
        size=None if size is None else parse_size(size),
        training_tokens=None if training_tokens is None else parse_size(training_tokens),
        compute=None if compute is None else parse_size(compute),
        target=None if target is None else parse_number(str(target)),
        method=method,
        versus=versus,
        schedule=None if schedule is None else Decay.parse(schedule),
    )
    request = Request.of(k, n, answers, metric, joint, axis, repeats, checkpoints, by)
    opened = Source.open(source, where, columns, encoding, axis_table, min_context)
    return forecasts(opened, request, goal)


def _unsigned_points(miss: float) -> str:
    return f"{100 * miss:.1f}"


FORECAST = Question(
    forecast,
    "runs.csv --size 7B --training-tokens 138B",
    [
        Flag("target", str | None, "A rate or a loss to reach.", parse=parse_number),
        Flag("versus", str | None, "The family to compare the others with."),
        Flag(
            "schedule",
            str | None,
            "The rest of a run in progress: constant, cosine:0.1, linear:0 or wsd:0.2:0.",
        ),
    ],
    [
        Display(
            Forecast,
            "Forecast",
            [
                *LADDER,
                *PART,
                AXIS,
                label("method"),
                label("target"),
                label("versus"),
                label("schedule"),
                *QUANTITY,
                Column("size", "size", format_size, is_label=True, is_detail=True),
                replace(TOKENS, is_label=True, is_detail=True),
                Column("compute", "FLOPs", "{:.2g}", is_label=True, is_detail=True),
                Column("learning_rate", "learning rate", "{:.2g}"),
                Column("batch_size", "batch size", format_size),
                Column("success", "success", format_rate),
                RBP,
                CROSS_ENTROPY,
                BITS,
                Column("lead", "lead", format_points, "over the other family, in points"),
                Column(
                    "difference",
                    "difference",
                    "{:+.3f}",
                    "this family's loss less the other's",
                    gives_way_to="lead",
                ),
                Column("standing", "standing"),
                detail(
                    "compute_multiplier", "worth", "{:.3g}×", "the compute that the other needs"
                ),
                detail("crossover", "cross at", format_size),
                REACH,
                Column("verdict", "verdict", unless_plain),
                detail(
                    "backtest_miss",
                    "backtest",
                    _unsigned_points,
                    "the mean error on your runs, in points",
                ),
                Column(
                    "backtest_error",
                    "backtest",
                    "{:.1%}",
                    "the mean error in the loss, on your runs",
                    is_detail=True,
                    gives_way_to="backtest_miss",
                ),
            ],
            sentences.of_forecasts,
            sentences.of_all_forecasts,
        )
    ],
)
