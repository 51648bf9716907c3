"""lm-eval's tasks as rendered examples. The prompts, the shots and the split are its own."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from ranklaw.corpus import harness
from ranklaw.corpus.conversations import chat_document
from ranklaw.corpus.documents import Conversation, Document, labelled, with_choices
from ranklaw.corpus.grading import Example, Grader
from ranklaw.errors import RanklawError, listing, note
from ranklaw.options.corpus import Corpus

_SCORABLE = ("multiple_choice", "loglikelihood", "loglikelihood_rolling")


class NamedTask:
    """A task, or a group whose tasks are then the corpus's groups."""

    def __init__(self, corpus: Corpus, is_shuffled: bool) -> None:
        self._corpus = corpus
        fix = "Check its YAML file, and that it has enough examples for the shots."
        with harness.as_in_lm_eval(f"build {corpus.task}", fix):
            loaded = harness.load(str(corpus.task))
            self.name, self._tasks = loaded.name, loaded.tasks
            self._kind = _kind_of(loaded)
            fixed = [name for name, task in self._tasks.items() if task.config.num_fewshot == 0]
            requests = {name: self._requests(task) for name, task in self._tasks.items()}
            sizes = {name: len(own) for name, own in requests.items()}
            self._examples: dict[str, list[Example]] = {name: [] for name in self._tasks}
            self._in_order = []
            for number, (name, index) in enumerate(_order(sizes, is_shuffled, corpus.seed)):
                own = requests[name][index]
                example = Example(number, own, *_choices_of(self._tasks[name], own[0].doc))
                self._examples[name].append(example)
                self._in_order.append((name, example))
        if corpus.shots and fixed:
            note(f"{listing(fixed)} fixes its shots at 0, so it gets none, as in lm-eval.")
        self._check_labels()
        self.grader = Grader(loaded, self._examples)
        self.has_answers = self._kind != "loglikelihood_rolling"
        self.shots = max(task.config.num_fewshot or 0 for task in self._tasks.values())
        self.versions = {name: str(task.VERSION) for name, task in self._tasks.items()}

    def documents(self) -> Iterator[Document]:
        for name, example in self._in_order:
            group, number = name if len(self._tasks) > 1 else None, example.requests[0].doc_id
            label = f"{group}:{number}" if group else str(number)
            yield labelled(self._document(example), label, group, f"{name}, example {number}")

    def _requests(self, task: Any) -> list[list[Any]]:
        """Those of each example."""
        if task.config.num_fewshot != 0 and self._corpus.shots is not None:
            task.set_config("num_fewshot", self._corpus.shots)
        task.set_fewshot_seed(harness.SEED)
        # Each model has its own template, so the messages pass through lm-eval unrendered.
        task.build_all_requests(
            limit=self._corpus.limit,
            apply_chat_template=self._corpus.chat,
            fewshot_as_multiturn=self._corpus.chat,
            chat_template=lambda messages, **_: json.dumps(messages),
        )
        for request in task.instances:
            if not all(isinstance(argument, str) for argument in request.args):
                raise TypeError(f"example {request.doc_id} asks for more than text")
        return [list(own) for _, own in groupby(task.instances, lambda request: request.doc_id)]

    def _check_labels(self) -> None:
        for name, examples in self._examples.items():
            if self._kind == "multiple_choice" and not any(example.right for example in examples):
                raise RanklawError(
                    f"No example of {name} has a target that names one of its choices. Use a split "
                    "that has labels, or check its doc_to_target."
                )

    def _document(self, example: Example) -> Document:
        arguments = [request.args for request in example.requests]
        if self._kind == "loglikelihood_rolling":
            return Document(arguments[0][0], 0, opens_text=True, is_request=True, is_rolling=True)
        if self._kind == "loglikelihood":
            return self._request(*arguments[0])
        # Mutual information asks for each choice a second time, without its prompt.
        texts = example.choices * (len(arguments) // len(example.choices))
        requests = [self._request(*pair) for pair in arguments]
        return with_choices(requests, texts, next(iter(example.right), None))

    def _request(self, context: str, answer: str) -> Document:
        if self._corpus.chat and context:
            asked = chat_document(Conversation(json.loads(context)))
            return replace(asked, text=asked.text + answer, continuation=answer, is_request=True)
        start = len(context.rstrip())  # A space that ends the context is scored with the answer.
        return Document(
            context + answer, start, scores_prompt=False, opens_text=not start, is_request=True
        )


def _order(sizes: dict[str, int], is_shuffled: bool, seed: int) -> list[tuple[str, int]]:
    """Each example's task and index. Shuffled, any beginning has its share of every task."""
    if not is_shuffled:
        return [(name, index) for name, size in sizes.items() for index in range(size)]
    rng = np.random.default_rng(seed)
    turns = [
        (turn / size, name, int(index))
        for name, size in sizes.items()
        for turn, index in enumerate(rng.permutation(size))
    ]
    return [(name, index) for _, name, index in sorted(turns)]


def _kind_of(loaded: harness.Loaded) -> str:
    for name, task in loaded.tasks.items():
        if task.OUTPUT_TYPE not in _SCORABLE or getattr(task, "MULTIMODAL", False):
            raise RanklawError(
                f"{name} generates text or reads images, and ranklaw does neither. It can rank the "
                "reference answers instead: give the task's data as --corpus, with --template and "
                "--answer-field, and ask `ranklaw answers`."
            )
        if getattr(task, "UNSAFE_CODE", False):
            raise RanklawError(
                f"{name} is marked as running unsafe code. Run it in lm-eval itself."
            )
    kinds = {str(task.OUTPUT_TYPE) for task in loaded.tasks.values()}
    if len(kinds) > 1:
        raise RanklawError(
            f"{loaded.name} mixes tasks of the kinds {' and '.join(sorted(kinds))}, which no one "
            f"number sums up. Name them apart: {listing(list(loaded.tasks))}."
        )
    return kinds.pop()


def _choices_of(task: Any, row: Any) -> tuple[list[str], list[int]]:
    """An example's choices, and which of them its target names."""
    if task.OUTPUT_TYPE != "multiple_choice":
        return [], []
    choices = [str(choice) for choice in task.doc_to_choice(row)]
    target = task.doc_to_text(row) if task.multiple_input else task.doc_to_target(row)
    named = [
        choices.index(one) if one in choices else one
        for one in (target if isinstance(target, list) else [target])
    ]
    return choices, [int(index) for index in named if index in range(len(choices))]
