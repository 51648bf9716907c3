"""The report's sections, in their order. Each exhibit names the one that it stands in."""

# A title, and what a reader needs to know first.
TOPICS = {
    "serving": ("Quantisations and drafts", ""),
    "tasks": ("Tasks", ""),
    "plan": ("Size and training tokens", ""),
    "outlook": ("Forecast", ""),
    "law": ("The law over size", "Published values rest on the paper’s own sample."),
    "pairs": ("Models of the same size", ""),
    "breakdowns": ("Metrics, by position and group", ""),
    "samplers": ("Sampling settings", ""),
    "limits": (
        "Where the law stops",
        "The law counts as holding while α is positive, R² is at least 0.9 and every model still "
        "misses 20 tokens.",
    ),
    "tradeoff": ("Trading k for size", ""),
    "emergence": (
        "Emergence",
        "The paper takes hits to be independent, so that N in a row have the chance RBP^N. The "
        "correlated model mixes easy and hard stretches of text, and is fitted on N ≤ 8 only.",
    ),
    "distribution": (
        "One distribution behind the laws",
        "The paper reads a lognormal’s density at whole ranks. The shifted form puts a continuous "
        "lognormal behind the rank. As size grows it moves towards rank 1. A tail loses a larger "
        "share of its mass the further out it begins, which is why α rises with k.",
    ),
    "tokens": (
        "Token by token",
        "Point at a token, or tap it, for its rank and the model’s own first choice.",
    ),
    "provenance": ("Provenance", ""),
}
