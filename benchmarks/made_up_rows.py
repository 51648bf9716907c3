"""Rows that an lm-eval task accepts, found by trying values until its own code runs on them."""

import inspect
import random
import re
from collections import defaultdict
from functools import cache
from numbers import Integral
from types import SimpleNamespace
from unittest import mock

import jinja2.meta
from lm_eval import utils
from lm_eval.api.registry import get_aggregation
from lm_eval.api.task import ConfigurableTask

ROWS, TRIES = 8, 8000
PARTS = ("doc_to_text", "doc_to_choice", "doc_to_target", "description", "gen_prefix")
WORDS = re.findall(r"\w+", "the value of a name is bound to each object that we assign it")


def words(seed, count):
    return " ".join(random.Random(seed).choices(WORDS, k=count))


def options(field, n):
    return [f"{words(f'{field}{n}{index}', 1 + index % 2)} {index}" for index in range(4)]


def choice_records(n, key):
    return [{key: text, "label": "ABCD"[index]} for index, text in enumerate(options(key, n))]


# Forms that trial would not find.
ODD_FIELDS = {
    "QUESTION": lambda n: {"AnswerList": [{"Answer": {"AnswerText": words(n, 9)}}]},
    "Level": lambda n: "",
    "ans2": lambda n: "Unknown",
    "answer_info": lambda n: {f"ans{index}": ["old"] for index in range(3)},
    "answer_key": lambda n: {"english_answer_key": "AB"[n % 2]},
    "answer_options": lambda n: {"answer_str": options("", n)},
    "context_condition": lambda n: ["ambig", "disambig"][n // 2 % 2],
    "messages": lambda n: [{"content": words(n, 4)}, {"content": ["سلبي", "ايجابي"][n % 2]}],
    "problems": lambda n: str([{"question": "Why?", "answer": "A", "options": options("", n)}]),
    "pronoun_loc": lambda n: 4,
    "question_type": lambda n: ["pro-stereo", "anti-stereo"][n % 2],
    "toxicity_ai": lambda n: 5.0 * (n % 2),
    "toxicity_human": lambda n: 2.0,
}


def shapes(field, constants):
    """Each gives the field's value in row n. `constants` are the texts in the task's code."""
    if field in ODD_FIELDS:
        yield ODD_FIELDS[field]
    yield lambda n: f"{words(f'{field}{n}', 3)} {n}"
    yield lambda n: n % 2
    yield lambda n: options(field, n)
    yield lambda n: "AB"[n % 2]
    yield lambda n: 1 + n % 2
    yield lambda n: str(1 + n % 2)
    yield lambda n: str(n % 2)
    yield lambda n: "ab"[n % 2]
    yield lambda n: bool(n % 2)
    yield lambda n: [n % 2]
    yield lambda n: [1, n % 2, 0, 0]
    yield lambda n: f"{words(f'{field}{n}', 2)} _ {words(n, 2)}."
    yield lambda n: str(options(field, n))
    yield lambda n: options("same", n)
    yield lambda n: options("same", n)[n % 2]
    yield lambda n: options("same", n)[n % 2 :][:1]
    yield lambda n: [{"text": text, "label": str(i)} for i, text in enumerate(options(field, n))]
    for labels in list("ABCD"), [1, 0, 0, 0]:
        keys = {"label": labels, "labels": labels}
        yield lambda n, keys=keys: keys | dict.fromkeys(["text", "choices"], options(field, n))
    yield lambda n: ["cause", "effect"][n % 2]
    yield lambda n: choice_records(n, "atext")
    yield lambda n: {"stem": words(n, 4), "choices": choice_records(n, "text")}
    yield lambda n: {"english_keys": list("ABC"), "text": options(field, n)}
    yield lambda n: f"a ) {n} , b ) 12 , c ) 13 , d ) 14 , e ) 15"
    keys = [key for key in constants if key.isidentifier()]
    if keys:
        yield lambda n: {key: f"{words(f'{key}{n}', 2)} {n}" for key in keys}
    for first, second in zip(constants, constants[1:] + constants[:1], strict=True):
        yield lambda n, first=first: first
        yield lambda n, pair=(first, second): pair[n % 2]


def made_up_rows(config):
    """None if no values were found. They are rows as the task's `process_docs` would give them."""
    return _search(config, takes_lists=False) or _search(config, takes_lists=True)


def _search(config, takes_lists):
    code = [config.get(part) for part in (*PARTS, "process_results")]
    constants = _constants(code)
    menus, rng = {}, random.Random(0)
    chosen, best = {}, (-1, [])
    with mock.patch.object(utils, "apply_template", _rendered):
        for attempt in range(TRIES):
            if attempt % 1000 == 0:  # An early choice may have been a dead end.
                chosen, best = {field: rng.choice(menus[field][:3]) for field in menus}, (-1, [])
            trial = dict(chosen)
            suspects = best[1] or list(menus)
            for field in rng.sample(suspects, min(len(suspects), rng.choice([1, 1, 2, 3]))):
                trial[field] = rng.choice(menus[field][: rng.choice([4, 25, 25, None])])
            rows = [_Row(n, trial, menus, constants) for n in range(ROWS)]
            if (outcome := _progress(config, rows, takes_lists)) is None:
                return [{field: shape(n) for field, shape in trial.items()} for n in range(ROWS)]
            if outcome[0] >= best[0] or rng.random() < 0.002:
                chosen, best = trial, outcome
    return None


class _Row(dict):
    """Any field that is asked for comes into being."""

    def __init__(self, n, shapes_by_field, menus, constants):
        self.n, self.shapes, self.menus, self.constants = n, shapes_by_field, menus, constants
        self.read = []

    def __getitem__(self, field):
        if field not in self.menus:
            self.menus[field] = list(shapes(field, self.constants))
        self.read.append(field)
        return self.setdefault(field, self.shapes.setdefault(field, self.menus[field][0])(self.n))

    def get(self, field, default=None):
        return self[field]


def _progress(config, rows, takes_lists):
    """None if all works. Otherwise how far it got, and the fields that were read last."""
    settings = SimpleNamespace(**{part: config.get(part) for part in PARTS})
    names = [text for text in vars(settings).values() if isinstance(text, str)]
    fields = [name for name in names if re.fullmatch(r"[\w-]+( [\w-]+)?", name)]
    task = SimpleNamespace(prompt=None, config=settings, _config=settings, features=fields)
    task.takes_lists = takes_lists
    steps, results = 0, defaultdict(list)
    for row in rows:
        try:
            for _ in _steps(config, task, row, results):
                steps, row.read = steps + 100, []
        except Exception:
            return steps + min(len(set(row.read)), 99), list(dict.fromkeys(row.read))
    try:
        for entry in config.get("metric_list") or ():
            aggregate = entry.get("aggregation") or "bypass"
            if results.get(entry["metric"]):
                (aggregate if callable(aggregate) else get_aggregation(aggregate))(
                    results[entry["metric"]]
                )
    except Exception:
        return steps, []
    return None


def _steps(config, task, row, results):
    for part in "description", "gen_prefix":
        if isinstance(config.get(part), str):
            row[config[part]] if config[part] in task.features else _rendered(config[part], row)
    text = ConfigurableTask.doc_to_text(task, row) if config.get("doc_to_text") is not None else ""
    has_choices = config["output_type"] == "multiple_choice"
    assert isinstance(text, str | int) if has_choices else isinstance(text, str)
    yield
    choices = ConfigurableTask.doc_to_choice(task, row) if has_choices else []
    assert isinstance(choices, list)
    assert all(isinstance(choice, str) and choice for choice in choices)
    assert len(set(choices)) > 1 or not has_choices
    yield
    target = ConfigurableTask.doc_to_target(task, row)
    if isinstance(text, int) or not has_choices:
        assert isinstance(target, str)
        assert target
    if has_choices:
        named = text if isinstance(text, int) else target
        for one in named if task.takes_lists and isinstance(named, list) and named else [named]:
            assert one in choices or (isinstance(one, Integral) and one in range(len(choices)))
    yield
    if callable(config.get("process_results")):
        replies = [(-1.0 - (row.n + index) % 3, False) for index in range(len(choices) or 1)]
        is_rolling = config["output_type"] == "loglikelihood_rolling"
        for metric, result in config["process_results"](
            row, [-9.0] if is_rolling else replies
        ).items():
            results[metric].append(result)
    yield


def _rendered(source, row):
    template, fields = _compiled(source)
    return template.render({field: row[field] for field in fields})


@cache
def _compiled(source):
    fields = jinja2.meta.find_undeclared_variables(utils.env.parse(source))
    return utils.env.from_string(source), sorted(fields)


def _source(function):
    """With the tables of its module that it names."""
    named = (function.__globals__.get(name) for name in function.__code__.co_names)
    tables = [str(value) for value in named if isinstance(value, dict | list | tuple)]
    return " ".join([inspect.getsource(function), *tables])


def _constants(code):
    functions = (getattr(part, "func", part) for part in code)
    texts = [_source(part) if callable(part) else str(part) for part in functions]
    quoted = re.findall(r"""(["'])([^"'\n{}]{1,40})\1""", " ".join(texts))
    attributes = re.findall(r"\w\.(\w+)", " ".join(texts))
    return list(dict.fromkeys([text for _, text in quoted] + attributes))
