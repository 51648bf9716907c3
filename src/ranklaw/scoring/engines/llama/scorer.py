"""Reduces llama.cpp's logits to columns as they come."""

from collections.abc import Callable, Generator, Iterable
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from ranklaw.errors import RanklawError
from ranklaw.scoring.engines.llama.library import Reader
from ranklaw.scoring.kernels.cpu import CpuKernel
from ranklaw.scoring.kernels.head import Reference
from ranklaw.scoring.kernels.portable import joined
from ranklaw.scoring.kernels.rows import score_rows
from ranklaw.scoring.run.scores import Scores, base_column, join
from ranklaw.scoring.text.window import Window


class LlamaScorer:
    def __init__(
        self, name: str, reader: Reader, base: Reader | Reference | None, keep_top: int
    ) -> None:
        """A base in llama.cpp runs alongside. Of one in transformers, the head is enough."""
        self._name, self._reader, self._keep_top = name, reader, keep_top
        self._base = (
            CpuKernel(base.to(torch.device("cpu")).head) if isinstance(base, Reference) else base
        )

    def score(self, shards: Iterable[list[Window]]) -> Generator[Scores, None, None]:
        for windows in shards:
            for reader in self._reader, self._base:
                if isinstance(reader, Reader):
                    reader.forget()  # So that a resumed run gives the same numbers.
            scores = join([self._score(window) for window in windows])
            if not np.isfinite(scores["logprob"]).all():
                raise RanklawError(
                    f"{self._name} gives NaN or infinite logits in llama.cpp, so it has no ranks. "
                    "Convert or quantise it again."
                )
            yield scores

    def _score(self, window: Window) -> Scores:
        targets, parts, done = torch.from_numpy(window.target_ids).long(), [], 0
        base_logits = self._base_logits(window)
        for logits in map(torch.from_numpy, self._reader.logits(window)):
            part = slice(done, done + len(logits))
            base = base_logits(part)
            parts.append(score_rows(CpuKernel, logits, targets[part], base, self._keep_top))
            done = part.stop
        return {name: column.numpy() for name, column in joined(parts).items()}

    def _base_logits(self, window: Window) -> Callable[[slice], Tensor | None]:
        """A function to call for each run of targets in turn."""
        base = self._base
        if isinstance(base, CpuKernel):
            hidden = torch.from_numpy(base_column([window], "hidden"))
            return lambda part: base.logits(hidden[part])
        if base is None:
            return lambda part: None
        rows = (row for batch in base.logits(window) for row in batch.copy())
        # The two may cut a window into other batches, if only one of them can step back.
        return lambda part: torch.from_numpy(np.stack(list(islice(rows, part.stop - part.start))))
