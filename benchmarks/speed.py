"""Scoring speed and peak memory, beside other scorers and the machine's limit.

    python benchmarks/speed.py --long wikipedia.jsonl --short hotpotqa.jsonl

Each scorer runs in a process of its own, in float32 on the CPU, on the same documents cut to 512
tokens. The clock covers tokenising and scoring, and for ranklaw also writing the store. It leaves
out imports and loading the model. Needs the `benchmark` extra.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import transformers

from peak import peak_memory
from ranklaw.corpus import Corpus, draw_sample
from ranklaw.models.catalog import expand_models
from ranklaw.scoring.kernels.matmul import linear

CONTEXT = 512
PASSES = 3  # Shared machines are noisy, so every figure is the best of several.
MODELS = ["pythia-14m", "pythia-70m", "pythia-160m", "gpt2", "SmolLM2-135M"]
# A rival's best batch size is reported. minicons, by far the slowest, runs only the first.
BATCH_SIZES = {"long": [1, 2], "short": [8, 32]}


def ranklaw_scorer(model):
    from ranklaw.scoring.hf import anatomy
    from ranklaw.scoring.hf.checkpoint import Checkpoint
    from ranklaw.scoring.hf.loading import Recipe
    from ranklaw.scoring.run.job import Job
    from ranklaw.scoring.run.resuming import measure
    from ranklaw.scoring.text.windows import Windows
    from ranklaw.store import Settings

    settings = Settings(CONTEXT, CONTEXT, truncate=True, dtype="float32")
    recipe = Recipe(model, Checkpoint.locate(model), settings, trust_remote_code=False)
    skeleton, tokenizer = recipe.preview()
    info = anatomy.describe(skeleton, tokenizer, model, None, model, "")
    recipe.checkpoint.weight_files()
    scorer = recipe.scorer("cpu")

    def score(texts, _batch_size):
        sample = draw_sample(Corpus(texts))
        job = Job(info, tokenizer, sample, Windows(sample, tokenizer, settings), settings)
        with tempfile.TemporaryDirectory() as store:
            measure(job, Path(store), scorer.score, on_gpu=False)

    return score


def lm_eval_scorer(model):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    lm = HFLM(model, device="cpu", dtype="float32", max_length=CONTEXT)

    def score(texts, batch_size):
        lm.batch_size_per_gpu = batch_size
        requests = [Instance("loglikelihood_rolling", {}, (text,), 0) for text in texts]
        lm.loglikelihood_rolling(requests, disable_tqdm=True)

    return score


def minicons_scorer(model):
    from minicons.scorer import IncrementalLMScorer

    lm = IncrementalLMScorer(model, "cpu", dtype=torch.float32)
    return lambda texts, batch_size: [
        lm.token_score(part, rank=True) for part in batches(texts, batch_size)
    ]


def plain_scorer(model):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model, padding_side="right")
    tokenizer.pad_token = tokenizer.eos_token
    lm = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)

    @torch.inference_mode()
    def score(texts, batch_size):
        for part in batches(sorted(texts, key=len), batch_size):
            batch = tokenizer(part, padding=True, return_tensors="pt")
            logits = lm(**batch, use_cache=False).logits[:, :-1]
            own = logits.gather(2, batch.input_ids[:, 1:, None])
            (logits >= own).sum(2), own[..., 0] - logits.logsumexp(2)

    return score


SCORERS = {
    "ranklaw": ranklaw_scorer,
    "lm-eval": lm_eval_scorer,
    "minicons": minicons_scorer,
    "plain loop": plain_scorer,
}


def batches(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


def time_in_this_process():
    """Batch sizes go up, so the peak memory after each belongs to it."""
    task, runs = json.load(sys.stdin), []
    score = SCORERS[task["scorer"]](task["model"])
    score([text for text, _ in task["passes"][0][:2]], 1)
    for batch_size in task["batch_sizes"]:
        for documents in task["passes"]:
            texts, lengths = zip(*documents, strict=True)
            started = time.perf_counter()
            score(list(texts), batch_size)
            runs.append((sum(lengths) / (time.perf_counter() - started), peak_memory()))
    print(json.dumps(max(runs)))


def time_in_a_new_process(scorer, model, passes, batch_sizes):
    """Tokens per second of the best pass, and peak memory in MiB."""
    task = {"scorer": scorer, "model": model, "passes": passes, "batch_sizes": batch_sizes}
    command = [sys.executable, __file__, "--child"]
    done = subprocess.run(command, input=json.dumps(task), text=True, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def best_matmul_rate():
    """FLOP/s of the best of torch's two libraries, threaded inside a product or across them."""
    cores = torch.get_num_threads()
    best = 0
    for product in (linear, torch.nn.functional.linear):
        for rows, threads in ((2048, 1), (1024, cores)):
            matrix = torch.randn(rows, rows)
            repeats = 2**34 // rows**3
            with ThreadPoolExecutor(
                threads, "", torch.set_num_threads, (cores // threads,)
            ) as pool:
                for _ in range(PASSES):
                    started = time.perf_counter()
                    list(pool.map(product, [matrix] * repeats, [matrix] * repeats))
                    best = max(best, 2 * repeats * rows**3 / (time.perf_counter() - started))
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


def cut_documents(model, corpus):
    """Each text cut to the context, with its number of scored tokens."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    for document in draw_sample(corpus).documents:
        ids = tokenizer(document.text, truncation=True, max_length=CONTEXT).input_ids
        yield tokenizer.decode(ids, clean_up_tokenization_spaces=False), len(ids) - 1


def split_into_passes(documents, tokens, fewest):
    """Other documents for each pass, so that no pass gains from an earlier one's caches."""
    mean_length = sum(length for _, length in documents) / len(documents)
    count = min(max(fewest, round(tokens / mean_length)), len(documents) // PASSES)
    return batches(documents, count)[:PASSES]


def benchmark_row(model, kind, corpus, rivals, flops):
    documents = list(cut_documents(model, corpus))
    per_token = flops_per_token(model, [length for _, length in documents])
    rate = best_matmul_rate()
    passes = split_into_passes(documents, flops / per_token, fewest=1)
    speed, memory = time_in_a_new_process("ranklaw", model, passes, [None])
    rate = max(rate, best_matmul_rate())
    cells = [model.partition("/")[2], kind, f"{rate / 1e9:.0f}", f"{rate / per_token:,.0f}"]
    cells += [f"{speed * per_token / rate:.0%}", f"{speed:,.0f} ({memory:,.0f})"]
    for rival in rivals:
        # Slower scorers get fewer documents. They have no start-up or tail to spread over more.
        tokens, sizes = flops / per_token / 20, BATCH_SIZES[kind]
        if rival == "minicons":
            tokens, sizes = 300, sizes[:1]
        passes = split_into_passes(documents, tokens, fewest=sizes[-1])
        cells.append(
            "{:,.0f} ({:,.0f})".format(*time_in_a_new_process(rival, model, passes, sizes))
        )
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", help="JSON Lines with a text field")
    parser.add_argument("--short", help="JSON Lines with question and answer fields")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--rivals", nargs="*", default=list(SCORERS)[1:])
    parser.add_argument("--flops", type=float, default=3e12, help="the work in each pass")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return time_in_this_process()
    os.environ["TRANSFORMERS_VERBOSITY"] = "error"
    corpora = {
        "long": options.long and Corpus(options.long, limit=1000),
        "short": options.short and Corpus(options.short, fields=["question", "answer"]),
    }
    header = ["Model", "Documents", "GFLOP/s", "Limit", "Share", "ranklaw", *options.rivals]
    print("Tokens per second, with peak memory in MiB in brackets.\n")
    print("| " + " | ".join(header) + " |\n" + "| --- " * len(header) + "|")
    for name in options.models:
        for kind, corpus in corpora.items():
            if corpus:
                row = benchmark_row(
                    *expand_models(name), kind, corpus, options.rivals, options.flops
                )
                print("| " + " | ".join(row) + " |", flush=True)
    return None


if __name__ == "__main__":
    main()
