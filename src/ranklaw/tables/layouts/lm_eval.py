"""The result files of lm-eval 0.3 and 0.4 and of lighteval, as a row per model and task."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ranklaw.files.records import Record
from ranklaw.models.catalog import listed_params, training_tokens_of
from ranklaw.models.training import TRAINER_STATE, tokens_in_name
from ranklaw.tables.layouts.layout import Layout
from ranklaw.tables.roles import EVALUATED, PROTOCOL

_ROLE_OF = {
    "acc": "accuracy",
    "acc_norm": "accuracy_norm",
    "exact_match": "accuracy",
    "bits_per_byte": "bits_per_byte",
}
# A result file seldom says how many choices a task has.
_CHANCES = {
    r"(leaderboard_)?mmlu_pro.*": 1 / 10,
    r"commonsense_qa|mathqa": 1 / 5,
    r"arc_(easy|challenge)|hellaswag|openbookqa|sciq|logiqa2?|race|swag|medmcqa": 1 / 4,
    r"mmlu(_.*)?|hendrycksTest-.*|(leaderboard_)?gpqa.*": 1 / 4,
    r"social_iqa|anli_r\d|mnli|cb": 1 / 3,
    r"piqa|winogrande|wsc(273)?|boolq|copa|rte|wic|qnli|sst2?|storycloze.*|blimp.*": 1 / 2,
    r"lambada.*|triviaqa|gsm8k.*|nq_open|webqs": 0,
}
_FILE_NAME = re.compile(r"results_\d{4}-\d\d-\d\dT.*\.json")
_LIGHTEVAL_TASK = re.compile(r"[^|]+\|(?P<task>[^|]+)\|(?P<shots>\d+)(\|\d)?")
_QUANTISERS = (
    "load_in_4bit", "load_in_8bit", "quantization", "quantized", "autogptq", "gptqmodel",
    "gguf_file",
)  # fmt: skip


def _is_evaluation(value: Any) -> bool:
    return (
        isinstance(value, dict) and isinstance(value.get("results"), dict) and "versions" in value
    )


def _recognises(first: Record) -> bool:
    return _is_evaluation(first.values)


def _rows(files: Iterator[Record]) -> Iterator[Record]:
    for file in filter(_recognises, files):
        name = file.place.rpartition(", ")[0]
        model = _model(file.values, file.file or name)
        for task in _tasks(file.values):
            yield Record(f"{name}, {task['corpus']}", model | task)


def _model(file: Mapping[str, Any], file_name: str) -> dict[str, Any]:
    config = file.get("config") or file.get("config_general") or {}
    arguments = config.get("model_args") or {}
    if isinstance(arguments, str):
        arguments = dict(part.strip().partition("=")[::2] for part in arguments.split(","))
    names = [arguments.get(key) for key in ("peft", "delta", "pretrained", "model", "path")]
    names += [file.get("model_name"), config.get("model_name"), file_name]
    name = str(next(filter(None, names)))
    revision = arguments.get("revision") or "main"
    quantisers = [key for key in _QUANTISERS if _is_set(arguments.get(key))]
    dtype = str(arguments.get("dtype") or config.get("model_dtype") or "").removeprefix("torch.")
    model = name if revision == "main" else f"{name}@{revision}"
    return {
        EVALUATED: name,
        "model": model,
        "params": listed_params(name),
        "total_params": max(config.get("model_num_parameters") or 0, 0) or None,
        "training_tokens": training_tokens_of(model) or tokens_in_name(model)[1],
        "quantization": ", ".join(_quantiser(key, arguments[key]) for key in quantisers),
        "dtype": "" if dtype == "auto" else dtype,
        f"{PROTOCOL}limit": f"limit {config.get('limit') or config.get('max_samples') or 'none'}",
        f"{PROTOCOL}chat": "chat on" if file.get("chat_template") else "chat off",
    }


def _is_set(argument: object) -> bool:
    return str(argument).lower() not in ("none", "false", "0", "")


def _quantiser(key: str, value: object) -> str:
    if key == "gguf_file":  # Without the model's name and size, which the file's name has too.
        return re.split(r"[.-]", str(value).removesuffix(".gguf"))[-1]
    return str(value) if key == "quantization" else key.removeprefix("load_in_")


def _tasks(file: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    is_lighteval = any(map(_LIGHTEVAL_TASK.fullmatch, file["results"]))
    for task, results in file["results"].items():
        if is_lighteval and task == "all":  # It is the mean of the others.
            continue
        by_filter: dict[str, dict[str, Any]] = {}
        for key, value in results.items():
            metric, _, filter_name = key.partition(",")
            cells = by_filter.setdefault(filter_name or "none", {})
            cells[_ROLE_OF.get(metric, metric)] = value
        if parts := _LIGHTEVAL_TASK.fullmatch(task):
            name, shots = parts["task"].replace(":", "_"), parts["shots"]
        else:
            name, shots = task, _shots(file, task)
        chance, chance_from = _chance(name, (file.get("configs") or {}).get(task) or {})
        counted = ((file.get("n-samples") or {}).get(task) or {}).get("effective")
        version = str((file["versions"] or {}).get(task)).removesuffix(".0")
        for filter_name, cells in by_filter.items():
            if any(role in cells for role in _ROLE_OF.values()):
                yield cells | {
                    "corpus": name,
                    "task": name,
                    "shots": shots,
                    "filter": filter_name,
                    "chance": chance,
                    "chance_from": chance_from,
                    "examples": counted or _examples_behind(cells),
                    f"{PROTOCOL}shots": f"{shots}-shot",
                    f"{PROTOCOL}filter": filter_name,
                    f"{PROTOCOL}version": f"version {version}",
                }


def _shots(file: Mapping[str, Any], task: str) -> object:
    """A group has the shots of its tasks."""
    listed, groups = file.get("n-shot") or {}, file.get("group_subtasks") or {}
    while task not in listed and groups.get(task):
        task = groups[task][0]
    return listed.get(task, (file.get("config") or {}).get("num_fewshot")) or 0


def _chance(task: str, config: Mapping[str, Any]) -> tuple[float | None, str | None]:
    if isinstance(choices := config.get("doc_to_choice"), list) and choices:
        return 1 / len(choices), "the choices that the file lists"
    for names, chance in _CHANCES.items():
        if re.fullmatch(names, task):
            return chance, "ranklaw's list of well-known tasks"
    if config.get("output_type") in ("generate_until", "loglikelihood"):
        return 0.0, "the task's having no choices"
    return None, None


def _examples_behind(cells: Mapping[str, Any]) -> int | None:
    """lm-eval's standard error of a share p is √(p(1 − p) / (n − 1))."""
    share, error = cells.get("accuracy"), cells.get("acc_stderr")
    if share is None:
        share, error = cells.get("accuracy_norm"), cells.get("acc_norm_stderr")
    if not (isinstance(share, float) and isinstance(error, float) and error > 0):
        return None
    return round(share * (1 - share) / error**2) + 1


def _results_among(files: list[Path]) -> list[Path]:
    """Its samples are JSON Lines, and a result may have been renamed."""
    if not any(_FILE_NAME.fullmatch(path.name) for path in files):
        return []
    return [path for path in files if path.suffix == ".json" and path.name != TRAINER_STATE]


LAYOUT = Layout(_recognises, _rows, _is_evaluation, _results_among)
