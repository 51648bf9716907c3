"""The weight of each corpus in a verdict on all of them."""

import re
from collections.abc import Collection

from ranklaw.grouping import grouped

_WITH_SUBJECTS = re.compile(
    r"((leaderboard_)?(mmlu_pro|[ck]?mmlu|hendrycksTest|ceval-valid|agieval|bbh|blimp|gpqa|musr"
    r"|(minerva_|hendrycks_)math|math(?=_.*hard)|crows_pairs|arithmetic|anli|ethics))[_-].+"
)


def suite_weights(corpora: Collection[str], are_tasks: bool) -> dict[str, float]:
    """Each weighs the same, except that a task's subjects share one weight.

    If the task has a result of its own beside its subjects, that one stands for them.
    """
    members = grouped(corpora, lambda corpus: _task_of(corpus, corpora if are_tasks else ()))
    counted = [[task] if task in own else own for task, own in members.items()]
    return {corpus: 1 / len(counted) / len(own) for own in counted for corpus in own}


def bare_name(corpus: str) -> str:
    """Without how a task was posed, as in "arc_easy (5 shots)"."""
    return corpus.partition(" (")[0]


def _task_of(corpus: str, tasks: Collection[str]) -> str:
    name = bare_name(corpus)
    protocol = corpus.removeprefix(name)
    known = _WITH_SUBJECTS.fullmatch(name)
    if known and not name.endswith("mmlu_pro"):
        return known[1].replace("hendrycksTest", "mmlu") + protocol
    stem = name.rpartition("_")[0]
    siblings = sum(other.startswith(f"{stem}_") for other in tasks)
    is_subject = stem + protocol in tasks and siblings > 1 and not known
    return stem + protocol if is_subject else corpus
