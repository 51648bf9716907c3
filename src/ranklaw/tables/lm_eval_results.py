"""lm-eval's result files, of version 0.3 or 0.4, as a row per model and task."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from ranklaw.errors import note
from ranklaw.files.records import Record
from ranklaw.models.catalog import family_of, step_of, training_tokens_of
from ranklaw.paper import sizes as published_sizes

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
# Results that differ in any of these are not of one corpus.
_SETTINGS = {
    "shots": "{}-shot",
    "filter": "{}",
    "version": "version {}",
    "limit": "limit {}",
    "chat": "chat {}",
}


def is_lm_eval(record: Record) -> bool:
    return isinstance(record.values.get("results"), Mapping) and "versions" in record.values


def from_lm_eval(files: Iterable[Record]) -> list[Record]:
    rows = []
    for file in files:
        name = file.place.rpartition(", ")[0]
        if not is_lm_eval(file):
            note(f"{name} is not one of lm-eval's result files, so it is left out.")
            continue
        model = _model(file.values, file.file or name)
        rows += [(f"{name}, {row['task']}", model | row) for row in _tasks(file.values)]
    settings: dict[tuple[str, str], set[object]] = {}
    for _, row in rows:
        for key in _SETTINGS:
            settings.setdefault((row["task"], key), set()).add(row[key])
    for _, row in rows:
        varying = [key for key in _SETTINGS if len(settings[row["task"], key]) > 1]
        labels = ", ".join(_SETTINGS[key].format(row[key]) for key in varying)
        row["corpus"] = f"{row['task']} ({labels})" if labels else row["task"]
    rows.sort(key=lambda pair: -(pair[1]["examples"] or 0))  # The most telling tasks lead.
    return [Record(place, row) for place, row in rows]


def _model(file: Mapping[str, Any], file_name: str) -> dict[str, Any]:
    config = file.get("config") or {}
    arguments = config.get("model_args") or {}
    if isinstance(arguments, str):
        arguments = dict(part.strip().partition("=")[::2] for part in arguments.split(","))
    named = [arguments.get(key) for key in ("peft", "delta", "pretrained", "model", "path")]
    name = str(next(filter(None, [*named, file.get("model_name"), file_name])))
    listed = _as_listed(name)
    revision = arguments.get("revision") or "main"
    step = step_of(f"{listed}@{revision}")

    return {
        "model": name if step is not None or revision == "main" else f"{name}@{revision}",
        "family": family_of(listed),
        "params": listed_params(name),
        "total_params": config.get("model_num_parameters")
        if config.get("model_num_parameters", 0) > 0
        else None,
        "step": step or 0,
        "training_tokens": training_tokens_of(f"{listed}@{revision}"),
        "limit": config.get("limit") or "none",
        "chat": "on" if file.get("chat_template") else "off",
    }


def _as_listed(name: str) -> str:
    """Pythia's own results call the released models v1.1."""
    return name.replace("/pythia-v1.1-", "/pythia-")


@cache
def listed_params(name: str) -> int | None:
    base = re.sub(r"-(deduped|seed\d|Instruct)$", "", _as_listed(name))
    return published_sizes().get(base, ("", None))[1]


def _tasks(file: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for task, results in file["results"].items():
        by_filter: dict[str, dict[str, Any]] = {}
        for key, value in results.items():
            metric, _, filter_name = key.partition(",")
            cells = by_filter.setdefault(filter_name or "none", {})
            cells[_ROLE_OF.get(metric, metric)] = value
        # A group has the shots of its tasks.
        leaf = task
        while leaf not in file.get("n-shot", {}) and file.get("group_subtasks", {}).get(leaf):
            leaf = file["group_subtasks"][leaf][0]
        shots = file.get("n-shot", {}).get(leaf, (file.get("config") or {}).get("num_fewshot"))
        chance, chance_from = _chance(task, file.get("configs", {}).get(task, {}))
        counted = file.get("n-samples", {}).get(task, {}).get("effective")
        for filter_name, cells in by_filter.items():
            if any(role in cells for role in _ROLE_OF.values()):
                yield cells | {
                    "task": task,
                    "shots": shots or 0,
                    "filter": filter_name,
                    "version": str(file["versions"].get(task)).removesuffix(".0"),
                    "chance": chance,
                    "chance_from": chance_from,
                    "examples": counted or _examples_behind(cells),
                }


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
    if not (isinstance(share, float) and isinstance(error, float) and error > 0):
        return None
    return round(share * (1 - share) / error**2) + 1
