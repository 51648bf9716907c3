"""Scores Pythia up to 1.4B and GPT-2 on small samples of text, chats and task answers.

    python benchmarks/ladders.py SHARED STORE [MODEL ...]

It then backtests the forecasts of RBP. SHARED is the folder with corpora/ and benchmarks/. The
constants of the intervals were tuned on the first seven corpora, and never on the others.
"""

import json
import random
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import ranklaw

MODELS = ["pythia:1.4b", "gpt-2:774M"]
KS = [1, 10, 100]


def asked(question, answer):
    return {"prompt": f"Question: {question}\nAnswer:", "answer": answer}


def chat(row, turn):
    """These models have no chat template."""
    question, answer = (message["content"] for message in row["messages"][turn : turn + 2])
    return {"prompt": f"User: {question}\nAssistant:", "answer": answer[:500]}


def arc(row):
    choices = row["choices"]
    return asked(row["question"], choices["text"][choices["label"].index(row["answerKey"])])


# The kind of text, the file, the rows, the seed that draws them, and what is made of a row.
TUNED_ON = {
    "wikipedia": ("text", "corpora/wikipedia", 40, 0, lambda row: {"text": row["text"][:600]}),
    "humaneval": (
        "text",
        "corpora/humaneval",
        30,
        0,
        lambda row: {"text": (row["prompt"] + row["canonical_solution"])[:450]},
    ),
    "chat": ("chats", "corpora/chat", 30, 0, lambda row: chat(row, 0)),
    "gsm8k": ("answers", "corpora/gsm8k", 30, 0, lambda row: asked(row["question"], row["answer"])),
    "hotpotqa": (
        "answers",
        "corpora/hotpotqa",
        150,
        0,
        lambda row: asked(row["question"], row["answer"]),
    ),
    "lambada": ("answers", "corpora/lambada", 80, 0, lambda row: row),
    "piqa": (
        "answers",
        "corpora/piqa",
        100,
        0,
        lambda row: asked(row["goal"], row["choices"][row["label"]]),
    ),
}
HELD_OUT = {
    "novels": ("text", "corpora/lambada", 50, 1, lambda row: {"text": row["prompt"]}),
    "problems": (
        "text",
        "corpora/gsm8k",
        25,
        1,
        lambda row: {"text": f"{row['question']}\n{row['answer']}"},
    ),
    "second turns": ("chats", "corpora/chat", 30, 1, lambda row: chat(row, 2)),
    "arc_easy": ("answers", "benchmarks/arc_easy", 120, 1, arc),
    "hellaswag": (
        "answers",
        "benchmarks/hellaswag",
        50,
        1,
        lambda row: {"prompt": row["query"], "answer": row["choices"][row["gold"]]},
    ),
}


def corpora(shared):
    for name, (kind, file, count, seed, made_of) in (TUNED_ON | HELD_OUT).items():
        lines = (shared / f"{file}.jsonl").read_text("utf-8").splitlines()
        rows = [made_of(json.loads(line)) for line in random.Random(seed).sample(lines, count)]
        fields = {} if kind == "text" else {"prompt_field": "prompt", "answer_field": "answer"}
        yield ranklaw.Corpus(rows, name=name, **fields)


def backtests(store):
    """Each size from the fourth up, forecast from each number of smaller ones from three up."""
    measured = ranklaw.metrics(store, KS).to_frame()
    parts = []
    for family, own in measured.groupby("family"):
        for size in np.unique(own.params)[3:]:
            where = [f"family=={family}", f"params<={size}"]
            parts.append(ranklaw.backtest(store, KS, metric="rbp", where=where).to_frame())
    return pd.concat(parts)


def main(shared, store, *models):
    ranklaw.score(list(models or MODELS), list(corpora(Path(shared))), store)
    tests = backtests(store)
    tests["kind"] = [(TUNED_ON | HELD_OUT)[corpus][0] for corpus in tests.corpus]
    tests["use"] = np.where(tests.corpus.isin(HELD_OUT), "held out", "tuned on")
    print("| Text | Corpora | Backtests | Median error | Coverage | Median half-width |")
    print("| --- " * 6 + "|")
    for (kind, use), own in tests.groupby(["kind", "use"]):
        width = np.log(own.predicted_high / own.predicted_low).median() / 2
        figures = len(own), own.error.abs().median(), own.covered.mean(), width
        print("| {} | {} | {} | {:.1%} | {:.0%} | {:.2f} |".format(kind, use, *figures))
    print("", tests.groupby("corpus").covered.mean().to_string(), sep="\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ranklaw.RanklawWarning)
    main(*sys.argv[1:])
