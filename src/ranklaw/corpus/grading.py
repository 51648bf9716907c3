"""Has an lm-eval task compute and aggregate its own metrics, from our log-likelihoods."""

import copy
import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from ranklaw.corpus.harness import Loaded, as_in_lm_eval
from ranklaw.grades import JACKKNIFE_PARTS, OUR_NAMES, USUAL_GRADING, Aggregation, Grade

Reply = tuple[float, bool]  # A request's log-likelihood, and whether greedy decoding gives it.
Replies = Mapping[tuple[int, int], Reply]  # By document and request.
Aggregate = Callable[[list[Any]], Any]

_USUAL_METRICS = {"acc": "mean", "acc_norm": "mean", "perplexity": "perplexity"}
_MOST_ROUNDS = 60  # Of guessing. Each choice wins equally often, among up to six.
_FIX = "Check its process_results and its metric_list, and try it in lm-eval itself."


@dataclass(frozen=True)
class Example:
    document: int
    requests: list[Any]
    choices: list[str]
    right: list[int]


class Grader:
    """It grades made-up replies at once, so that a broken task stops before any model runs."""

    def __init__(self, loaded: Loaded, examples: dict[str, list[Example]]) -> None:
        self._name = loaded.name
        _ask_for_both_accuracies(list(loaded.tasks.values()))
        with as_in_lm_eval(f"compute the metrics of {self._name}", _FIX):
            self._tasks = [
                _Task(name, task, examples[name], loaded.by_size)
                for name, task in loaded.tasks.items()
            ]
            self.metrics = list(dict.fromkeys(m for task in self._tasks for m in task.chances))
            self.fingerprint = USUAL_GRADING
            if not all(task.is_usual() for task in self._tasks):
                rules = [loaded.by_size, *(task.definition() for task in self._tasks)]
                self.fingerprint = hashlib.sha256(json.dumps(rules).encode()).hexdigest()

    def of_first(self, documents: int) -> "Grader":
        grader = copy.copy(self)
        with as_in_lm_eval(f"compute the metrics of {self._name}", _FIX):
            grader._tasks = list(filter(None, (task.of_first(documents) for task in self._tasks)))
        return grader

    def grade(self, replies: Replies) -> list[Grade]:
        with as_in_lm_eval(f"compute the metrics of {self._name}", _FIX):
            return [grade for task in self._tasks for grade in task.grade(replies)]

    def prefers_higher(self, metric: str) -> bool | None:
        return next(t.prefers_higher(metric) for t in self._tasks if metric in t.chances)


