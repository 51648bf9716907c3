"""Scoring speed and peak memory, beside other scorers and the machine's limit.

    python benchmarks/speed.py --long wikipedia.jsonl --short hotpotqa.jsonl

Each scorer stays loaded in a process of its own. All get the same documents, and take turns pass by
pass, so that a slow minute hits all alike. The clock covers tokenising and scoring. Needs the
`benchmark` extra, and llama.cpp's `llama-perplexity` on the PATH for that column.
"""

import argparse
import multiprocessing
import os
import re
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from statistics import median

import torch
import transformers

from ggufs import write_gguf
from peak import peak_memory
from ranklaw.corpus import Corpus, draw_sample
from ranklaw.models.catalog import expand_models
from ranklaw.scoring.kernels import matmul
from scorers import LmEval, PlainLoop, Ranklaw

CONTEXT, PASSES = 512, 3
MODELS = ["pythia-14m", "pythia-70m", "SmolLM2-135M"]
SCORERS = {"ranklaw": Ranklaw, "lm-eval": LmEval, "plain loop": PlainLoop}
BATCH_SIZES = {"long": [1, 2, 4], "short": [4, 16, 64]}

_loaded = {}


def _load(scorer, model):
    _loaded["scorer"] = SCORERS[scorer](model, CONTEXT)


def _time(texts, batch_size):
    started = time.perf_counter()
    _loaded["scorer"].score(texts, batch_size)
    return time.perf_counter() - started


class InProcess:
    def __init__(self, scorer, model):
        self._pool = ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), _load, (scorer, model)
        )

    def seconds(self, texts, batch_size, _tokens):
        return self._pool.submit(_time, texts, batch_size).result()

    def close(self):
        memory = self._pool.submit(peak_memory).result()
        self._pool.shutdown()
        return memory


class LlamaPerplexity:
    """By its own log, without loading. It applies the head to only half of each chunk."""

    def __init__(self, model, folder):
        tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        lm = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
        split = "smollm" if "Smol" in model else "olmo"
        self._file, self._memory = write_gguf(folder / "model.gguf", lm, tokenizer, "F32", split), 0

    def seconds(self, texts, batch_size, tokens):
        text = Path(self._file).with_name("text.txt")
        text.write_text("\n".join(texts), "utf-8")
        chunk = min(CONTEXT, 32 * round(tokens / len(texts) / 32))
        options = f"-c {chunk} -b {chunk * batch_size} -t {torch.get_num_threads()}"
        command = ["llama-perplexity", "-m", self._file, "-f", text, *options.split()]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            log = process.stdout.read().decode()
            self._memory = max(self._memory, os.wait4(process.pid, 0)[2].ru_maxrss / 1024)
        chunks = int(re.search(r"over (\d+) chunks", log)[1])
        seconds = _logged_at("Final estimate", log) - _logged_at("tokenizing the input", log)
        return seconds * tokens / (chunks * chunk)

    def close(self):
        return self._memory


def _logged_at(event, log):
    minutes, seconds = re.search(rf"(\d+)\.(\d+\.\d+)\.\d+ I .*{event}", log).groups()
    return 60 * int(minutes) + float(seconds)


