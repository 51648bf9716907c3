"""What a store holds."""

from ranklaw.analysis.views.entries import StoreEntry
from ranklaw.analysis.views.source import Source
from ranklaw.conditions import Where
from ranklaw.options.defaults import DEFAULT_STORE
from ranklaw.options.reading import Store
from ranklaw.quantities import counted
from ranklaw.questions.common.columns import NAME, SIZE, TOKENS, Column, detail, label, yes_or_no
from ranklaw.questions.common.question import Display, Question, Rows
from ranklaw.results import Results


def measurements(store: Store = DEFAULT_STORE, *, where: Where = ()) -> Results[StoreEntry]:
    """Every measurement in the store, from the oldest request to the newest."""
    return Source.open_store(store, where).entries()


def _entries(first: StoreEntry, rows: Rows) -> str:
    models, corpora = ({getattr(row, key) for row in rows} for key in ("model", "corpus"))
    text = first.corpus if len(corpora) == 1 else f"{len(corpora)} corpora"
    return (
        f"The store has {sum(row.tokens for row in rows):,} scored tokens, of "
        f"{counted(len(models), 'model')} on {text}."
    )


MEASUREMENTS = Question(
    measurements,
    "ranklaw-out",
    [],
    [
        Display(
            StoreEntry,
            "Measurements",
            [
                *NAME,
                label("base"),
                label("family"),
                label("dtype"),
                label("stride"),
                label("truncate", format=yes_or_no),
                label("documents"),
                label("status"),
                SIZE,
                TOKENS,
                Column("tokens", "tokens", "{:,}"),
                detail("folder", "folder ends in", lambda folder: folder.rpartition("--")[2]),
            ],
            _entries,
        )
    ],
)
