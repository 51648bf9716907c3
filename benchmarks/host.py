"""How many tokens a second the host can feed to a model, and store.

    python benchmarks/host.py wikipedia.jsonl

The model is replaced by random scores. What remains is reading, tokenising, batching and writing,
which is what a fast GPU would wait for. It stands beside the `tokenizers` library alone.
"""

import json
import sys
import tempfile
import time
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import tokenizers
from huggingface_hub import hf_hub_download

import ranklaw
from ranklaw.corpus import draw_samples
from ranklaw.options.scoring import ScoringOptions
from ranklaw.process_setup import prepare_process
from ranklaw.scoring.engines import ENGINES
from ranklaw.scoring.engines.hf.engine import started
from ranklaw.scoring.run.batches import Abilities, plan_batches
from ranklaw.scoring.run.driver import Driver
from ranklaw.scoring.run.engine import Served
from ranklaw.store import Settings

MODEL, BATCH_TOKENS, COPIES = "EleutherAI/pythia-70m", 16_384, 4
OPTIONS = ScoringOptions(progress=False)


@cache
def made_up_scores():
    """As varied as real ones, since constants would be too quick to compress."""
    rng, tokens = np.random.default_rng(0), 1 << 17
    floats = ("logprob", "top_logprob", "mass_above", "entropy")
    return {
        "rank": rng.zipf(1.4, tokens).clip(max=50_000),
        "ties": np.zeros(tokens, np.int64),
        "top_token_id": rng.zipf(1.3, tokens) % 50_000,
        **{name: rng.random(tokens, np.float32) for name in floats},
    }


def score(shards):
    for windows in shards:
        plan_batches(windows, BATCH_TOKENS, Abilities())
        tokens = sum(window.targets for window in windows)
        yield {name: column[:tokens] for name, column in made_up_scores().items()}


def as_on_a_gpu():
    with started(OPTIONS) as prepare:
        prepared = prepare(MODEL, MODEL, Settings.of(OPTIONS))
    prepared.on_gpu = True
    prepared.serving = lambda settings: nullcontext(Served(score))
    return prepared


def host(prepared, path):
    with tempfile.TemporaryDirectory() as store:
        samples = draw_samples([ranklaw.Corpus(path)])
        driver = Driver({MODEL: MODEL}, samples, Path(store), OPTIONS, ENGINES, lambda *_: prepared)
        (measurement,) = driver.score(estimate_of=None)
        return measurement.manifest.tokens


def best_rates(works):
    """Of three runs, in turn. Each work gives the number of its tokens."""

    def rate(work):
        started_at = time.perf_counter()
        return work() / (time.perf_counter() - started_at)

    return np.max([[rate(work) for work in works] for _ in range(3)], axis=0)


def main(path):
    prepare_process()
    prepared = as_on_a_gpu()
    alone = tokenizers.Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    texts = list(pd.read_json(path, lines=True).text) * COPIES
    with tempfile.TemporaryDirectory() as folder:
        text_file, token_file = Path(folder, "text.jsonl"), Path(folder, "tokens.bin")
        text_file.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        ids = [encoding.ids for encoding in alone.encode_batch_fast(texts)]
        np.concatenate(ids).astype(np.uint16).tofile(token_file)
        on_text, with_offsets, without_offsets, on_ids = best_rates(
            [
                lambda: host(prepared, text_file),
                lambda: sum(map(len, alone.encode_batch(texts))),
                lambda: sum(map(len, alone.encode_batch_fast(texts))),
                lambda: host(prepared, token_file),
            ]
        )
    print("| Work | Tokens a second | The host's share |\n" + "| --- " * 3 + "|")
    print(f"| The host, on text | {on_text:,.0f} | |")
    for name, rate in ("encode_batch", with_offsets), ("encode_batch_fast", without_offsets):
        print(f"| `{name}` alone | {rate:,.0f} | {on_text / rate:.0%} |")
    print(f"| The host, on a token file | {on_ids:,.0f} | |")


if __name__ == "__main__":
    main(sys.argv[1])
