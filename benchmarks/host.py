"""How many tokens a second the host can feed to a model, and store.

    python benchmarks/host.py wikipedia.jsonl

The model is replaced by constants. What remains is reading, tokenising, batching and writing, which
is what a fast GPU would wait for. It stands beside the `tokenizers` library alone.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import tokenizers
from huggingface_hub import hf_hub_download

import ranklaw
from ranklaw.corpus import draw_sample
from ranklaw.scoring.engines.hf.checkpoint import Checkpoint
from ranklaw.scoring.engines.hf.loading import Loader
from ranklaw.scoring.run.batches import Abilities, plan_batches
from ranklaw.scoring.run.job import Job
from ranklaw.scoring.run.resuming import measure
from ranklaw.scoring.text.cut_sample import CutSample
from ranklaw.store import Settings
from ranklaw.store.columns import COLUMNS, SCORES

MODEL, BATCH_TOKENS = "EleutherAI/pythia-70m", 16_384


def constants(shards):
    for windows in shards:
        list(plan_batches(windows, BATCH_TOKENS, Abilities()))
        tokens = sum(window.targets for window in windows)
        yield {name: np.ones(tokens, COLUMNS[name].type.to_pandas_dtype()) for name in SCORES}


def best_rate(work):
    """Of three runs. `work` gives the number of its tokens."""

    def rate():
        started = time.perf_counter()
        return work() / (time.perf_counter() - started)

    return max(rate() for _ in range(3))


def main(path):
    settings = Settings(512, 512, truncate=False, dtype="float32")
    model, tokenizer = Loader(MODEL, Checkpoint.locate(MODEL), settings, False).preview(None)

    def host():
        sample = draw_sample(ranklaw.Corpus(path))
        job = Job(
            model, tokenizer, sample, CutSample(sample, tokenizer, settings), settings, on_gpu=True
        )
        with tempfile.TemporaryDirectory() as store:
            return measure(job, Path(store), constants).manifest.tokens

    alone = tokenizers.Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    texts = list(pd.read_json(path, lines=True).text)
    ours, theirs = best_rate(host), best_rate(lambda: sum(map(len, alone.encode_batch(texts))))
    print("| The host, tokens/s | `tokenizers` alone | Share |\n" + "| --- " * 3 + "|")
    print(f"| {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.0%} |")


if __name__ == "__main__":
    main(sys.argv[1])
