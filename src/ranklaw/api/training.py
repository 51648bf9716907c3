"""Scores a model, or logits, that are already in memory."""

import tempfile
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ranklaw.analysis.views.source import Source
from ranklaw.corpus.selection import with_tasks
from ranklaw.options.corpus import Corpora
from ranklaw.options.defaults import DEFAULT_CORPUS, DEFAULT_KS
from ranklaw.options.reading import Store
from ranklaw.options.scoring import ScoringOptions
from ranklaw.quantities import parse_size
from ranklaw.questions.metrics import Metrics, token_metrics
from ranklaw.results import Results, whole_numbers
from ranklaw.store.measurement import Measurement

if TYPE_CHECKING:
    from torch import Tensor

    from ranklaw.scoring.engines.memory.in_memory import InMemory


def evaluate(
    model: Any,
    tokenizer: Any = None,
    corpus: Corpora = DEFAULT_CORPUS,
    k: int | Iterable[int] = DEFAULT_KS,
    *,
    context: int | None = None,
    stride: int | None = None,
    truncate: bool = False,
    plain: bool = False,
    out: Store | None = None,
    name: str = "model",
    family: str | None = None,
    params: str | int | None = None,
) -> Results[Metrics]:
    """The metrics of a model in memory. Its mode, weights and hooks are left as they were.

    Under FSDP2 every rank must call it. They share the work, and each holds all the weights.

    Args:
        model: Of transformers, or any module or function from a batch of ids to logits.
        tokenizer: Of transformers, tokenizers or tiktoken. A corpus of token ids needs none.
        out: A store in which the measurement stays, under `name`.
        params: Its size without embeddings and head, where that cannot be counted.
    """
    ks = whole_numbers(k, "k")
    options = ScoringOptions(context, stride, truncate, plain=plain)
    scorer = in_memory(model, tokenizer, corpus, options, params)

    def read(measured: list[Measurement]) -> list[Metrics]:
        sources = [Source.open_store(measurement.folder) for measurement in measured]
        return [row for source in sources for row in token_metrics(source, ks)]

    with tempfile.TemporaryDirectory() if out is None else nullcontext(out) as store:
        return Results(
            scorer.measure(Path(store), read, scorer.is_sharded, name=name, family=family)
        )


def in_memory(
    model: Any,
    tokenizer: Any,
    corpus: Corpora,
    options: ScoringOptions,
    params: str | int | None = None,
) -> "InMemory":
    from ranklaw.scoring.engines.memory.in_memory import InMemory

    size = None if params is None else round(parse_size(params))
    return InMemory(model, tokenizer, with_tasks(corpus, options.task), options, size)


def token_ranks(logits: "Tensor", labels: "Tensor", *, shift: bool = True) -> "Tensor":
    """The rank of each label, in the shape of `labels`, and −100 where there is none.

    A label of −100 is ignored. With `shift`, as in a transformers loss, the logits at one
    position predict the label at the next.
    """
    from ranklaw.scoring.kernels.labels import token_ranks

    return token_ranks(logits, labels, shift)
