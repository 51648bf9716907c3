"""KL of real GGUF files beside llama.cpp's own, on the same tokens, with what each tool costs.

    python benchmarks/quantisations.py wikipedia.jsonl [FOLDER TO KEEP]

Needs the `llama` extra, and on the PATH `llama-quantize` and `llama-perplexity` of the same build.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import tokenizers
import transformers

import ranklaw
from ggufs import write_gguf

MODEL, KINDS = "HuggingFaceTB/SmolLM2-135M", ["Q8_0", "Q4_K_M", "Q4_0"]
CHUNK, CHUNKS = 512, 8
# A child's peak would count that of the process it was forked from, so a small one starts it.
MEASURED = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def run(*command):
    """Its output, its seconds, and its peak memory in MiB."""
    started = time.perf_counter()
    command = [sys.executable, "-c", MEASURED, *map(str, command)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return (
        done.stdout + done.stderr,
        time.perf_counter() - started,
        int(done.stdout.split()[-1]) / 1024,
    )


def write_inputs(articles, folder):
    """One text for llama.cpp to cut into chunks, and those very chunks as documents."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    own = tokenizers.Tokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    write_gguf(folder / "F32.gguf", model, tokenizer, pre_tokenizer="smollm")
    for kind in KINDS:
        run("llama-quantize", folder / "F32.gguf", folder / f"{kind}.gguf", kind)
    text = " ".join(" ".join(pd.read_json(articles, lines=True).text[:40]).split())
    text = text.encode("ascii", "ignore").decode()
    ids = own.encode(text).ids
    chunks = [ids[start : start + CHUNK] for start in range(0, CHUNK * CHUNKS, CHUNK)]
    assert all(own.encode(own.decode(chunk)).ids == chunk for chunk in chunks)
    (folder / "text.txt").write_text(text)
    (folder / "text.json").write_text(json.dumps(own.decode_batch(chunks)))


def their_run(folder):
    """KL and the share of equal first choices for each file, and what the whole run cost."""
    logits = folder / "logits.bin"
    llama = ["llama-perplexity", "-f", folder / "text.txt", "-c", CHUNK, "--chunks", CHUNKS]
    llama += ["-t", os.cpu_count(), "--kl-divergence-base", logits]
    runs = [run(*llama, "-m", folder / "F32.gguf")]
    runs += [run(*llama, "-m", folder / f"{kind}.gguf", "--kl-divergence") for kind in KINDS]
    logs, seconds, memory = zip(*runs, strict=True)
    found = [
        [float(re.search(rf"{key}: +([\d.]+)", log)[1]) for key in ("Mean +KLD", "Same top p")]
        for log in logs[1:]
    ]
    return found, (CHUNKS * (CHUNK // 2 - 1), sum(seconds), max(memory), logits.stat().st_size)


def our_run(folder):
    """The same, on the second half of each chunk, which is all that llama-perplexity scores."""
    store, files = folder / "store", [f"{kind}={folder / kind}.gguf" for kind in KINDS]
    options = "--corpus", folder / "text.json", "--out", store
    _, seconds, memory = run(sys.executable, "-m", "ranklaw", "divergence", MODEL, *files, *options)
    rows = ranklaw.divergence(store, min_context=CHUNK // 2 + 1)
    found = [[row.kl, 100 * row.top1_agreement] for kind in KINDS for row in rows.where(model=kind)]
    entry = ranklaw.measurements(store)[-1]
    stored = sum(path.stat().st_size for path in store.rglob("*.parquet"))
    return found, (entry.tokens, seconds, memory, stored)


def main(articles, folder):
    write_inputs(articles, folder)
    runs = {"llama-perplexity": their_run(folder), "ranklaw divergence": our_run(folder)}
    costs = "Tokens scored | Seconds | ms per token | Peak MiB | Store or logits, MB"
    print(f"| Tool | {' | '.join(KINDS)} | {costs} |")
    print("| --- " * (6 + len(KINDS)) + "|")
    for tool, (found, (tokens, seconds, memory, disk)) in runs.items():
        cells = [f"{kl:.5f}, {same:.1f}%" for kl, same in found]
        cells += [
            f"{tokens:,}",
            f"{seconds:.0f}",
            f"{1000 * seconds / tokens:.1f}",
            f"{memory:,.0f}",
            f"{disk / 1e6:.1f}",
        ]
        print(f"| `{tool}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(sys.argv[2] if sys.argv[2:] else scratch))