class _Task:
    def __init__(
        self, name: str, task: Any, examples: list[Example], by_size: dict[str, bool]
    ) -> None:
        self._name, self._task, self._examples, self._by_size = name, task, examples, by_size
        self._has_own_rule = callable(task.config.process_results)
        self.chances = self._guess()

    def of_first(self, documents: int) -> "_Task | None":
        kept = [example for example in self._examples if example.document < documents]
        return _Task(self._name, self._task, kept, self._by_size) if kept else None

    def is_usual(self) -> bool:
        return (
            not (self._has_own_rule or self._task.config.filter_list)
            and all(self._by_size.values())
            and all(len(example.right) <= 1 for example in self._examples)
            and all(_USUAL_METRICS.get(m) == self._aggregation(m)[0] for m in self.chances)
        )

    def definition(self) -> list[str]:
        config = self._task.dump_config()
        return [str(config.get(key)) for key in ("metric_list", "process_results")]

    def prefers_higher(self, metric: str) -> bool | None:
        stated = self._task.higher_is_better().get(_without_filter(metric))
        return (metric in OUR_NAMES or None) if stated is None else bool(stated)

    def grade(self, replies: Replies) -> list[Grade]:
        by_metric: dict[str, dict[int, Any]] = defaultdict(dict)
        for example in self._examples:
            # An empty text has no token to score.
            own = [replies.get((example.document, r.idx), (0.0, True)) for r in example.requests]
            for metric, result in self._results(example, own).items():
                by_metric[metric][example.document] = result
        size = max(map(len, by_metric.values()), default=0)
        return [self._grade(metric, results, size) for metric, results in by_metric.items()]

    def _grade(self, metric: str, by_document: dict[int, Any], size: int) -> Grade:
        (kind, aggregate), results = self._aggregation(metric), list(by_document.values())
        is_by_size = self._by_size.get(_without_filter(metric), all(self._by_size.values()))
        value = float(aggregate(results))
        return Grade(
            task=self._name,
            metric=metric,
            aggregation=kind,
            value=value,
            higher_is_better=self.prefers_higher(metric),
            chance=self.chances.get(metric),
            size=size if is_by_size else None,
            documents=list(by_document),
            results=results,
            jackknife=_jackknife(aggregate, results, value) if kind == "own" else [],
        )

    def _results(self, example: Example, replies: Sequence[Reply]) -> dict[str, Any]:
        """Where a task has several filters, a metric's name ends in each, as lm-eval prints it."""
        requests, filters = example.requests, self._task._filters
        for request, reply in zip(requests, replies, strict=True):
            is_rolling = request.request_type == "loglikelihood_rolling"
            request.resps = [reply[0] if is_rolling else reply] * request.repeats
        results = {}
        for pipeline in filters:
            pipeline.apply(requests)
            filtered = [request.filtered_resps[pipeline.name] for request in requests]
            ending = f",{pipeline.name}" if len(filters) > 1 else ""
            for metric, result in self._task.process_results(requests[0].doc, filtered).items():
                results[metric + ending] = result
        return results

    def _aggregation(self, metric: str) -> tuple[Aggregation, Aggregate]:
        from lm_eval.api.registry import get_aggregation

        aggregate = self._task.aggregation().get(_without_filter(metric), get_aggregation("mean"))
        kinds: tuple[Aggregation, ...] = get_args(Aggregation)
        known = (kind for kind in kinds if kind != "own" and aggregate is get_aggregation(kind))
        return next(known, "own"), aggregate

    def _guess(self) -> dict[str, float | None]:
        """Each metric's value where every choice wins equally often."""
        outcomes: dict[Hashable, list[dict[str, Any]]] = {}
        by_example = []
        for example in self._examples:
            # By lm-eval's own rule, only the number of choices and the right ones matter.
            key = example.document if self._has_own_rule else (len(example.choices), *example.right)
            if key not in outcomes:
                winners = range(len(example.choices) or 1)
                outcomes[key] = [self._results(example, _guessed(example, w)) for w in winners]
            by_example.append(outcomes[key])
        rounds = min(math.lcm(*map(len, by_example)), _MOST_ROUNDS)
        values = defaultdict(list)
        for shift in range(rounds):
            results = defaultdict(list)
            for number, own in enumerate(by_example):
                for metric, result in own[(number + shift) % len(own)].items():
                    results[metric].append(result)
            for metric, listed in results.items():
                values[metric].append(float(self._aggregation(metric)[1](listed)))
        has_choices = bool(self._examples[0].choices)
        return {m: sum(own) / len(own) if has_choices else None for m, own in values.items()}


def _ask_for_both_accuracies(tasks: list[Any]) -> None:
    """lm-eval computes both, and returns those listed. A group's is of the tasks that list it."""
    usual = [
        t for t in tasks if t.OUTPUT_TYPE == "multiple_choice" and not t.config.process_results
    ]
    for metric in OUR_NAMES:
        if not any(metric in task._metric_fn_list for task in tasks):
            for task in usual:
                task._metric_fn_list[metric] = None


def _guessed(example: Example, winner: int) -> list[Reply]:
    """The winner is certain, whatever its length, and the others follow it in turn."""
    count = len(example.choices)
    likelihoods = [-1e-9 - 30.0 * ((index - winner) % count) for index in range(count)]
    likelihoods += [-1.0] * (len(example.requests) - count)
    return [(likelihood, False) for likelihood in likelihoods]


def _jackknife(aggregate: Aggregate, results: list[Any], value: float) -> list[float | None]:
    parts = min(len(results), JACKKNIFE_PARTS)
    try:
        return [
            float(aggregate([result for n, result in enumerate(results) if n % parts != part]))
            - value
            for part in range(parts)
        ]
    except Exception:  # Some take only the whole test set. They get no interval.
        return []


def _without_filter(metric: str) -> str:
    return metric.partition(",")[0]
