"""lm-eval's stock tasks that rest on log-likelihoods, one of each definition, beside lm-eval.

    python benchmarks/stock_tasks.py [--shots N] [--chat] [--bos] [NAME ...]

Each runs on made-up rows and a tiny model. Every number that lm-eval prints must be equal, or
ranklaw must refuse the task. Needs the `benchmark` extra.
"""

import argparse
import json
import logging
import math
import re
import sys
import tempfile
import warnings
from collections import defaultdict
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import datasets
import lm_eval
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from lm_eval.tasks._yaml_loader import load_yaml

import ranklaw
from made_up_rows import made_up_rows
from ranklaw.grades import OUR_NAMES
from tiny import tiny_model, tiny_tokenizer

CHAT = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)
TOLERANCE = 1e-3  # Relative. Perplexities are powers of sums in float32.


class NoRowsFound(Exception):
    """The task takes rows of a form that was not guessed."""


def definition(config):
    """All that bears on how a task is posed and graded, but for the wording of its prompts."""

    def form(part):
        if isinstance(part, list):
            return "list"
        return re.sub(r"""(["']).*?\1|[^{}\[\].|()]+""", "_", str(part)) if part else part

    def code(part):
        """The index names a function by its module's path."""
        module, _, name = str(part).rpartition(".")
        path = Path(f"{module}.py")
        return (name, path.read_text("utf-8")) if path.is_absolute() else None

    text, metrics = config.get("doc_to_text"), config.get("metric_list") or ()
    return repr([
        config["output_type"],
        code(config.get("process_results")),
        [(m["metric"], code(m.get("aggregation")) or m.get("aggregation")) for m in metrics],
        [code(part) or form(part) for part in map(config.get, ["doc_to_choice", "doc_to_target"])],
        code(text) or [bool(text), str(text)[-1:].isspace()],
        [config.get(key) for key in ("target_delimiter", "num_fewshot")],
        [bool(config.get(key)) for key in ("gen_prefix", "description")],
    ])  # fmt: skip


def distinct_tasks(index):
    found = {}
    for name, entry in sorted(index.items()):
        if entry.kind.name == "TASK" and "gener" not in entry.cfg.get("output_type", "generate"):
            found.setdefault(definition(entry.cfg), name)
    return list(found.values())


def distinct_groups(index):
    """Each way of aggregating, with the first two tasks of a group that has it."""

    def leaves(member):
        name = member.get("task") if isinstance(member, dict) else member
        entry = index.get(name) if isinstance(name, str) else None
        if entry and entry.kind.name == "TAG":
            return sorted(entry.tags)
        if entry and entry.kind.name == "GROUP":
            return [leaf for inner in entry.cfg.get("task") or () for leaf in leaves(inner)]
        return [name] if entry else []

    found = {}
    for name, entry in sorted(index.items()):
        if entry.kind.name == "GROUP" and (rules := entry.cfg.get("aggregate_metric_list")):
            tasks = leaves(name)[:2]
            kinds = {index[task].cfg.get("output_type", "generate") for task in tasks}
            if len(set(tasks)) == 2 and "gener" not in str(kinds):
                found.setdefault(repr(rules), (name, (rules, tasks)))
    return dict(found.values())


def write_task(entry, folder, count=None):
    """Its stock definition, on local rows."""
    config = load_yaml(entry.yaml_path)
    if (rows := made_up_rows(config)) is None:
        raise NoRowsFound
    data, path = folder / f"{entry.name}.jsonl", folder / f"{entry.name}.yaml"
    data.write_text("".join(json.dumps(row) + "\n" for row in rows[:count]))
    unused = ["dataset_name", "custom_dataset", "process_docs", "fewshot_config"]
    unused += ["training_split", "validation_split"]
    local = {"include": str(entry.yaml_path), "task": entry.name, "tag": [], "dataset_path": "json"}
    local["dataset_kwargs"] = {"data_files": {"test": str(data)}, "cache_dir": str(folder)}
    local |= {"test_split": "test", "fewshot_split": "test", **dict.fromkeys(unused)}
    path.write_text(json.dumps(local))
    return path


def write_group(name, rules, entries, folder):
    for entry, count in zip(entries, [None, 7], strict=True):
        write_task(entry, folder, count)
    tasks = [entry.name for entry in entries]
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps({"group": name, "task": tasks, "aggregate_metric_list": rules}))
    return path


def outcome(path, theirs, options):
    """Equal, refused, unequal, or not run by lm-eval itself; and the details."""
    manager = TaskManager(include_defaults=False, include_path=path.parent)
    settings = {"num_fewshot": options.shots, "apply_chat_template": options.chat}
    try:
        results = lm_eval.simple_evaluate(
            theirs, tasks=[path.stem], task_manager=manager, bootstrap_iters=0, **settings
        )["results"][path.stem]
    except Exception as error:
        return "lm-eval fails", repr(error)
    shots = {} if options.shots is None else {"shots": options.shots}
    corpus, store = ranklaw.Corpus(f"task:{path}", chat=options.chat, **shots), path.parent / "out"
    try:
        ranklaw.evaluate(theirs.model, theirs.tokenizer, corpus, out=store)
    except ranklaw.RanklawError as error:
        return "refused", str(error)
    ours = {row.metric: row.score for row in ranklaw.metrics(store, metric="all")}
    printed = {
        key.removesuffix(",none"): value
        for key, value in results.items()
        if key.endswith(",none") and "_stderr" not in key
    }
    for metric, value in printed.items():
        own = ours.get(OUR_NAMES.get(metric, metric), "missing")
        if own is None and not math.isfinite(value):
            continue
        if not isinstance(own, float) or abs(own - value) > TOLERANCE * abs(value) + 1e-6:
            return "unequal", f"{metric} is {own}, and in lm-eval {value}"
    return ("equal", "") if printed else ("lm-eval fails", "it prints no number")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--shots", type=int)
    parser.add_argument("--chat", action="store_true")
    parser.add_argument("--bos", action="store_true", help="Use a tokenizer that adds BOS.")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable()
    datasets.disable_progress_bars()
    tokenizer = tiny_tokenizer("<s> $A" if options.bos else "$A", chat_template=CHAT)
    theirs = HFLM(tiny_model(), tokenizer=tokenizer, batch_size=8)
    index = TaskManager().task_index
    groups, names = distinct_groups(index), defaultdict(list)
    for name in options.names or [*distinct_tasks(index), *groups]:
        with tempfile.TemporaryDirectory() as scratch:
            with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
                try:
                    if name in groups:
                        rules, tasks = groups[name]
                        path = write_group(name, rules, [index[t] for t in tasks], Path(scratch))
                    else:
                        path = write_task(index[name], Path(scratch))
                except NoRowsFound:
                    kind, details = "no rows found", ""
                except Exception as error:  # Its code imports what is not installed.
                    kind, details = "lm-eval fails", repr(error)
                else:
                    kind, details = outcome(path, theirs, options)
            names[kind].append(name)
            print(f"{name}: {kind} {details[:200]}", flush=True)
    for kind, own in names.items():
        print(f"| {kind} | {len(own)} | of which groups: {len(groups.keys() & own)} |")
    sys.exit("unequal" in names)


if __name__ == "__main__":
    main()
