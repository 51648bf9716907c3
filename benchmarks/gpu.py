"""Checks and times the GPU path, on random models of real shapes. It downloads nothing.

    python benchmarks/gpu.py [--device cuda] [--shapes 0.5B 7B]

It exits with an error if ranks or divergence differ from those of full logits in float64. The
shape `miniature` runs on a CPU in seconds. The 7B takes about 45 GB in float32.
"""

import argparse
import time
from dataclasses import replace
from functools import partial

import numpy as np
import torch
import transformers

from peak import peak_memory
from ranklaw.scoring.engines.hf import probing
from ranklaw.scoring.engines.hf.precision import full_float32
from ranklaw.scoring.engines.hf.scorer import Scorer
from ranklaw.scoring.run.scores import split
from ranklaw.scoring.text.window import Window
from ranklaw.store import Settings
from scorers import plain_scores

# Qwen2.5's: width, inner width, layers, heads, key heads, vocabulary; then context and windows.
SHAPES = {
    "miniature": (32, 64, 2, 4, 2, 3000, 32, 8),
    "0.5B": (896, 4864, 24, 14, 2, 151_936, 512, 512),
    "7B": (3584, 18_944, 28, 28, 4, 152_064, 512, 128),
}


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
    windows, base = as_windows(ids), Scorer(model, "base", settings, "base")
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
    (found,) = Scorer(model, "other", settings, base.reference).score([paired])
    p, q = logits.softmax(1), exact_logits(model, ids).softmax(1)
    kl, overlap = (p * (p / q).log()).sum(1).cpu(), torch.minimum(p, q).sum(1).cpu()
    np.testing.assert_allclose(found["kl"], kl, rtol=1e-2, atol=1e-6)
    np.testing.assert_allclose(found["acceptance"], overlap, atol=1e-4)
    return exact, abs(found["kl"].mean() / kl.mean().item() - 1)


def speed(work, tokens, device):
    """Tokens per second and peak MiB, of the second of two runs."""
    for _ in range(2):
        if device != "cpu":
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        started = time.perf_counter()
        work()
    seconds = time.perf_counter() - started
    return (
        tokens / seconds,
        peak_memory() if device == "cpu" else torch.cuda.max_memory_allocated() / 2**20,
    )


def benchmark(name, dtype, device):
    *shape, context, count = SHAPES[name]
    model, settings = (
        random_model(shape, getattr(torch, dtype), device),
        Settings(context, context, False, dtype),
    )
    ids = np.random.default_rng(0).integers(shape[-1], size=(count, context + 1))
    exact, kl_error = check(model, settings, ids[:1])
    scorer, windows = Scorer(model, name, settings), as_windows(ids)

    def plain_loop(batch_size):
        for batch in torch.from_numpy(ids).split(batch_size):
            for column in plain_scores(model, batch.to(device)):
                column.cpu()

    ours = speed(lambda: list(scorer.score([windows])), count * context, device)
    plain = max(speed(partial(plain_loop, size), count * context, device) for size in (2, 8))
    cells = ("{:,.0f} ({:,.0f})".format(*figures) for figures in (ours, plain))
    print(f"| {name} | {dtype} | {exact:.1%} | {kl_error:.0e} | {' | '.join(cells)} |", flush=True)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--shapes", nargs="+", default=["0.5B", "7B"], choices=SHAPES)
    options = parser.parse_args(arguments)
    print("| Shape | dtype | Exact ranks | KL error | ranklaw, tokens/s (MiB) | plain loop |")
    print("| --- " * 6 + "|")
    for name in options.shapes:
        for dtype in "float32", "bfloat16":
            benchmark(name, dtype, options.device)


if __name__ == "__main__":
    main()
