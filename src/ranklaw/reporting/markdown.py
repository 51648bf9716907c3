"""Results as Markdown, for a pull request or a paper. A name can be no link, mention or markup."""

import re
from itertools import groupby
from typing import Any

from ranklaw.printable import printable
from ranklaw.questions import headline
from ranklaw.reporting.tabulation import tabulate
from ranklaw.results import Results

# Words and numbers, with the punctuation of a sentence or an interval around them.
_HARMLESS = re.compile(
    r"[(\[“]?[+−-]?[^\W_]+([-−+.,_'’/][^\W_]+)*[%×]?[)\]”]?[.,:;]?|[=≤−–×/]|--[a-z-]+\.?"
)
_LINKED = re.compile(r"www\.|[0-9a-f]{7}|GH-\d", re.IGNORECASE)  # GitHub makes links of these.


def markdown(results: Results[Any], is_full: bool = True) -> str:
    """The sentence and the table."""
    if not results:
        return ""
    table = tabulate(results, is_short=not is_full)
    rule = ["---:" if is_numeric else "---" for is_numeric in table.is_numeric]
    header, *rows = ([_cell(text) for text in row] for row in (table.headers, *table.rows))
    lines = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    sentence = inert(headline(results))
    blocks = [sentence and f"**{sentence}**", inert(table.caption), lines]
    return "\n\n".join(filter(None, [*blocks, inert(" ".join(table.terms))])) + "\n"


def _cell(text: str) -> str:
    return inert(text).replace("|", r"\|")


def inert(text: str) -> str:
    """Any other word becomes code, in which Markdown and GitHub change nothing."""
    words = printable(text).split(" ")
    is_plain = (not w or (_HARMLESS.fullmatch(w) and not _LINKED.search(w)) for w in words)
    runs = groupby(zip(words, map(bool, is_plain), strict=True), lambda pair: pair[1])
    stretches = ((" ".join(word for word, _ in run), plain) for plain, run in runs)
    return " ".join(stretch if plain else _as_code(stretch) for stretch, plain in stretches)


def _as_code(text: str) -> str:
    bare = text.rstrip(".,:;") or text
    fence = "`" * (1 + max(map(len, re.findall("`+", bare)), default=0))
    padding = " " if "`" in bare else ""
    return f"{fence}{padding}{bare}{padding}{fence}{text[len(bare) :]}"
