"""Measures a model in a training loop of your own."""

import math
import secrets
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ranklaw.api.recording import Recorder, in_python_terms, only_warning
from ranklaw.api.trainer_parts import check_weights_are_whole, rate_steps
from ranklaw.api.training import in_memory
from ranklaw.errors import RanklawError, note
from ranklaw.options.corpus import Corpora
from ranklaw.options.defaults import DEFAULT_CORPUS, DEFAULT_KS, DEFAULT_STORE
from ranklaw.options.reading import Store
from ranklaw.options.scoring import ScoringOptions
from ranklaw.results import whole_numbers
from ranklaw.store.runs import claim_name, run_to_resume, stored_rates


def _print_figures(figures: dict[str, float], step: int) -> None:
    print(f"step {step}: " + ", ".join(f"{name} {value:.4f}" for name, value in figures.items()))


class Monitor:
    """`monitor = ranklaw.Monitor(model, None, "val.bin", "store")`, then `monitor.measure(step)`.

    It reads the corpus and tries the model at once. After that, a fault in measuring is a warning.
    Under FSDP2 every rank must make both calls. Otherwise only the first rank measures.

    Args:
        model, tokenizer, params: As for `evaluate`.
        name: Of the run. A second run of that name gets a number, unless `resume` says that it is
            the same one.
        family: By default the run's name. Give the seeds or the sizes of a recipe the same one.
        schedule: The planned learning rate of every step, which tells where the run will end.
        log: It is called as `log(figures, step=step)`, as `wandb.log` can be. By default it prints.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any = None,
        corpus: Corpora = DEFAULT_CORPUS,
        out: Store = DEFAULT_STORE,
        k: int | Iterable[int] = DEFAULT_KS,
        *,
        name: str = "run",
        family: str | None = None,
        params: str | int | None = None,
        schedule: Iterable[float] | None = None,
        resume: bool = False,
        log: Callable[..., object] | None = _print_figures,
        context: int | None = None,
        stride: int | None = None,
        truncate: bool = False,
        plain: bool = False,
    ) -> None:
        from ranklaw.scoring.engines.memory.distributed import is_first_rank

        self._recorder = Recorder(Path(out).absolute(), whole_numbers(k, "k"), family)
        self._wanted, self._log = name, log
        self._run: str | None = None  # A new one is named at its first measurement.
        if not isinstance(schedule, Iterable | None):
            raise RanklawError("The schedule is a list, with the learning rate of every step.")
        self._schedule = None if schedule is None else [_rate(rate) for rate in schedule]
        self._is_first = is_first_rank()
        with in_python_terms():
            if hasattr(model, "modules"):
                check_weights_are_whole(model)
            options = ScoringOptions(context, stride, truncate, plain=plain)
            self._scorer = in_memory(model, tokenizer, corpus, options, params)
            self._together = self._scorer.is_sharded
            if self._together or self._is_first:
                size = self._scorer.try_out(self._together)
                self._once(self._recorder.check_store)
                if resume:
                    self._run = self._once(lambda: run_to_resume(Path(out), name, size))

    def measure(
        self, step: int, training_tokens: int | None = None, learning_rate: float | None = None
    ) -> dict[str, float]:
        """Stores, logs and returns the figures after so many steps and tokens of training.

        `learning_rate` is the present one, for a run that has no `schedule`.
        """
        figures: dict[str, float] = {}
        if self._together or self._is_first:
            with only_warning(f"measure step {step}"):
                figures = self._figures(_count(step, "step"), training_tokens, learning_rate)
        if figures and self._log and self._is_first:
            with only_warning(f"log step {step}"):
                self._log(dict(figures), step=step)
        return figures

    def _figures(self, step: int, tokens: Any, rate: Any) -> dict[str, float]:
        run = self._run = self._run or self._once(self._claim)
        training = {
            "training_tokens": None if tokens is None else _count(tokens, "training_tokens"),
            "learning_rates": self._once(lambda: self._rates(run, step, rate)),
        }
        return self._recorder.figures(self._scorer, self._together, run, step, **training)

    def _once(self, work: Callable[[], Any]) -> Any:
        return self._scorer.on_first_rank(work) if self._together else work()

    def _claim(self) -> str:
        store, wanted = self._recorder.store, self._wanted
        name = claim_name(store, wanted, secrets.token_hex(), is_resumed=False)
        if name != wanted:
            note(
                f"{store} has a run named {wanted}, so this one is called {name}. To go on with "
                "a run of the same size, give resume=True."
            )
        return name

    def _rates(self, run: str, step: int, rate: float | None) -> list[tuple[int, float]] | None:
        if planned := self._schedule:
            if rate is not None:
                note("The schedule gives the learning rate, so that of `measure` is not stored.")
            steps = rate_steps(step, max(step, len(planned)))
            return [(at, planned[min(at, len(planned) - 1)]) for at in steps]
        if rate is None:
            return None
        return [*stored_rates(self._recorder.store, run, step), (step, _rate(rate))]


def _count(value: Any, name: str) -> int:
    if isinstance(value, str) or not 0 <= value < math.inf:
        raise RanklawError(f"{name} cannot be {value!r}. Give a number, from 0.")
    return round(float(value))


def _rate(value: Any) -> float:
    if isinstance(value, list | tuple):  # A scheduler gives one for each group of parameters.
        value = value[0]
    if isinstance(value, str) or not 0 <= value < math.inf:
        raise RanklawError(f"A learning rate cannot be {value!r}. Give a number, from 0.")
    return float(value)