def best_matmul_rate():
    """FLOP/s of the better of torch's two libraries, threaded inside a product or across them."""
    cores, best = torch.get_num_threads(), 0
    products = [torch.nn.functional.linear]
    if hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        products.append(lambda a, b: torch.ops.mkldnn._linear_pointwise(a, b, None, "none", [], ""))
    for product in products:
        for rows, threads in (2048, 1), (1024, cores):
            matrices = [torch.randn(rows, rows)] * (2**34 // rows**3)
            with ThreadPoolExecutor(
                threads, "", torch.set_num_threads, (cores // threads,)
            ) as pool:
                for _ in range(2):
                    started = time.perf_counter()
                    list(pool.map(product, matrices, matrices))
                    best = max(best, 2 * len(matrices) * rows**3 / (time.perf_counter() - started))
    torch.set_num_threads(cores)
    return best


def flops_per_token(model, lengths):
    """Two per weight of every matrix but the embeddings, and causal attention."""
    config = transformers.AutoConfig.from_pretrained(model)
    with torch.device("meta"):
        lm = transformers.AutoModelForCausalLM.from_config(config)
    weights = sum(
        layer.weight.numel()
        for layer in lm.modules()
        if isinstance(layer, torch.nn.Linear | transformers.pytorch_utils.Conv1D)
    )
    mean_context = sum(length**2 / 2 for length in lengths) / sum(lengths)
    return 2 * weights + 4 * config.num_hidden_layers * config.hidden_size * mean_context


def cut_documents(model, corpus, flops):
    """Texts that fit the context and take about so many FLOPs, and their numbers of tokens."""
    tokenizer, texts, lengths = transformers.AutoTokenizer.from_pretrained(model), [], []
    per_token = flops_per_token(model, [1])
    for document in draw_sample(corpus).documents:
        ids = tokenizer(document.text, truncation=True, max_length=CONTEXT).input_ids
        texts.append(tokenizer.decode(ids, clean_up_tokenization_spaces=False))
        lengths.append(len(ids) - 1)
        if sum(lengths) * per_token >= flops:
            break
    return texts, lengths


def benchmark_row(model, kind, corpus, scorers, flops):
    texts, lengths = cut_documents(model, corpus, flops)
    some = max(BATCH_SIZES[kind][-1], len(texts) // 8)
    batch_sizes = {}
    for name, scorer in scorers.items():  # This also warms each one up.
        tried = BATCH_SIZES[kind][:1] if name == "ranklaw" else BATCH_SIZES[kind]
        seconds = [scorer.seconds(texts[:some], size, sum(lengths[:some])) for size in tried]
        batch_sizes[name] = tried[seconds.index(min(seconds))]
    speeds, rates = {name: [] for name in scorers}, []
    for _ in range(PASSES):
        rates.append(best_matmul_rate())
        for name, scorer in scorers.items():
            speeds[name].append(
                sum(lengths) / scorer.seconds(texts, batch_sizes[name], sum(lengths))
            )
    limit = max(rates) / flops_per_token(model, lengths)
    cells = [model.partition("/")[2], kind, f"{sum(lengths):,}", f"{limit:,.0f}"]
    cells.append(f"{median(speeds['ranklaw']) / limit:.0%}")
    spreads = (
        f"{median(s):,.0f} ±{(max(s) - min(s)) / 2 / median(s):.0%}" for s in speeds.values()
    )
    return [*cells, *spreads], max(rates)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", required=True, help="JSON Lines with a text field")
    parser.add_argument("--short", required=True, help="JSON Lines with question and answer fields")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--rivals", nargs="*", default=[*list(SCORERS)[1:], "llama-perplexity"])
    parser.add_argument("--flops", type=float, default=1e12, help="the work in each pass")
    options = parser.parse_args()
    os.environ["TRANSFORMERS_VERBOSITY"] = "error"
    corpora = {
        "long": Corpus(options.long),
        "short": Corpus(options.short, fields=["question", "answer"]),
    }
    names = ["ranklaw", *(name for name in options.rivals if name in SCORERS or shutil.which(name))]
    header = ["Model", "Documents", "Tokens", "Limit", "Share", *names]
    print("| " + " | ".join(header) + " |\n" + "| --- " * len(header) + "|")
    remarks = [f"Products go through {'oneDNN' if matmul.USE_ONEDNN else 'torch'}."]
    for (model,) in map(expand_models, options.models):
        with tempfile.TemporaryDirectory() as folder:
            scorers = {
                name: InProcess(name, model)
                if name in SCORERS
                else LlamaPerplexity(model, Path(folder))
                for name in names
            }
            for kind, corpus in corpora.items():
                cells, rate = benchmark_row(model, kind, corpus, scorers, options.flops)
                print("| " + " | ".join(cells) + " |", flush=True)
            peaks = ", ".join(f"{name} {scorer.close():,.0f}" for name, scorer in scorers.items())
            remarks.append(f"{model}: {rate / 1e9:.0f} GFLOP/s. Peak MiB: {peaks}.")
    print("", *remarks, sep="\n")


if __name__ == "__main__":
    main()
