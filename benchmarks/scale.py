"""Time and peak memory as the input grows.

    python benchmarks/scale.py [CASE ...]

Each case runs the command in a process of its own, on made-up input and a tiny random model.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pandas as pd

from ranklaw import paper
from synthetic import lognormal_ranks, write_measurement
from tiny import save, tiny_model

MEASURED_COMMAND = (
    "import atexit, peak; atexit.register(lambda: print(peak.peak_memory()));"
    "from ranklaw.cli import main; main()"
)
PROSE = "\n".join(topics.values())


def measure(case, *arguments):
    started = time.perf_counter()
    command = [sys.executable, "-c", MEASURED_COMMAND, *map(str, arguments)]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    seconds, memory = time.perf_counter() - started, float(done.stdout.split()[-1])
    print(f"| {case} | {seconds:.1f} | {memory:,.0f} |", flush=True)


def prose(characters):
    return (PROSE * (characters // len(PROSE) + 1))[:characters]


def report(folder):
    """The paper's 24 models on 4 corpora."""
    models = paper.sizes()
    rng = np.random.default_rng(0)
    for model, (family, size) in models.items():
        for corpus in range(4):
            ranks = lognormal_ranks(rng, (1000, 500), 15 - corpus - np.log(size), 3.5, 50_304)
            names = {"model": model, "family": family, "corpus": f"corpus-{corpus}"}
            write_measurement(folder, ranks, params=int(size), vocab_size=50_304, **names)
    measure("Report on 24 × 4 × 500,000 tokens", "report", folder)


def laws(folder):
    for rows in 10_000, 100_000:
        rng, path = np.random.default_rng(0), folder / f"{rows}.csv"
        size, tokens = np.exp(rng.uniform(16, 22, (2, rows)))
        loss = (1.7 + 400 * size**-0.34 + 400 * tokens**-0.28) * rng.lognormal(0, 0.01, rows)
        pd.DataFrame({"params": size, "training_tokens": tokens, "cross_entropy": loss}).to_csv(
            path
        )
        measure(f"`fit` on {rows:,} sizes", "fit", path)
        measure(f"`forecast` on {rows:,} sizes", "forecast", path, "--size", "70B")
        measure(f"`fit --joint` on {rows:,} runs", "fit", path, "--joint")


def results(folder):
    """Each of lm-eval's files has 60 tasks, and the history is evaluated every hundredth step."""
    (folder / "files").mkdir()
    for number in range(1000):
        tasks = {
            f"task{n}": {"acc,none": 0.3 + number / 4000, "acc_stderr,none": 0.01}
            for n in range(60)
        }
        config = {
            "model_args": f"pretrained=model{number}",
            "model_num_parameters": 10**6 * (number + 1),
        }
        document = {"results": tasks, "versions": {}, "config": config}
        (folder / "files" / f"{number}.json").write_text(json.dumps(document, indent=2))
    options = "--where", "corpus==task0", "--size", "7B"
    measure("`forecast` from 1,000 result files", "forecast", folder / "files", *options)
    size, step = np.repeat(np.geomspace(1e7, 1e9, 10).round(), 10**5), np.tile(np.arange(10**5), 10)
    loss = 10 * size**-0.07 + 100 / (step + 100)
    history = {
        "run": size,
        "params": size,
        "_step": step,
        "train/loss": loss,
        "lr": 1e-3,
        "grad_norm": 1,
    }
    history["eval/loss"] = np.where(step % 100, np.nan, loss)
    pd.DataFrame(history).to_csv(folder / "history.csv", index=False)
    options = "--column", "cross_entropy=eval/loss"
    measure("`fit` on a history of 1,000,000 rows", "fit", folder / "history.csv", *options)


def compare(folder):
    for documents in 10_000, 100_000:
        store, rng = folder / str(documents), np.random.default_rng(0)
        for model in "ab":
            write_measurement(
                store, lognormal_ranks(rng, (documents, 500), 0, 3, 1000), model=model
            )
        measure(f"`compare` on {documents * 500:,} tokens", "compare", "a", "b", "--store", store)


def corpus(folder):
    model = save(folder / "model", tiny_model(num_hidden_layers=1))
    for megabytes in 1, 10:
        text, path = prose(megabytes * 10**6), folder / f"{megabytes}.jsonl"
        lines = (json.dumps({"text": text[n : n + 1000]}) + "\n" for n in range(0, len(text), 1000))
        path.write_text("".join(lines))
        arguments = "--corpus", path, "--out", folder
        measure(f"Scoring {megabytes} MB in documents of 1 kB", "score", model, *arguments)


def document(folder):
    model = save(folder / "model", tiny_model(num_hidden_layers=1))
    for megabytes in 1, 10:
        path = folder / f"{megabytes}.txt"
        path.write_text(prose(megabytes * 10**6), encoding="utf-8")
        arguments = "--corpus", path, "--out", folder
        measure(f"Scoring one document of {megabytes} MB", "score", model, *arguments)


def tokens(folder):
    """The files are sparse, so that they need no disk. All their ids are 0."""
    model = save(folder / "model", tiny_model(num_hidden_layers=1))
    for count in 10**7, 10**10:
        path = folder / f"{count}.bin"
        with path.open("wb") as file:
            file.truncate(2 * count)
        arguments = "--corpus", path, "--token-dtype", "uint16", "--limit", 100, "--out", folder
        measure(f"Scoring 100 windows of a file of {count:,} ids", "score", model, *arguments)


def vocabulary(folder):
    for size in 1000, 256_000:
        model = tiny_model(vocab_size=size, hidden_size=256, tie_word_embeddings=True)
        weights = model.num_parameters() * 4 / 2**20
        case = f"Scoring with a vocabulary of {size:,} and {weights:.0f} MiB of weights"
        saved, options = save(folder / str(size), model), ("--limit", 10, "--out")
        measure(case, "score", saved, *options, folder / "scored")
        measure(
            "The same for divergence",
            "divergence",
            saved,
            f"copy={saved}",
            *options,
            folder / "both",
        )


def startup(_):
    measure("`ranklaw --help`", "--help")
    measure("`ranklaw metrics` on a small store", "metrics", "../tests/data/store-v1")


if __name__ == "__main__":
    functions = startup, laws, results, compare, corpus, document, tokens, vocabulary, report
    cases = {case.__name__: case for case in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases))
    print("| Case | Seconds | Peak MiB |\n| --- | --- | --- |")
    for name in parser.parse_args().cases:
        with tempfile.TemporaryDirectory() as scratch:
            cases[name](Path(scratch))
