"""The answer that a set of rows gives, in one plain sentence. It is about the first ladder."""

from ranklaw.reporting.headlines import laws, measures
from ranklaw.reporting.headlines.phrases import Rows

_SENTENCES = laws.SENTENCES | measures.SENTENCES


def headline(rows: Rows) -> str:
    """Empty for rows that are only detail."""
    sentence = _SENTENCES.get(type(rows[0])) if rows else None
    return sentence(rows[0], rows) if sentence else ""
