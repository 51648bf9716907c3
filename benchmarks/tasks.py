"""Six standard tasks beside lm-eval: every example's prediction, and the time.

    python benchmarks/tasks.py FOLDER

The folder has rows of each task, named as in `definitions`. Both sides get lm-eval's own task
definitions and a loaded model, and read the rows, build the prompts and score them. lm-eval gets
the best of three batch sizes. Needs the `benchmark` extra.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import lm_eval
import lm_eval.tasks
import numpy as np
import pandas as pd

import ranklaw
from scorers import LmEval, Ranklaw

CONTEXT = 2048
OWN_TASKS = Path(lm_eval.tasks.__file__).parent


def definitions(rows):
    """lm-eval's file for each task, and what must change to read local rows."""
    return {
        "arc_easy": ("arc/arc_easy.yaml", {}),
        "boolq": ("super_glue/boolq/default.yaml", {"doc_to_target": "{{answer | int}}"}),
        "hellaswag": ("hellaswag/hellaswag.yaml", {"process_docs": None, "doc_to_target": "gold"}),
        "piqa": ("piqa/piqa.yaml", {}),
        "winogrande": ("winogrande/default.yaml", {}),
        "mmlu_astronomy_test": (
            "mmlu/default/mmlu_astronomy.yaml",
            {"dev": f"{rows}/mmlu_astronomy_dev.jsonl"},
        ),
    }


def write_tasks(rows, folder):
    for name, (own, changes) in definitions(rows).items():
        files = dict.fromkeys(["train", "validation", "test", "dev"], f"{rows}/{name}.jsonl")
        files["dev"] = changes.pop("dev", files["dev"])
        task = {"include": str(OWN_TASKS / own), "task": name, "dataset_path": "json"}
        task |= {"dataset_name": None, "dataset_kwargs": {"data_files": files}, "tag": []}
        path = Path(folder, f"{name}.yaml")
        path.write_text(json.dumps(task | changes))
        yield path


def timed(function, *arguments):
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def compare(task, shots, limit, ours, theirs):
    def evaluate(examples, batch_size):
        theirs.lm.batch_size_per_gpu = batch_size
        manager = lm_eval.tasks.TaskManager(include_defaults=False)
        options = {"num_fewshot": shots, "limit": examples, "bootstrap_iters": 0}
        return lm_eval.simple_evaluate(
            theirs.lm, tasks=[str(task)], task_manager=manager, **options
        )

    evaluate(1, 1)  # So that no side is timed cold.
    batch_size = min([1, 4, 16], key=lambda size: timed(evaluate, max(limit // 8, 8), size)[1])
    results, their_seconds = timed(evaluate, limit, batch_size)
    expected = [np.array(s["filtered_resps"])[:, 0] for s in results["samples"][task.stem]]
    with tempfile.TemporaryDirectory() as store:
        corpus = ranklaw.Corpus(f"task:{task}", shots=shots, limit=limit)
        measurement, our_seconds = timed(ours.store, corpus, store)
        sums = (
            pd.read_parquet(measurement.shard_folder).groupby(["document", "choice"]).logprob.sum()
        )
        (row,) = ranklaw.choices(store)
    found = [own.to_numpy() for _, own in sums.groupby("document")]
    pairs = list(zip(found, expected, strict=True))
    equal = sum(a.argmax() == b.argmax() for a, b in pairs)
    print(
        f"| {task.stem} | {shots} | {equal} of {len(pairs)} "
        f"| {sum(np.abs(a - b).max() > 1e-2 for a, b in pairs)} "
        f"| {row.accuracy:.3f} | {results['results'][task.stem]['acc,none']:.3f} "
        f"| {our_seconds:.1f} | {their_seconds:.1f} | {their_seconds / our_seconds:.1f} |",
        flush=True,
    )
    return our_seconds, their_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--limit", type=int, default=100)
    parser.add_argument("--shots", type=int, nargs="+", default=[0, 5])
    options = parser.parse_args()
    ours, theirs = Ranklaw(options.model, CONTEXT), LmEval(options.model, CONTEXT)
    ours.score(["One call, so that nothing is timed cold."], None)
    print(
        "| Task | Shots | Equal predictions | Scores over 0.01 apart | Accuracy | lm-eval's "
        "| Seconds | lm-eval's | Times as fast |"
    )
    print("| --- " * 9 + "|")
    with tempfile.TemporaryDirectory() as folder:
        tasks = list(write_tasks(options.rows.resolve(), folder))
        for shots in options.shots:
            limit = options.limit // 2 if shots else options.limit
            seconds = np.sum([compare(task, shots, limit, ours, theirs) for task in tasks], axis=0)
            print(
                "| All | {} | | | | | {:.1f} | {:.1f} | {:.1f} |".format(
                    shots, *seconds, seconds[1] / seconds[0]
                )
            )


if __name__ == "__main__":
    main()
