"""The parts of the page, in their order."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from ranklaw.drawing.grid import Drawn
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
    figures: Iterable[Drawn] = ()  # They are drawn as they are read. The first may lead.
    lead: int | None = None  # Its place among the findings, with its first figure.
    is_a_guess: bool = False  # A forecast of a run that the report may have picked itself.
