"""Any module or function from a batch of ids to logits."""

import math
import secrets
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ranklaw.errors import RanklawError, first_line, note
from ranklaw.options.defaults import TEXT_CONTEXT
from ranklaw.scoring.engines.hf.precision import full_float32, in_float32
from ranklaw.scoring.engines.memory.anatomy import Anatomy
from ranklaw.scoring.engines.memory.forward import find_forward
from ranklaw.scoring.engines.memory.state import digest_of_weights, uncompiled
from ranklaw.scoring.engines.memory.trials import Ids, Trials
from ranklaw.scoring.kernels.choice import reduced
from ranklaw.scoring.run.batches import Abilities, Batch, plan_batches
from ranklaw.scoring.run.scores import Scores, ScoreShards, join
from ranklaw.scoring.text.context import ContextLimit
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.window import Window
from ranklaw.store import ModelInfo, Settings
from ranklaw.store.manifest import fingerprint

_MOST_BATCH_TOKENS = 4096
_CPU_BATCH_LOGITS, _GPU_BATCH_LOGITS = 1 << 25, 1 << 28


class AnyModel:
    engine = "python"

    def __init__(self, model: Any, context: int | None) -> None:
        self._anatomy = anatomy = Anatomy(model)
        with _exactly(), anatomy.watching():
            longest = context or min(anatomy.stated_limit or TEXT_CONTEXT, TEXT_CONTEXT)
            self._forward, self._vocabulary = find_forward(model, longest)
        if anatomy.ends_in_hidden_states(self._vocabulary):
            raise RanklawError("The model gives hidden states. Give it with its output head.")
        self.module, self.dtype = anatomy.modules, anatomy.dtype
        self._kind = type(anatomy.modules[0]).__name__ if anatomy.modules else "function"
        if most := self._forward.only_width or anatomy.positions:
            self.limit = ContextLimit(min(most, anatomy.stated_limit or most), most)
        else:
            self.limit = ContextLimit(anatomy.stated_limit, math.inf)
        self._width = context or min(self.limit.stated or TEXT_CONTEXT, TEXT_CONTEXT)

    @contextmanager
    def running(self) -> Iterator[None]:
        head = self._anatomy.head(self._vocabulary)
        with _exactly(), ExitStack() as stack:
            if head and self.dtype.itemsize < 4:
                stack.enter_context(in_float32(head))
            yield

    def scorer(self, name: str, settings: Settings) -> ScoreShards:
        trials = self._trials()
        trials.check()
        on_cpu = self._forward.device in (None, torch.device("cpu"))
        logits = _CPU_BATCH_LOGITS if on_cpu else _GPU_BATCH_LOGITS
        batch_tokens = min(_MOST_BATCH_TOKENS, logits // self._vocabulary)
        may_pad = bool(trials.is_unmoved_by_padding())
        if batch_tokens < 2 * self._width:  # The trial with two rows would not fit.
            batch_tokens = 1
        elif not (may_pad and trials.is_unmoved_by_other_rows()):
            note("Padding or other rows change what the model gives, so each window runs alone.")
            batch_tokens = 1

        def score(shards: Iterable[list[Window]]) -> Generator[Scores, None, None]:
            for windows in shards:
                by_window: dict[int, Scores] = {}
                for batch in plan_batches(windows, batch_tokens, Abilities()):
                    by_window |= self._scores(batch, windows, may_pad)
                yield join([by_window[index] for index in range(len(windows))])

        return score

    def described(self, tokenizer: Tokenizer, name: str, family: str | None) -> ModelInfo:
        params, total_params, head_params = self._anatomy.sizes(self._vocabulary)
        weights = secrets.token_hex(32)  # Nothing shows whether a bare function has changed.
        if total_params:  # Its code may have changed too, which its logits would show.
            behaviour = self._trials().sample.double().tolist()
            weights = fingerprint(digest_of_weights(self.module), behaviour)
        return ModelInfo(
            name=name,
            family=family or f"{self._kind}-{tokenizer.fingerprint[:6]}",
            source="memory",
            architecture=self._kind,
            weights=weights,
            tokenizer=tokenizer.fingerprint,
            params=params,
            total_params=total_params,
            vocab_size=self._vocabulary,
            head_params=head_params,
            sampler={},
        )

    def _trials(self) -> Trials:
        return Trials(self._logits, self._width, self._vocabulary, self.dtype)

    def _logits(self, ids: Ids, width: int = 0) -> Tensor:
        """Rows are padded up to `width`."""
        padding = max(self._forward.only_width or width, ids.shape[1]) - ids.shape[1]
        try:
            return self._forward(np.pad(ids, [(0, 0), (0, padding)]))
        except RanklawError:
            raise
        except Exception as error:
            raise RanklawError(
                f"The model fails on {len(ids)} row(s) of {ids.shape[1]} tokens "
                f"({type(error).__name__}: {first_line(error)}). If it reads fewer, give `context`."
            ) from error

    def _scores(self, batch: Batch, windows: list[Window], may_pad: bool) -> dict[int, Scores]:
        width = batch.ids.shape[1]
        # JAX compiles each new shape, so a function of arrays gets few.
        is_rounded = may_pad and self._forward.device is None
        rounded = min(1 << (width - 1).bit_length(), self._width) if is_rounded else 0
        logits, scores = self._logits(batch.ids, rounded), {}
        for row, index in zip(logits, batch.windows, strict=True):
            window = windows[index]
            columns = reduced(row, window.places - 1, window.target_ids)
            scores[index] = {name: column.cpu().numpy() for name, column in columns.items()}
            if not np.isfinite(scores[index]["logprob"]).all():
                raise RanklawError(
                    f"In document {window.document_id}, the model gives NaN, or no chance at all "
                    "to a true token. Check its weights, and which tokens it masks."
                )
        return scores


@contextmanager
def _exactly() -> Iterator[None]:
    with ExitStack() as stack:
        for context in torch.no_grad(), full_float32(), uncompiled():
            stack.enter_context(context)
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        for kind in "cpu", *([accelerator.type] if accelerator else []):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield
