"""Checks and times the GPU path, on random models of real shapes. It downloads nothing.

    python benchmarks/gpu.py [--device cuda] [--shapes 70M 0.5B 7B]

It exits with an error if ranks or divergence differ from those of full logits in float64. The
shape `miniature` runs on a CPU in seconds. The 7B takes about 45 GB in float32. Needs the
`benchmark` extra. The rivals run first, since the fast layers then take over the weights.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers
from lm_eval.models.huggingface import HFLM

import ranklaw
from ranklaw.corpus import draw_sample
from ranklaw.scoring.engines.hf import probing
from ranklaw.scoring.engines.hf.fast_layers import tune
from ranklaw.scoring.engines.hf.precision import full_float32
from ranklaw.scoring.engines.hf.scorer import Scorer
from ranklaw.scoring.engines.hf.tokenizer import HubTokenizer
from ranklaw.scoring.run.engine import Role
from ranklaw.scoring.run.job import Job
from ranklaw.scoring.run.resuming import measure
from ranklaw.scoring.run.scores import split
from ranklaw.scoring.text.cut_sample import CutSample
from ranklaw.scoring.text.window import Window
from ranklaw.store import ModelInfo, Settings
from scorers import plain_scores

# A Qwen2's width, inner width, layers, heads, key heads, vocabulary; then context and windows.
SHAPES = {
    "miniature": (32, 64, 2, 4, 2, 3000, 32, 8),
    "70M": (512, 2048, 6, 8, 8, 50_304, 512, 2048),
    "0.5B": (896, 4864, 24, 14, 2, 151_936, 512, 512),
    "7B": (3584, 18_944, 28, 28, 4, 152_064, 512, 128),
}

BATCH_SIZES = 2, 8, 32


def random_model(shape, dtype, device):
    names = "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"
    sizes = dict(zip([*names, "num_key_value_heads", "vocab_size"], shape, strict=False))
    torch.manual_seed(0)
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(
            transformers.Qwen2Config(**sizes), dtype=dtype
        )
    model.lm_head.weight.data.normal_(std=3 / shape[0] ** 0.5)  # Logits as wide as real ones.
    return model.eval().requires_grad_(False)


def as_windows(ids):
    return [replace(Window.of(row), document=number) for number, row in enumerate(ids)]


def exact_logits(model, ids):
    """The model's own trunk, and its head in float64."""
    with probing.stopped_at_head(model), full_float32():
        hidden = probing.head_input(model, torch.from_numpy(ids[:, :-1])).flatten(0, 1).double()
    return torch.cat([hidden @ rows.double().T for rows in model.lm_head.weight.split(8192)], 1)


def check(model, settings, ids):
    """The share of ranks that are exact, and the relative error of KL."""
    windows, base = as_windows(ids), Scorer(model, "base", settings, Role(is_base=True))
    (scores,), logits = base.score([windows]), exact_logits(model, ids)
    own = logits.gather(1, torch.from_numpy(ids[:, 1:]).to(logits.device).reshape(-1, 1))
    # Among 150,000 random logits, some are closer to the true token's than float32 can tell.
    best, worst = ((logits >= own + step).sum(1).cpu().numpy() for step in (1e-4, -1e-4))
    assert ((best <= scores["rank"]) & (scores["rank"] <= worst)).all(), "ranks differ"
    exact = np.mean(scores["rank"] == (logits >= own).sum(1).cpu().numpy())

    weight = model.lm_head.weight
    model.lm_head.weight = torch.nn.Parameter(
        weight + 0.05 * weight.roll(1, 0), requires_grad=False
    )
    parts = split(scores, [window.targets for window in windows])
    paired = [replace(window, base=part) for window, part in zip(windows, parts, strict=True)]
    (found,) = Scorer(model, "other", settings, Role(reference=base.reference)).score([paired])
    p, q = logits.softmax(1), exact_logits(model, ids).softmax(1)
    kl, overlap = (p * (p / q).log()).sum(1).cpu(), torch.minimum(p, q).sum(1).cpu()
    np.testing.assert_allclose(found["kl"], kl, rtol=1e-2, atol=1e-6)
    np.testing.assert_allclose(found["acceptance"], overlap, atol=1e-4)
    return exact, abs(found["kl"].mean() / kl.mean().item() - 1)


def speed(work, tokens, device):
    """Tokens per second, and peak MiB beyond what was held before, of the second of two runs."""
    on_gpu = device != "cpu"
    for _ in range(2):
        if on_gpu:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        held, started = torch.cuda.memory_allocated() if on_gpu else 0, time.perf_counter()
        try:
            work()
        except torch.OutOfMemoryError:
            return 0, 0
        if on_gpu:
            torch.cuda.synchronize()
    seconds = time.perf_counter() - started
    return tokens / seconds, (torch.cuda.max_memory_allocated() - held) / 2**20 if on_gpu else 0


