"""lm-eval's tasks as rendered examples. The prompts, the shots and the split are its own."""

import importlib.util
import io
import json
import logging
import random
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from dataclasses import replace
from difflib import get_close_matches
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from ranklaw.corpus.conversations import chat_document
from ranklaw.corpus.documents import Conversation, Document, labelled, with_choices
from ranklaw.errors import RanklawError, first_line, listing, note
from ranklaw.options.corpus import Corpus, Unstated

_SEED = 1234  # lm-eval's default, for the shots and for numpy.
_SCORABLE = ("multiple_choice", "loglikelihood", "loglikelihood_rolling")


class NamedTask:
    """A task, or a group whose tasks are then the corpus's groups."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus, given = corpus, str(corpus.task)
        if not importlib.util.find_spec("lm_eval"):
            raise RanklawError(
                "--task takes its definitions from lm-eval. Install ranklaw's tasks extra: "
                "pip install 'lm-eval>=0.4.13'"
            )
        with _as_in_lm_eval(given):
            self.name, self._tasks = _load(given)
            kinds = {self._kind(name, task) for name, task in self._tasks.items()}
            if len(kinds) > 1:
                raise RanklawError(
                    f"{self.name} mixes tasks of the kinds {' and '.join(sorted(kinds))}, which no "
                    f"one number sums up. Name them apart: {listing(list(self._tasks))}."
                )
            for name, task in self._tasks.items():
                self._build_requests(name, task)
        self.has_answers = kinds != {"loglikelihood_rolling"}
        self.shots = max(task.config.num_fewshot or 0 for task in self._tasks.values())
        self.versions = {name: str(task.VERSION) for name, task in self._tasks.items()}

    def documents(self) -> Iterator[Document]:
        for name, task in self._tasks.items():
            group = name if len(self._tasks) > 1 else None
            for number, requests in groupby(task.instances, lambda request: request.doc_id):
                place = f"{name}, example {number}"
                document = self._document(task, list(requests), place)
                yield labelled(
                    document, f"{group}:{number}" if group else str(number), group, place
                )

    def _kind(self, name: str, task: Any) -> str:
        if task.OUTPUT_TYPE not in _SCORABLE or getattr(task, "MULTIMODAL", False):
            raise RanklawError(
                f"{name} generates text or reads images, and ranklaw does neither. It can rank the "
                "reference answers instead: give the task's data as --corpus, with --template and "
                "--answer-field, and ask `ranklaw answers`."
            )
        if callable(task.config.process_results) and task.OUTPUT_TYPE == "multiple_choice":
            note(
                f"{name} computes a metric of its own in lm-eval. ranklaw gives plain accuracy "
                "against its doc_to_target, which may differ.",
                about=name,
            )
        return str(task.OUTPUT_TYPE)

    def _build_requests(self, name: str, task: Any) -> None:
        shots = self._corpus.shots
        if shots and task.config.num_fewshot == 0:
            note(f"{name} fixes its shots at 0, so it gets none, as in lm-eval.", about=name)
        elif not isinstance(shots, Unstated):
            task.set_config("num_fewshot", shots)
        task.set_fewshot_seed(_SEED)
        # Each model has its own template, so the messages pass through lm-eval unrendered.
        task.build_all_requests(
            limit=self._corpus.limit,
            apply_chat_template=self._corpus.chat,
            fewshot_as_multiturn=self._corpus.chat,
            chat_template=lambda messages, **_: json.dumps(messages),
        )

    def _document(self, task: Any, requests: list[Any], place: str) -> Document:
        if task.OUTPUT_TYPE == "loglikelihood_rolling":
            return Document(requests[0].args[0], answer_start=0, opens_text=True)
        if task.OUTPUT_TYPE == "loglikelihood":
            return self._example(*requests[0].args)
        row = requests[0].doc
        choices = task.doc_to_choice(row)
        # Further requests serve metrics that ranklaw does not give.
        examples = [self._example(*request.args) for request in requests[: len(choices)]]
        right = task.doc_to_text(row) if task.multiple_input else task.doc_to_target(row)
        return with_choices(examples, choices, _index_of(right, choices, place))

    def _example(self, context: str, answer: str) -> Document:
        if self._corpus.chat:
            asked = chat_document(Conversation(json.loads(context)))
            return replace(asked, text=asked.text + answer, continuation=answer)
        start = len(context.rstrip())  # A space that ends the context is scored with the answer.
        return Document(context + answer, start, scores_prompt=False, opens_text=not start)


def _load(given: str) -> tuple[str, dict[str, Any]]:
    import yaml  # type: ignore[import-untyped]
    from lm_eval.tasks import TaskManager

    path = Path(given).expanduser()
    if path.suffix not in (".yaml", ".yml"):
        manager = TaskManager()
        if given not in manager.all_tasks:
            near = get_close_matches(given, manager.all_tasks)
            advice = (
                f"Did you mean {' or '.join(near)}?" if near else "`lm-eval ls tasks` lists them."
            )
            raise RanklawError(f"lm-eval has no task {given!r}. {advice}")
        return given, manager.load([given])["tasks"]
    if not path.is_file():
        raise RanklawError(f"{given} does not exist. Give a task's name, or its YAML file.")
    # Listing lm-eval's own tasks takes seconds, and only a group can refer to other tasks.
    config = yaml.load(path.read_bytes(), yaml.BaseLoader)  # This loader passes over !function.
    if isinstance(config.get("task"), list):
        loaded = TaskManager(include_path=path.parent).load([config["group"]])
    else:
        loaded = TaskManager(include_defaults=False).load([str(path)])
    return config.get("group") if loaded["groups"] else next(iter(loaded["tasks"])), loaded["tasks"]


def _index_of(right: Any, choices: list[str], place: str) -> int:
    if isinstance(right, list) and len(right) == 1:
        (right,) = right
    if isinstance(right, str) and right in choices:
        return choices.index(right)
    if isinstance(right, int) and 0 <= right < len(choices):
        return int(right)
    raise RanklawError(
        f"{place}: the target {right!r} does not name exactly one of its {len(choices)} choices. "
        "Use a split that has labels, and a task with one right choice."
    )


@contextmanager
def _as_in_lm_eval(given: str) -> Iterator[None]:
    """With its seeds, since some tasks shuffle, but without its logs, bars and tracebacks."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(0)
        np.random.seed(_SEED)  # noqa: NPY002
        logger = logging.getLogger("lm_eval")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
        stack.enter_context(redirect_stderr(io.StringIO()))
        try:
            yield
        except RanklawError:
            raise
        except Exception as error:  # A task can run any code.
            frames = traceback.extract_tb(error.__traceback__)
            if any(frame.name == "load_dataset" for frame in frames):
                raise RanklawError(
                    f"The data of {given} cannot be loaded ({first_line(error)}). Check the "
                    "network and `hf auth login`, or name local files in a YAML file of your own."
                ) from error
            raise RanklawError(
                f"lm-eval cannot build {given} ({type(error).__name__}: {first_line(error)}). "
                "Check its YAML file, and that it has enough examples for the shots."
            ) from error
