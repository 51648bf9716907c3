"""The paper's law, loss = C · size^−α: a straight line on log-log axes."""

from ranklaw.analysis.stats.curves import LawForm
from ranklaw.analysis.stats.resampling import Array


def _formula(parameters: Array, log_size: Array) -> Array:
    log_c, alpha = parameters
    return log_c - alpha * log_size


def solution(log_size: Array, log_loss: Array) -> list[float]:
    return [log_loss.mean(), -log_size @ log_loss / (log_size @ log_size)]


FORM = LawForm(
    name="line",
    formula=_formula,
    guesses=lambda log_size, log_loss: [solution(log_size, log_loss)],
    fewest_sizes=2,
    is_solved=True,
)
