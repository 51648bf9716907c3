"""Measures a model while transformers' Trainer trains it."""

import math
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ranklaw.api import logged, trainer_parts
from ranklaw.api.recording import Recorder, in_python_terms, only_warning
from ranklaw.api.training import in_memory
from ranklaw.errors import RanklawError, note
from ranklaw.options.corpus import Corpora
from ranklaw.options.defaults import DEFAULT_CORPUS, DEFAULT_KS, DEFAULT_STORE
from ranklaw.options.reading import Store
from ranklaw.options.scoring import ScoringOptions
from ranklaw.results import whole_numbers
from ranklaw.store.manifest import fingerprint
from ranklaw.store.runs import claim_name

if TYPE_CHECKING:
    from ranklaw.scoring.engines.memory.in_memory import InMemory

_USUAL_TIMES = 10
# Under these, each checkpoint's trainer_state.json remembers the run's name and what it measured.
_NAMES_KEY, _TEXTS_KEY = "ranklaw runs", "ranklaw corpora"


class TrainerCallback:
    """`Trainer(..., callbacks=[ranklaw.TrainerCallback("held_out.jsonl", "store")])`

    It logs RBP, cross-entropy, bits per byte and a task's metrics through the trainer's loggers,
    and stores each measurement with its step and training tokens. `metric_for_best_model` may name
    any of them. Once training has begun, a fault in measuring is a warning.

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
        self._recorder = Recorder(Path(out).absolute(), whole_numbers(k, "k"), family)
        self._every = None if every is None else whole_numbers(every, "every")[0]
        self._corpus, self._tokenizer, self._name = corpus, tokenizer, name
        self._options = ScoringOptions(context, stride, truncate, plain=plain)
        self._scorer: InMemory | None = None
        self._run: str | None = None  # None outside training.
        self._figures: dict[str, float] = {}  # Those of the step that was measured last.
        self._keys: logged.Keys = {}
        self._best_key: str | None = None
        self._counting_hook: Any = None

    def __getattr__(self, name: str) -> Callable[..., None]:
        """Ignores the other events. A subclass of transformers' own would import torch early."""
        if not name.startswith("on_"):
            raise AttributeError(name)
        return lambda *args, **keywords: None

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        """All that can be checked is checked here, where stopping costs nothing."""
        with in_python_terms():
            trainer_parts.check_weights_are_whole(parts["model"])
            scorer = self._scorer_for(parts)
            scorer.try_out(together=True)
            self._keys = scorer.on_first_rank(
                lambda: logged.keys_of(scorer.samples, self._recorder.ks)
            )
            self._check_keys_are_ours_alone()
            self._best_key = logged.best_key(args, self._keys, self._siblings())
            self._check_same_text(state, scorer)
            self._run = self._name_run(args, state, scorer)
        self._measured_at = self._evaluated_at = -1
        self._control = control
        self._batch_size = (
            args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        )
        if not trainer_parts.all_callbacks():
            note("The trainer's loggers cannot be reached, so the figures go only to its history.")
        self._has_tokens = state.global_step == 0 or state.num_input_tokens_seen > 0
        if not self._has_tokens:
            note("The run did not count its tokens before this resume, so only steps are stored.")
        elif args.include_num_input_tokens_seen in ("no", False):
            tokenizer = parts.get("processing_class")
            self._counting_hook = trainer_parts.count_tokens(args, parts["model"], tokenizer)

    def on_step_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if self._counting_hook:
            self._counting_hook.remove()
        if self._is_due(args, state, control) and not control.should_evaluate:
            self._measure_between_evaluations(args, state, control, parts)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if control.should_training_stop and not control.should_evaluate:
            self._measure_between_evaluations(args, state, control, parts)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any, **parts: Any) -> None:
        """An evaluation's results pass through here on their way to all that decides by them."""
        if any(key.startswith("eval_") and key.endswith("_runtime") for key in logs):
            self._join_evaluation(args, state, control, logs, parts)

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any, **parts: Any) -> None:
        if self._run is not None and self._evaluated_at != state.global_step:  # It was not logged.
            self._join_evaluation(args, state, control, metrics, parts)

    def on_train_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._run = None

    def _join_evaluation(self, args: Any, state: Any, control: Any, logs: Any, parts: Any) -> None:
        if self._run is None:  # The weights may be those of any checkpoint, so nothing is stored.
            is_new, self._figures = True, self._measure(state, parts)
        else:
            self._evaluated_at = state.global_step
            if self._every and not (self._best_key or self._is_due(args, state, control)):
                return
            if is_new := self._measured_at != state.global_step:
                self._measured_at, self._figures = state.global_step, self._measure(state, parts)
        logs.update(self._figures)
        if is_new:
            # Later callbacks find them in `logs`.
            callbacks = trainer_parts.all_callbacks()
            earlier = callbacks[: callbacks.index(self)] if self in callbacks else callbacks
            self._log(earlier, args, state, control, parts)

    def _measure_between_evaluations(self, args: Any, state: Any, control: Any, parts: Any) -> None:
        if self._measured_at == state.global_step:
            return
        self._measured_at, self._figures = state.global_step, {}
        has_switched = self._evaluated_at == state.global_step
        switching = nullcontext if has_switched else trainer_parts.evaluation_weights
        with only_warning(f"measure step {state.global_step}"), switching(parts.get("optimizer")):
            self._figures = self._measure(state, parts)
        if self._figures:
            # Trainer.log would cancel this step's own log of the training loss.
            self._log(trainer_parts.all_callbacks(), args, state, control, parts)

    def _log(self, callbacks: Any, args: Any, state: Any, control: Any, parts: Any) -> None:
        step, history = state.global_step, state.log_history
        if not (history and history[-1].get("step") == step):
            history.append({"epoch": state.epoch, "step": step})
        history[-1].update(self._figures)
        for callback in callbacks:
            with only_warning(f"log step {state.global_step} to {type(callback).__name__}"):
                callback.on_log(args, state, control, logs=dict(self._figures), **parts)

    def _is_due(self, args: Any, state: Any, control: Any) -> bool:
        every = self._every
        if every is None and args.eval_strategy == "no":
            every = math.ceil(state.max_steps / _USUAL_TIMES)
        is_last = state.global_step >= state.max_steps or control.should_training_stop
        return bool(is_last or (every and state.global_step % every == 0))

    def _measure(self, state: Any, parts: Any) -> dict[str, float]:
        """A figure that the trainer decides by is NaN where it is unknown, which is never best."""
        step, unknown = state.global_step, {self._best_key: math.nan} if self._best_key else {}
        with only_warning(f"measure step {step}"):
            scorer = self._scorer_for(parts)
            training = {} if self._run is None else self._training(state, parts)
            return unknown | self._recorder.figures(scorer, True, self._run, step, **training)
        return unknown

    def _training(self, state: Any, parts: Any) -> dict[str, Any]:
        is_ending = self._control.should_training_stop
        return {
            "training_tokens": int(state.num_input_tokens_seen) if self._has_tokens else None,
            "learning_rates": trainer_parts.learning_rates(
                parts.get("lr_scheduler"), state, is_ending
            ),
            "batch_size": self._batch_size,
        }

    def _scorer_for(self, parts: Any) -> "InMemory":
        """The corpus is read once, even if a search over settings brings a new model."""
        tokenizer = self._tokenizer or parts.get("processing_class")
        tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # A processor holds one.
        if self._scorer is None:
            self._scorer = in_memory(parts["model"], tokenizer, self._corpus, self._options)
        self._scorer.use(parts["model"])
        return self._scorer

    def _siblings(self) -> list["TrainerCallback"]:
        callbacks = trainer_parts.all_callbacks()
        return [one for one in callbacks if isinstance(one, TrainerCallback) and one is not self]

    def _check_keys_are_ours_alone(self) -> None:
        for prefix in (prefix for other in self._siblings() for prefix in other._keys):
            if prefix in self._keys:
                raise RanklawError(
                    f"Two callbacks would log {prefix}*. Give each its own Corpus(..., name=...)."
                )

    def _check_same_text(self, state: Any, scorer: "InMemory") -> None:
        """A figure on other text cannot be set against the best so far."""
        texts = scorer.on_first_rank(lambda: {s.name: s.fingerprint[:12] for s in scorer.samples})
        earlier = state.stateful_callbacks.setdefault(_TEXTS_KEY, {})
        for name, text in texts.items():
            if earlier.get(name, text) == text:
                continue
            if self._best_key:
                raise RanklawError(
                    f"{name} has changed since the checkpoint, so {self._best_key} would not "
                    "compare with its best so far. Restore it, or give it a new name."
                )
            note(f"{name} has changed since the checkpoint, so its figures start anew.")
        earlier.update(texts)

    def _name_run(self, args: Any, state: Any, scorer: "InMemory") -> str:
        """A resumed run keeps its name, unless it goes on in another folder."""
        folder = Path(args.output_dir).resolve()
        wanted = self._name or folder.name
        names = state.stateful_callbacks.setdefault(_NAMES_KEY, {})
        key = fingerprint(self._name or str(folder))[:12]

        def claim() -> str:
            self._recorder.check_store()
            if key in names:
                return names[key]
            return claim_name(self._recorder.store, wanted, str(folder), state.global_step > 0)

        names[key] = scorer.on_first_rank(claim)
        if names[key] != wanted and not state.global_step:
            note(
                f"{self._recorder.store} has a run named {wanted}, so this one is called "
                f"{names[key]}."
            )
        return names[key]
