"""Loads lm-eval's tasks, and runs their code."""

import importlib.util
import io
import logging
import random
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ranklaw.errors import RanklawError, first_line

SEED = 1234  # lm-eval's default, for the shots and for numpy.


@dataclass(frozen=True)
class Loaded:
    name: str
    tasks: dict[str, Any]
    by_size: dict[str, bool]  # For each metric that a group aggregates: whether size is weight.


def load(given: str) -> Loaded:
    """From the name of a task, a group or a tag, or from a YAML file."""
    if not importlib.util.find_spec("lm_eval"):
        raise RanklawError(
            "--task takes its definitions from lm-eval. Install ranklaw's tasks extra: "
            "pip install 'lm-eval>=0.4.13'"
        )
    path = Path(given).expanduser()
    name, loaded = _from_file(path) if path.suffix in (".yaml", ".yml") else _by_name(given)
    if not loaded["tasks"]:
        raise RanklawError(f"{given} holds no task. List some under its key `task`.")
    group = loaded["groups"].get(name)
    rules = (group.aggregate_metric_list or []) if group is not None else []
    return Loaded(name, loaded["tasks"], {rule.metric: bool(rule.weight_by_size) for rule in rules})


def _by_name(name: str) -> tuple[str, Any]:
    manager = _stock_tasks()
    if name not in manager.all_tasks:
        near = get_close_matches(name, manager.all_tasks)
        advice = f"Did you mean {' or '.join(near)}?" if near else "`lm-eval ls tasks` lists them."
        raise RanklawError(f"lm-eval has no task {name!r}. {advice}")
    return name, manager.load([name])


@cache
def _stock_tasks() -> Any:
    """Listing them takes seconds."""
    from lm_eval.tasks import TaskManager

    return TaskManager()


def _from_file(path: Path) -> tuple[str, Any]:
    import yaml  # type: ignore[import-untyped]
    from lm_eval.tasks import TaskManager

    if not path.is_file():
        raise RanklawError(f"{path} does not exist. Give a task's name, or its YAML file.")
    config = yaml.load(path.read_bytes(), yaml.BaseLoader)  # This loader passes over !function.
    if isinstance(config.get("task"), list):  # Only a group can refer to lm-eval's own tasks.
        return config["group"], TaskManager(include_path=path.parent).load([config["group"]])
    loaded = TaskManager(include_defaults=False).load([str(path)])
    return config.get("group") if loaded["groups"] else next(iter(loaded["tasks"])), loaded


@contextmanager
def as_in_lm_eval(action: str, fix: str) -> Iterator[None]:
    """With its seeds, since some tasks shuffle, but without its logs, bars and tracebacks."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(0)
        np.random.seed(SEED)  # noqa: NPY002
        logger = logging.getLogger("lm_eval")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
        stack.enter_context(redirect_stderr(io.StringIO()))
        stack.enter_context(redirect_stdout(io.StringIO()))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        try:
            yield
        except RanklawError:
            raise
        except Exception as error:  # A task can run any code.
            frames = traceback.extract_tb(error.__traceback__)
            if any(frame.name == "load_dataset" for frame in frames):
                raise RanklawError(
                    f"lm-eval cannot {action}, since its data cannot be loaded "
                    f"({first_line(error)}). Check the network and `hf auth login`, or name local "
                    "files in a YAML file of your own."
                ) from error
            raise RanklawError(
                f"lm-eval cannot {action} ({type(error).__name__}: {first_line(error)}). {fix}"
            ) from error
