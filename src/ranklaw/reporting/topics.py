"""The parts of the page, in their order, and the captions of its figures."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from ranklaw.drawing.canvas import Drawn
from ranklaw.reporting.asking import Answers


class Topic(Enum):
    """A title, and what a reader needs to know first."""

    PAIRS = ("Models of the same size", "")
    RECIPES = ("Recipes at the same size", "")
    SERVING = ("Quantisations and drafts", "")
    TASKS = ("Tasks", "")
    BREAKDOWNS = ("Metrics, and where they come from", "")
    LAW = ("The law over size", "")
    PLAN = ("Size and training tokens", "")
    OUTLOOK = ("Forecast", "")
    SAMPLERS = ("Sampling settings", "")
    LIMITS = (
        "Where the law stops",
        "The law counts as holding while α is positive, R² is at least 0.9 and every model still "
        "misses 20 tokens.",
    )
    TRADEOFF = ("Trading k for size", "")
    EMERGENCE = (
        "Emergence",
        "The paper takes hits to be independent, so that N in a row have the chance RBP^N. The "
        "correlated model mixes easy and hard stretches of text, and is fitted on N ≤ 8 only.",
    )
    DISTRIBUTION = (
        "One distribution behind the laws",
        "The paper reads a lognormal’s density at whole ranks. The shifted form puts a continuous "
        "lognormal behind the rank. As size grows it moves towards rank 1. A tail loses a larger "
        "share of its mass the further out it begins, which is why α rises with k.",
    )
    TOKENS = (
        "Token by token",
        "Point at a token, or tap it, for its rank and the model’s own first choice.",
    )
    PROVENANCE = ("Provenance", "")


@dataclass(frozen=True)
class Section:
    table: str  # The name of its CSV file.
    topic: Topic
    answers: Answers
    figures: Iterable[Drawn] = ()  # They are drawn as they are read.
    lead: int | None = None  # Its place among the findings, with its first figure.
    is_a_guess: bool = False  # A forecast, which is a finding only if the user asked for one.


# Of a section's figures, the one that stands first here leads.
CAPTIONS = {
    "suite": "The difference on each corpus, the clearest first. A diamond stands for all of them.",
    "parts": "The difference in each part of the text.",
    "divergence": "Quality against file size.",
    "answers": "At k = 1, the share of prompts whose greedy decoding gives the answer.",
    "task_forecast": "Accuracy as measured, and its forecast, which the star marks.",
    "answer_forecast": "Whole answers, forecast from the ranks of their tokens.",
    "recipes": "Each recipe's forecast at the same point, with its 95% interval.",
    "frontier": "The best use of each budget, by the calibrated form of the law. Dots are runs, "
    "and stars the forecast.",
    "best_settings": "The best value of each sweep, and the trend through them. Hollow marks lie "
    "at the edge of what was tried.",
    "run_forecast": "Each run so far, and where its planned learning rates should take it.",
    "joint_law": "Runs, and the law through them. N is the size.",
    "joint_backtests": "The largest size, predicted from the smaller ones.",
    "forecast": "Real ladders flatten, so the forecast bends. The star marks it.",
    "law_greedy": "Greedy decoding, k = 1 (the paper’s Figure 3).",
    "law_cross_entropy": "The law for the loss itself.",
    "law_moderate_k": "Moderate k (the paper’s Figure 4).",
    "positions": "RBP by the number of tokens that the model could see.",
    "sampling": "Each sampler on its own, at temperature 1, for up to eight models.",
    "sweep": "R² and α over k (the paper’s Figure 6).",
    "law_large_k": "Large k (Figure 5). A model that misses no token has no point.",
    "law_over_k": "α_k for up to eight models of each ladder (the paper’s Figure 9).",
    "streaks": "Measured success beside both models, wherever there was a success.",
    "emergence": "Success over size (the paper’s Figure 7), on plain power laws.",
    "surface": "α as measured, and as one moving distribution implies it.",
    "lognormal_losses": "Measured losses, and what each form implies (Figure 8a, b).",
    "lognormal_parameters": "The shifted form’s parameters.",
    "rank_distributions": "Each ladder’s smallest and largest model (Figure 8c).",
}
