"""The row of a forecast."""

from dataclasses import dataclass

from ranklaw.analysis.laws.methods import Verdict
from ranklaw.analysis.laws.sufficiency import Method
from ranklaw.analysis.series.points import OfASeries
from ranklaw.results import Standing


@dataclass(frozen=True, kw_only=True)
class Forecast(OfASeries):
    """One answer. `_low` and `_high` bound 95% intervals; a bound out of reach is None.

    `metric` is what the target, the backtests and the difference are of.
    """

    k_low: int | None = None
    k_high: int | None = None
    params: float | None = None  # The non-embedding parameters at that size.
    size: float | None = None
    size_low: float | None = None
    size_high: float | None = None
    training_tokens: float | None = None
    training_tokens_low: float | None = None
    training_tokens_high: float | None = None
    compute: float | None = None  # In FLOPs.
    compute_low: float | None = None
    compute_high: float | None = None
    target: float | None = None
    rbp: float | None = None
    rbp_low: float | None = None
    rbp_high: float | None = None
    success: float | None = None  # Of n tokens in a row, of whole answers, or of choices.
    success_low: float | None = None
    success_high: float | None = None
    cross_entropy: float | None = None
    cross_entropy_low: float | None = None
    cross_entropy_high: float | None = None
    bits_per_byte: float | None = None
    bits_per_byte_low: float | None = None
    bits_per_byte_high: float | None = None
    extrapolation: float | None = None  # The size, or the tokens, over the largest measured.
    verdict: Verdict
    method: Method
    backtests: int = 0  # On this ladder.
    backtest_error: float | None = None  # The mean relative error of the loss.
    backtest_coverage: float | None = None
    versus: str | None = None
    difference: float | None = None  # This family's loss less that of `versus`.
    difference_low: float | None = None
    difference_high: float | None = None
    standing: Standing | None = None
    crossover: float | None = None  # The size nearest to `size` at which the two trade places.
    compute_multiplier: float | None = None  # What `versus` needs for the same result.
    compute_multiplier_low: float | None = None
    compute_multiplier_high: float | None = None
    size_exponent: float | None = None  # The best size grows as this power of compute.
    learning_rate: float | None = None  # The best there, by a sweep.
    batch_size: float | None = None
    schedule: str | None = None  # Of the rest of a run in progress.
    is_schedule_assumed: bool | None = None
    tokenizer: str | None = None  # A fingerprint. Figures per token compare only under one.
    lead: float | None = None  # This family's rate less that of `versus`.
    lead_low: float | None = None
    lead_high: float | None = None
    p_value: float | None = None
    corpora: int | None = None  # How many the row for all of them stands for.
    backtest_miss: float | None = None  # For a task: the mean error of its rate.
