"""Runs one loaded model over windows: batches, threads, and recovery from a full device."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ranklaw.errors import RanklawError, note
from ranklaw.scoring.engines.hf import adapters, probing
from ranklaw.scoring.engines.hf.devices import enter_device, fetched, sent
from ranklaw.scoring.engines.hf.precision import float32_head, full_float32
from ranklaw.scoring.engines.hf.trunk import Trunk
from ranklaw.scoring.kernels import rows
from ranklaw.scoring.kernels.choice import kernel_for
from ranklaw.scoring.kernels.head import Reference
from ranklaw.scoring.kernels.portable import Columns, Kernel, joined
from ranklaw.scoring.run.batches import Abilities, Batch, is_worth_sharing, plan_batches
from ranklaw.scoring.run.engine import ALONE, Role
from ranklaw.scoring.run.scores import Scores, base_column, join, split
from ranklaw.scoring.text.window import Window
from ranklaw.store.manifest import Settings

# Tokens per batch, padding included.
CPU_BATCH_TOKENS = 1024
GPU_BATCH_TOKENS = 16384
_CPU = torch.device("cpu")

# For some windows of a shard: their places in it, and a call that waits for their scores.
_Started = list[tuple[list[int], Callable[[], Scores]]]


class Scorer:
    """Scores with a model that is in evaluation mode. It leaves no hook behind."""

    def __init__(self, model: Any, name: str, settings: Settings, role: Role = ALONE) -> None:
        self._model, self._name, self._keep_top = model, name, settings.keep_top
        self._is_base = role.is_base
        self._device = next((p.device for p in model.parameters() if not p.is_meta), _CPU)
        ids = probing.probe_ids(model, settings.context)
        with torch.no_grad(), full_float32(), torch.autocast(self._device.type, enabled=False):
            probing.check_model(model, ids, name)
            found = None if settings.plain else probing.find_head(model, ids)
            self.kernel = kernel_for(found, name) if found else None
            base = role.reference
            self._base_kernel = self._kernel_of_base(base) if isinstance(base, Reference) else None
        self.reference = found
        if self._is_base and not found:
            raise RanklawError(
                f"Divergence keeps the base's output head, and that of {name} cannot be taken "
                "apart. Drop --plain, and use a base whose head is neither offloaded nor quantised."
            )
        self._trunk = Trunk(model, self._device)
        self.abilities, self._has_probed = Abilities(), False
        on_cpu = self._device == _CPU
        self._batch_tokens = CPU_BATCH_TOKENS if on_cpu else GPU_BATCH_TOKENS
        # Small products use several cores badly, so on a CPU each core takes its own batch.
        self._is_parallel, self._may_share = on_cpu, True
        if not found and not settings.plain:
            note(
                f"{name} has an output head that cannot be tiled, so its own logits are used. "
                "That is slower, and takes more memory."
            )
        if getattr(model, "is_loaded_in_8bit", False):
            note(
                f"{name} has 8-bit layers, whose ranks depend on the batch. "
                "Each window is scored on its own."
            )
        if not found or _changes_while_running(model):
            self._batch_tokens, self._is_parallel, self._may_share = 1, False, False

    def score(
        self, shards: Iterable[list[Window]], cores: int | None = None
    ) -> Generator[Scores, None, None]:
        """The scores of each shard's targets. Batches never span shards, so resuming is exact."""
        with ExitStack() as stack:
            stack.enter_context(full_float32())
            at_head = probing.stopped_at_head if self.kernel else float32_head
            stack.enter_context(at_head(self._model))
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            cores = cores or torch.get_num_threads()
            threads, each = (cores, 1) if self._is_parallel else (1, cores)
            pool = ThreadPoolExecutor(threads, "ranklaw", self._start_thread, (each,))
            stack.callback(pool.shutdown, cancel_futures=True)

            def submit(work: Callable[..., Any], *arguments: Any) -> Future[Any]:
                return pool.submit(copy_context().run, work, *arguments)

            queued: deque[tuple[list[Window], list[Future[_Started]]]] = deque()
            for windows in shards:
                if self._may_share and not self._has_probed and is_worth_sharing(windows):
                    submit(self._probe).result()
                batches = plan_batches(windows, self._batch_tokens, self.abilities)
                queued.append((windows, [submit(self._start, each, windows) for each in batches]))
                # Wait for a shard only once later ones can keep every thread busy.
                while sum(len(later) for _, later in list(queued)[1:]) >= threads:
                    yield self._collect(*queued.popleft())
            for shard in queued:
                yield self._collect(*shard)

    def _kernel_of_base(self, base: Reference) -> Kernel:
        device = self.kernel.head.weight.device if self.kernel else self._device
        return kernel_for(base.to(device), "The base")

    def _start_thread(self, cores: int) -> None:
        torch.set_num_threads(cores)
        torch.set_grad_enabled(False)
        enter_device(self._device)

    def _probe(self) -> None:
        self.abilities, self._has_probed = self._trunk.abilities(), True
        if self.abilities == Abilities():
            self._stop_sharing()

    def _stop_sharing(self) -> None:
        self.abilities, self._may_share = Abilities(), False
        note(
            f"{self._name} cannot go on exactly from text that it has read before, so it reads "
            "shots and prompts anew for each example and choice. That is slower."
        )

    def _start(self, batch: Batch, shard: list[Window]) -> _Started:
        windows = [shard[index] for index in batch.windows]
        is_alone = len(batch.ids) == 1 and not batch.is_shared  # Choices of one token share a row.
        may_fit = is_alone or batch.is_shared or batch.ids.size <= self._batch_tokens
        try:
            if may_fit and (columns := self._run(batch, windows)) is not None:
                return [(batch.windows, fetched(columns))]
        except RuntimeError as error:
            if "out of memory" not in str(error):  # MPS has no exception class for it.
                raise
            if is_alone:
                raise RanklawError(
                    f"{self._name} runs out of device memory on a single window. "
                    "Lower --context, or use --dtype bfloat16 or --device cpu."
                ) from None
            self._batch_tokens = min(self._batch_tokens, batch.ids.size) // 2
            note(f"{self._name} ran out of device memory, and goes on with smaller batches.")
        return [
            ([batch.windows[index] for index in places], wait)
            for smaller in plan_batches(windows, self._batch_tokens, Abilities())
            for places, wait in self._start(smaller, windows)
        ]

    def _run(self, batch: Batch, windows: list[Window]) -> Columns | None:
        """None if the batch shares text, and that has turned out to change the model's output."""
        if batch.is_shared and not self._may_share:
            return None
        if _has_dynamic_rope(self._model):  # It keeps the last window's scale, until a short one.
            forward = probing.head_input if self.kernel else probing.own_logits
            forward(self._model, torch.from_numpy(batch.ids[:1, :1]))
        if self.kernel is None:
            logits = probing.own_logits(self._model, torch.from_numpy(batch.ids))[0]
            logits = logits[sent(batch.sources[0], logits.device)]
            return self._columns(windows, logits, Tensor.float, logits.shape[1])
        if (hidden := self._trunk.checked_hidden(batch, windows)) is None:
            self._stop_sharing()
            return None
        weight = self.kernel.head.weight
        hidden = hidden.to(weight.device)
        columns = self._columns(windows, hidden, self.kernel.logits, len(weight))
        return columns | ({"hidden": hidden.float()} if self._is_base else {})

    def _columns(
        self,
        windows: list[Window],
        outputs: Tensor,
        logits_of: Callable[[Tensor], Tensor],
        vocabulary: int,
    ) -> Columns:
        """`outputs` is the head's input for each target, or else the model's own logits."""
        device, base = outputs.device, self._base_kernel
        targets = sent(np.concatenate([window.target_ids for window in windows]), device).long()
        if self.kernel and not base and not self._keep_top:
            return self.kernel.score(outputs, targets)
        kind, parts = type(self.kernel) if self.kernel else Kernel, []
        base_hidden = sent(base_column(windows, "hidden"), device) if base else outputs
        for part in rows.blocks(len(targets), vocabulary, outputs.is_cpu):
            logits = logits_of(outputs[part])
            base_logits = base.logits(base_hidden[part]) if base else None
            parts.append(rows.score_rows(kind, logits, targets[part], base_logits, self._keep_top))
        return joined(parts)

    def _collect(self, windows: list[Window], batches: list[Future[_Started]]) -> Scores:
        by_window: dict[int, Scores] = {}
        for places, wait in (part for batch in batches for part in batch.result()):
            sizes = [windows[index].targets for index in places]
            by_window.update(zip(places, split(wait(), sizes), strict=True))
        scores = join([by_window[index] for index in range(len(windows))])
        if not np.isfinite(scores["logprob"]).all():
            dtype = str(self._model.dtype).removeprefix("torch.")
            raise RanklawError(
                f"{self._name} gives NaN or infinite logits in {dtype}, so it has no ranks. "
                "Use --dtype float32. If that fails too, its weights are broken."
            )
        return scores


def _changes_while_running(model: Any) -> bool:
    """Some layers follow what the batch holds, and offloaded ones come and go."""
    is_offloaded = any(parameter.is_meta for parameter in model.parameters())
    is_8_bit = getattr(model, "is_loaded_in_8bit", False)
    return _has_dynamic_rope(model) or is_offloaded or is_8_bit or not adapters.is_stateless(model)


def _has_dynamic_rope(model: Any) -> bool:
    rope = str(getattr(model.config.get_text_config(), "rope_parameters", ""))
    return "dynamic" in rope or "longrope" in rope
