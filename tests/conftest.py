import gc
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from accelerate.state import AcceleratorState
from hypothesis import settings

import ranklaw
from support import TEXTS, stored_tokens, write_jsonl
from synthetic import lognormal_ranks, write_measurement
from tiny import save, tiny_model

if "PYTEST_XDIST_WORKER" in os.environ:  # The workers fill the cores already.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def spare_the_collector():
    """Searching the libraries' million objects for cycles would take a fifth of the time."""
    gc.collect()
    gc.freeze()


def pytest_sessionfinish():
    gc.unfreeze()


@pytest.fixture(autouse=True)
def seed_torch():
    """Otherwise a test's random weights depend on the tests that ran before it."""
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def forget_trainers():
    """accelerate holds a process to the precision of its first trainer."""
    yield
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture(params=["torch", "oneDNN"])
def either_library(request, monkeypatch):
    """Users get one of two libraries for matrix products, by their processor."""
    if request.param == "oneDNN" and torch.backends.cpu.get_cpu_capability()[:3] != "AVX":
        pytest.skip("oneDNN is used only on x86")
    monkeypatch.setattr("ranklaw.scoring.kernels.matmul.USE_ONEDNN", request.param == "oneDNN")


@pytest.fixture(params=["interpreter", pytest.param("cuda", marks=pytest.mark.gpu)])
def gpu(request, monkeypatch):
    """The device of the GPU paths: a real one, or else the CPU with Triton's interpreter."""
    pytest.importorskip("triton")
    if torch.cuda.is_available() != (request.param == "cuda"):
        pytest.skip("a GPU's kernels run on one if there is one, and else in the interpreter")
    if request.param == "cuda":
        return "cuda"
    monkeypatch.setattr("ranklaw.scoring.kernels.choice.is_nvidia", lambda device: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setattr(torch, "mm", lambda a, b, out_dtype: a.to(out_dtype) @ b.to(out_dtype))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)  # The interpreter has global state.
    monkeypatch.setattr("ranklaw.scoring.engines.hf.probing._PROBE_TOKENS", 4)  # And it is slow.
    return "cpu"


@pytest.fixture(scope="session")
def shared():
    """The folder with samples of the paper's corpora, which the repository may not carry."""
    if "RANKLAW_SHARED" not in os.environ:
        pytest.skip("RANKLAW_SHARED does not name a folder with corpora/humaneval.jsonl")
    return Path(os.environ["RANKLAW_SHARED"])


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return save(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def ladder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ladder")
    return [
        save(folder / f"width-{width}", tiny_model(hidden_size=width)) for width in (8, 16, 24, 32)
    ]


@pytest.fixture(scope="session")
def scored_store(tmp_path_factory, ladder):
    """Four tiny models on a corpus with groups and on a task. Tests only read it."""
    store = tmp_path_factory.mktemp("scored")
    rows = [{"text": text, "kind": "ab"[n % 2], "end": " the"} for n, text in enumerate(TEXTS)]
    corpora = [
        ranklaw.Corpus(rows, name="prose", group_field="kind"),
        ranklaw.Corpus(rows, name="task", prompt_field="text", answer_field="end"),
    ]
    ranklaw.score(ladder, corpora, store, progress=False)
    return store


@pytest.fixture(scope="session")
def lawful_store(tmp_path_factory):
    """Five made-up models whose ranks improve with size. Tests only read it."""
    store, rng = tmp_path_factory.mktemp("lawful"), np.random.default_rng(0)
    for step in range(5):
        ranks = lognormal_ranks(rng, (80, 400), 1 - step, 2 + 0.1 * step, 5000)
        write_measurement(store, ranks, model=f"m{step}", params=10**6 * 4**step, vocab_size=5000)
    return store


@pytest.fixture
def unrendered(monkeypatch):
    """For a test of a report's tables, since its images take most of the time."""
    monkeypatch.setattr("ranklaw.drawing.figure.Figure.render", lambda figure, format: b"")


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr("ranklaw.scoring.run.plan.MAX_SHARD_TOKENS", 200)


@pytest.fixture
def corpus(tmp_path):
    return write_jsonl(
        tmp_path / "corpus.jsonl", [f"{n} {text}" for n in range(80) for text in TEXTS]
    )


@pytest.fixture
def unbroken(model, corpus, tmp_path, small_shards):
    return stored_tokens(*ranklaw.score(model, corpus, tmp_path / "unbroken"))
