"""Scores a model, or logits, that are already in memory."""

import tempfile
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ranklaw.analysis.measures.metrics import Metrics, metrics
from ranklaw.corpus import draw_samples
from ranklaw.corpus.selection import as_corpora
from ranklaw.options.corpus import Corpora
from ranklaw.options.defaults import (
    DEFAULT_CONTEXT,
    DEFAULT_CORPUS,
    DEFAULT_KS,
)
from ranklaw.options.scoring import ScoringOptions
from ranklaw.results import Results, whole_numbers
from ranklaw.store.listing import Store
from ranklaw.store.manifest import Settings

if TYPE_CHECKING:
    from torch import Tensor


def evaluate(
    model: Any,
    tokenizer: Any,
    corpus: Corpora = DEFAULT_CORPUS,
    k: int | Iterable[int] = DEFAULT_KS,
    *,
    context: int = DEFAULT_CONTEXT,
    stride: int | None = None,
    truncate: bool = False,
    plain: bool = False,
    out: Store | None = None,
    name: str = "model",
    family: str | None = None,
) -> Results[Metrics]:
    """The metrics of a model in memory. Its mode, weights and hooks are left as they were.

    With `out`, the measurement also stays in that store, under `name`.
    """
    from ranklaw.scoring.engines.hf.in_memory import bare_model, measure_in_memory

    model = bare_model(model)
    dtype: Any = str(model.dtype).removeprefix("torch.")
    settings = Settings.of(ScoringOptions(context, stride, truncate, dtype, plain))
    ks, samples = whole_numbers(k, "k"), draw_samples(as_corpora(corpus))
    with tempfile.TemporaryDirectory() if out is None else nullcontext(out) as store:
        measured = measure_in_memory(model, tokenizer, samples, settings, Path(store), name, family)
        return Results(row for measurement in measured for row in metrics(measurement.folder, ks))


def token_ranks(logits: "Tensor", labels: "Tensor", *, shift: bool = True) -> "Tensor":
    """The rank of each label, in the shape of `labels`, and −100 where there is none.

    A label of −100 is ignored. With `shift`, as in a transformers loss, the logits at one
    position predict the label at the next.
    """
    from ranklaw.scoring.kernels.labels import token_ranks

    return token_ranks(logits, labels, shift)
