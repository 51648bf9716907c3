"""KL of real GGUF files beside llama.cpp's own, on the same tokens, with what each tool costs.

    python benchmarks/quantisations.py wikipedia.jsonl

Needs the `gguf` extra, and llama.cpp's `llama-quantize` and `llama-perplexity` on the PATH.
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
import transformers

import ranklaw
from ggufs import write_gguf

MODEL, KINDS = "HuggingFaceTB/SmolLM2-135M", ["Q8_0", "Q4_0"]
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
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    write_gguf(folder / "F32.gguf", model, tokenizer, pre_tokenizer="smollm")
    for kind in KINDS:
        run("llama-quantize", folder / "F32.gguf", folder / f"{kind}.gguf", kind)
    text = " ".join(" ".join(pd.read_json(articles, lines=True).text[:40]).split())
    text = text.encode("ascii", "ignore").decode()
    ids = tokenizer(text).input_ids
    chunks = [ids[start : start + CHUNK] for start in range(0, CHUNK * CHUNKS, CHUNK)]
    assert all(tokenizer(tokenizer.decode(chunk)).input_ids == chunk for chunk in chunks)
    (folder / "text.txt").write_text(text)
    (folder / "text.json").write_text(json.dumps(tokenizer.batch_decode(chunks)))
    return model.config.hidden_size


def main(articles, folder):
    width = write_inputs(articles, folder)
    logits = folder / "logits.bin"
    llama = ["llama-perplexity", "-f", folder / "text.txt", "-c", CHUNK, "--chunks", CHUNKS]
    llama += ["-t", os.cpu_count(), "--kl-divergence-base", logits]
    theirs = [run(*llama, "-m", folder / "F32.gguf")]
    theirs += [run(*llama, "-m", folder / f"{kind}.gguf", "--kl-divergence") for kind in KINDS]
    files = [f"{kind}={folder / kind}.gguf" for kind in KINDS]
    options = "--corpus", folder / "text.json", "--out", folder / "store"
    _, seconds, memory = run(sys.executable, "-m", "ranklaw", "divergence", MODEL, *files, *options)

    print("| File | KL | llama.cpp's | Same top token | llama.cpp's |\n" + "| --- " * 5 + "|")
    for kind, (log, _, _) in zip(KINDS, theirs[1:], strict=True):
        (entry,) = ranklaw.measurements(folder / "store").where(model=kind)
        tokens = pd.read_parquet(f"{entry.folder}/tokens").query(f"position > {CHUNK // 2}")
        same = (tokens.top_token_id == tokens.base_top_token_id).mean()
        kl, top = (
            float(re.search(rf"{key}: +([\d.]+)", log)[1]) for key in ("Mean +KLD", "Same top p")
        )
        print(f"| {kind} | {tokens.kl.mean():.5f} | {kl:.5f} | {same:.1%} | {top:.1f}% |")
    stored = sum(path.stat().st_size for path in (folder / "store").rglob("*.parquet"))
    print("\n| Tool | Tokens scored | Seconds | Peak MiB | Disk, MB |\n" + "| --- " * 5 + "|")
    disk = (stored + 4 * width * entry.tokens) / 1e6  # With the temporary file of the head's input.
    print(f"| ranklaw | {entry.tokens:,} | {seconds:.0f} | {memory:,.0f} | {disk:.0f} |")
    _, seconds, memory = zip(*theirs, strict=True)
    disk = logits.stat().st_size / 1e6
    print(f"| llama.cpp | {len(tokens):,} | {sum(seconds):.0f} | {max(memory):,.0f} | {disk:.0f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
