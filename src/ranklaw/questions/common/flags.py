"""The keywords that several questions have. Each means the same in all of them."""

from pathlib import Path

from ranklaw.analysis.laws.methods import METHOD_NAMES
from ranklaw.breakdowns import BREAKDOWN_NAMES
from ranklaw.options.defaults import Repeats
from ranklaw.options.flags import Flag, counts, pairs

COMMON_FLAGS = [
    Flag("store", Path, "A store's folder.", is_argument=True),
    Flag("source", Path, "A store's folder, or a table of results.", is_argument=True),
    Flag(
        "where",
        list[str] | None,
        "Keep the measurements or runs that meet this, as in 'params<1B'. Repeatable.",
    ),
    Flag("k", str | None, "Values of k, such as 1,10,100.", "-k", counts),
    Flag("n", str | None, "The success of so many tokens in a row.", "-n", counts),
    Flag("answers", bool, "The success of a task's whole answers."),
    Flag(
        "metric",
        str | None,
        "Only rbp, cross_entropy, bits_per_byte, accuracy, accuracy_norm, or a task's own.",
    ),
    Flag("by", BREAKDOWN_NAMES | None, "One row for each part of the tokens."),
    Flag("min_context", int, "Leave out tokens that were predicted from fewer than so many."),
    Flag("joint", bool, "Over size and training tokens together."),
    Flag("method", METHOD_NAMES, "line is the paper's plain fit."),
    Flag("size", str | None, "On the axis, such as 7B."),
    Flag("training_tokens", str | None, "Of the run, such as 138B."),
    Flag("compute", str | None, "A budget in FLOPs to split, such as 1e22."),
    Flag("axis", str, "params (without embeddings), total_params, training_tokens, or a column."),
    Flag("axis_table", Path | None, "A table that gives the axis for each model."),
    Flag("repeats", Repeats | None, "Of several runs with one size and token count."),
    Flag("checkpoints", bool, "Use every evaluated step of a history, not only its last."),
    Flag(
        "columns",
        list[str] | None,
        "ROLE=HEADER: which of a table's columns plays a role, such as params. A pattern's * names "
        "the corpus, and a number is a constant: 'cross_entropy=eval/*/loss', chance=0.25. "
        "Repeatable.",
        "--column",
        pairs,
    ),
    Flag("encoding", str | None, "Of a table that is not in Unicode."),
    Flag("vocab_size", int, "The highest rank, where no store tells it."),
]
A_TARGET = Flag(
    "target", str, "A store, a measurement's folder, or a model's name.", is_argument=True
)
IN_STORE = Flag("store", Path, "Where to look for a model's name.")