def numbering_tokenizer(size):
    """Each token is spelled as its own number, so that any ids can be given as text."""
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(n): n for n in range(size)}, "0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<end>", pad_token="0"
    )


def product_limit(model, context, device):
    """The tokens a second that the model's FLOPs allow, at the rate of a large 16-bit product."""
    side, config = 8192 if device != "cpu" else 64, model.config
    matrix = torch.randn(side, side, dtype=torch.bfloat16, device=device)
    rate, _ = speed(lambda: [matrix @ matrix for _ in range(10)], 10 * 2 * side**3, device)
    weights = model.num_parameters() - model.get_input_embeddings().weight.numel()
    return rate / (2 * weights + 2 * config.num_hidden_layers * context * config.hidden_size)


def rivals(model, tokenizer, ids, device):
    """lm-eval's path that sorts by length, given tokens, and a plain loop, each at its best."""
    tokens, rows = ids[:, 1:].size, ids.tolist()
    requests = [(("", str(number)), row[:1], row[1:]) for number, row in enumerate(rows)]
    lm = HFLM(model, tokenizer=tokenizer, backend="causal", max_length=ids.shape[1] - 1)

    def lm_eval(batch_size):
        lm.batch_size_per_gpu = batch_size
        lm._loglikelihood_tokens(requests, disable_tqdm=True)

    def plain_loop(batch_size):
        for batch in torch.from_numpy(ids).split(batch_size):
            for column in plain_scores(model, batch.to(device)):
                column.cpu()

    return [
        max(speed(partial(rival, size), tokens, device) for size in BATCH_SIZES)
        for rival in (lm_eval, plain_loop)
    ]


def end_to_end(model, tokenizer, scorer, settings, ids):
    """From text to a written store."""
    sample = draw_sample(ranklaw.Corpus([" ".join(map(str, row)) for row in ids.tolist()]))
    tokenizer = HubTokenizer(tokenizer, "model", None)
    info = ModelInfo("model", "family", "", "qwen2", "", "", 1, 1, model.config.vocab_size)
    job = Job(info, tokenizer, CutSample(sample, tokenizer, settings), settings, on_gpu=True)
    with tempfile.TemporaryDirectory() as store:
        measure(job, Path(store), scorer.score)


def benchmark(name, dtype, device):
    *shape, context, count = SHAPES[name]
    model, tokens = random_model(shape, getattr(torch, dtype), device), count * context
    settings, tokenizer = Settings(context, context, False, dtype), numbering_tokenizer(shape[-1])
    ids = np.random.default_rng(0).integers(1, shape[-1], size=(count, context + 1))
    limit, others = product_limit(model, context, device), rivals(model, tokenizer, ids, device)
    with probing.stopped_at_head(model), full_float32():
        plain_hidden = probing.head_input(model, torch.from_numpy(ids[:1, :-1]))
    assert tune(model, context, name), "the fast layers were refused"
    with probing.stopped_at_head(model), full_float32():
        hidden = probing.head_input(model, torch.from_numpy(ids[:1, :-1]))
    assert (hidden - plain_hidden).norm() <= 1e-4 * plain_hidden.norm(), "the fast layers differ"
    exact, kl_error = check(model, settings, ids[:1])
    scorer, windows = Scorer(model, name, settings), as_windows(ids)
    ours = speed(lambda: list(scorer.score([windows])), tokens, device)
    whole = speed(partial(end_to_end, model, tokenizer, scorer, settings, ids), tokens, device)
    cells = [name, dtype, f"{exact:.1%}", f"{kl_error:.0e}", f"{ours[0] / limit:.0%}"]
    cells += ["{:,.0f} ({:,.0f})".format(*figures) for figures in (ours, whole, *others)]
    print(f"| {' | '.join(cells)} |", flush=True)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--shapes", nargs="+", default=["70M", "0.5B", "7B"], choices=SHAPES)
    options = parser.parse_args(arguments)
    print(
        "| Shape | dtype | Exact ranks | KL error | Of the 16-bit limit "
        "| ranklaw, tokens/s (MiB) | From text to store | lm-eval | Plain loop |"
    )
    print("| --- " * 9 + "|")
    for name in options.shapes:
        for dtype in "float32", "bfloat16":
            benchmark(name, dtype, options.device)


if __name__ == "__main__":
    main()
