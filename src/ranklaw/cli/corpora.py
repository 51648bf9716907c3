"""On the command line, a Corpus's keywords are flags beside --corpus."""

from ranklaw.options.corpus import TASK_OPTIONS, Corpus, task_sources
from ranklaw.options.defaults import DEFAULT_CORPUS
from ranklaw.options.flags import flags_of
from ranklaw.questions.common.question import Keywords

CORPUS_FLAGS = flags_of(Corpus, "Corpus")


def with_corpora(keywords: Keywords) -> Keywords:
    """The flags apply to each corpus that is named."""
    others = dict(keywords)
    shared = {f.keyword: others.pop(f.keyword) for f in CORPUS_FLAGS if f.keyword in others}
    tasks, sources = task_sources(others.pop("task", ())), others.pop("corpus", [])
    if not (shared or tasks or sources):
        return others
    if not (tasks or sources):
        sources = [DEFAULT_CORPUS]
    # Beside a corpus, the options that no task could take are that corpus's alone.
    of_tasks = {name: shared[name] for name in shared if name in TASK_OPTIONS or not sources}
    corpora = [Corpus(source, **shared) for source in sources]
    return others | {"corpus": corpora + [Corpus(task, **of_tasks) for task in tasks]}
