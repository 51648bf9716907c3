"""Measures a model while transformers' Trainer trains it."""

import inspect
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ranklaw.analysis.measures.choices import choices
from ranklaw.analysis.measures.metrics import metrics
from ranklaw.api.training import in_memory
from ranklaw.errors import RanklawError, note
from ranklaw.options.corpus import Corpora
from ranklaw.options.defaults import DEFAULT_CORPUS, DEFAULT_KS, DEFAULT_STORE
from ranklaw.options.scoring import ScoringOptions
from ranklaw.results import whole_numbers
from ranklaw.store.listing import Store
from ranklaw.store.measurement import Measurement

_USUAL_TIMES = 10


class TrainerCallback:
    """`Trainer(..., callbacks=[ranklaw.TrainerCallback("held_out.jsonl", "store")])`

    It logs RBP, cross-entropy, bits per byte and any accuracy through the trainer's loggers, and
    stores each measurement with its step and training tokens. Training is not affected.

    Args:
        corpus: As for `score`. `task:NAME` is one of lm-eval's tasks.
        out: The store's folder.
        every: The steps between measurements. By default they go with the trainer's evaluations,
            or without those come ten times in the run. The last step is always measured.
        tokenizer: By default the trainer's `processing_class`.
        name: Of the run in the store. By default that of the trainer's `output_dir`.
        family: By default the run's name. Give the seeds or the sizes of a recipe the same one.
    """

    def __init__(
        self,
        corpus: Corpora = DEFAULT_CORPUS,
        out: Store = DEFAULT_STORE,
        k: int | Iterable[int] = DEFAULT_KS,
        *,
        every: int | None = None,
        tokenizer: Any = None,
        name: str | None = None,
        family: str | None = None,
        context: int | None = None,
        stride: int | None = None,
        truncate: bool = False,
        plain: bool = False,
    ) -> None:
        self._corpus, self._out, self._ks = corpus, Path(out), whole_numbers(k, "k")
        self._every = None if every is None else whole_numbers(every, "every")[0]
        self._tokenizer, self._name, self._family = tokenizer, name, family
        self._options = ScoringOptions(context, stride, truncate, plain=plain)

    def __getattr__(self, name: str) -> Callable[..., None]:
        """Ignores the other events. A subclass of transformers' own would import torch early."""
        if not name.startswith("on_"):
            raise AttributeError(name)
        return lambda *args, **keywords: None

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        tokenizer = self._tokenizer or parts.get("processing_class")
        if tokenizer is None:
            raise RanklawError(
                "The callback has no tokenizer. Give the Trainer its processing_class, or the "
                "callback a tokenizer."
            )
        tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # A processor holds one.
        self._scorer = in_memory(parts["model"], tokenizer, self._corpus, self._options)
        self._scorer.read_corpora()
        self._last_step = state.global_step
        self._has_tokens = state.global_step == 0 or state.num_input_tokens_seen > 0
        if not self._has_tokens:
            note("The run did not count its tokens before this resume, so only steps are stored.")
        elif args.include_num_input_tokens_seen in ("no", False):
            args.include_num_input_tokens_seen = "non_padding"
        # Callbacks are not handed the loggers, but the one that calls this holds them.
        self._loggers = inspect.stack(0)[1].frame.f_locals["self"]

    def on_step_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        every = self._every
        if every is None and args.eval_strategy == "no":
            every = -(-state.max_steps // _USUAL_TIMES)
        is_last = state.global_step >= state.max_steps or control.should_training_stop
        if (
            is_last
            or (every and state.global_step % every == 0)
            or (not every and control.should_evaluate)
        ):
            self._measure(args, state, control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if control.should_training_stop or (self._every is None and control.should_evaluate):
            self._measure(args, state, control)

    def _measure(self, args: Any, state: Any, control: Any) -> None:
        if state.global_step == self._last_step:
            return
        step = self._last_step = state.global_step
        run = self._name or Path(args.output_dir).resolve().name
        logs = self._scorer.measure(
            self._out,
            self._logs,
            together=True,
            name=f"{run}/checkpoint-{step}",
            family=self._family or run,
            step=step,
            training_tokens=int(state.num_input_tokens_seen) if self._has_tokens else None,
        )
        state.log_history.append({**logs, "epoch": state.epoch, "step": step})
        # Trainer.log would cancel this step's own log of the training loss.
        self._loggers.call_event("on_log", args, state, control, logs=logs)

    def _logs(self, measured: list[Measurement]) -> dict[str, float]:
        logs: dict[str, float] = {}
        for measurement in measured:
            rows = metrics(measurement.folder, self._ks)
            values: dict[str, float | None] = {f"rbp_{row.k}": row.rbp for row in rows}
            values |= {
                "cross_entropy": rows[0].cross_entropy,
                "bits_per_byte": rows[0].bits_per_byte,
            }
            if "choice" in measurement.manifest.columns:
                (row,) = choices(measurement.folder)
                values |= {"accuracy": row.accuracy, "accuracy_norm": row.accuracy_norm}
            corpus = re.sub(r"[^\w.-]", "_", measurement.manifest.corpus.name)  # MLflow is strict.
            logs |= {
                f"eval_{corpus}_{key}": value for key, value in values.items() if value is not None
            }
        return logs
