"""Text that windows share is read once, and no window's scores change by it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import architectures
import ranklaw
from ranklaw import Corpus, RanklawWarning
from ranklaw.scoring.engines.hf import probing
from ranklaw.scoring.engines.hf.trunk import Trunk
from ranklaw.scoring.run.batches import Abilities, plan_batches
from ranklaw.scoring.text.window import Window
from support import TEXTS, score_tokens
from tiny import save, tiny_model

OPTIONS = {"template": "Q: {q}\nA:", "choices_field": "options", "answer_field": "a"}
ROWS = [
    {"q": f"{n} {text[:20]}?", "options": ["the value", "the", "a name"], "a": n % 2}
    for n, text in enumerate(TEXTS * 10)
]


@pytest.mark.parametrize(
    ("architecture", "sharing"),
    [
        ("qwen3", "by a cache and trees"),
        ("gemma2", "by a cache and trees"),  # Sliding attention.
        ("gpt_neo", "by a cache and trees"),  # Attention that is local to places in the row.
        ("lfm2", "by a cache"),  # Convolution.
        ("falcon_h1", "by a cache"),
        ("bloom", "by a cache"),  # ALiBi.
        ("mpt", "by a cache"),
        ("rwkv", "nothing"),  # Recurrent.
    ],
)
def test_each_kind_of_architecture_gives_its_own_logits(architecture, sharing):
    assert architectures.outcome(architecture) == f"Equal, and shares {sharing}"


@given(
    st.lists(st.lists(st.sampled_from([1, 2, 40, 300]), min_size=2, max_size=5), min_size=1),
    st.booleans(),
    st.sampled_from([0, 50, 10**6]),
)
def test_each_target_is_predicted_from_exactly_its_own_window(runs, stems, reach):
    windows = [Window.of(np.repeat(run, run), answer_tokens=run[-1]) for run in runs]
    batches = plan_batches(windows, 1024, Abilities(stems, reach))
    assert sorted(index for batch in batches for index in batch.windows) == list(range(len(runs)))
    for batch in batches:
        stem, width = np.frombuffer(b"".join(batch.stem), np.int32).tolist(), batch.ids.shape[1]
        assert batch.ends is None or len(stem) + width <= reach
        for index, sources in zip(batch.windows, batch.sources, strict=True):
            for target in 0, -1:
                (row, at), place = divmod(sources[target], width), windows[index].places[target]
                seen = np.arange(at + 1)
                seen = seen if batch.ends is None else seen[batch.ends[row, seen] > at]
                assert stem + batch.ids[row, seen].tolist() == windows[index].ids[:place].tolist()
                assert batch.positions[row, seen].tolist() == list(range(len(stem), place))


@pytest.fixture
def passes(monkeypatch):
    """The size of the ids and of the mask of each pass through a model."""
    sizes, real = [], probing.head_input

    def counted(model, ids, **inputs):
        sizes.append((ids.numel(), inputs.get("attention_mask", ids[:0]).numel()))
        return real(model, ids, **inputs)

    monkeypatch.setattr(probing, "head_input", counted)
    return sizes


@pytest.mark.parametrize(
    ("architecture", "saving"), [("llama", 7), ("gpt_neox", 7), ("gpt2", 7), ("gemma2", 3)]
)
def test_shared_text_goes_through_the_model_once(tmp_path, passes, architecture, saving):
    folder = save(tmp_path, tiny_model(architecture))
    tokens = score_tokens(folder, Corpus(ROWS, shots=5, **OPTIONS))
    one_by_one = tokens.groupby(["document", "choice"]).position.max().sum()
    assert sum(read for read, _ in passes) < one_by_one / saving


def test_an_examples_choices_share_a_shard(model, tmp_path, monkeypatch):
    monkeypatch.setattr("ranklaw.scoring.run.plan.MAX_SHARD_TOKENS", 5)
    (entry,) = ranklaw.score(model, Corpus(ROWS, limit=4, **OPTIONS), tmp_path)
    shards = sorted(Path(entry.folder, "tokens").iterdir())
    assert [set(pd.read_parquet(shard).document) for shard in shards] == [{0}, {1}, {2}, {3}]


def test_a_long_prompt_is_read_once_for_choices_of_one_token(tmp_path, passes):
    rows = [{"q": "?" * 3000, "options": list("1234"), "a": 0}]
    folder = save(tmp_path, tiny_model(max_position_embeddings=4096))
    score_tokens(folder, Corpus(rows, separator="", **OPTIONS))
    assert 3000 <= sum(read for read, _ in passes) < 2 * 3000


@pytest.mark.parametrize(("prompt", "choices"), [(3000, 2), (10, 200)])
def test_no_mask_grows_as_the_square_of_an_example(tmp_path, passes, prompt, choices):
    rows = [{"q": "?" * prompt, "options": [f"{n}" + "!" * 15 for n in range(choices)], "a": 0}]
    folder = save(tmp_path, tiny_model(max_position_embeddings=4096))
    score_tokens(folder, Corpus(rows, **OPTIONS), context=4096)
    assert 0 < max(mask for _, mask in passes) <= 2 * 512**2


def test_a_limit_that_the_probe_misses_is_caught_while_scoring(tmp_path, monkeypatch):
    monkeypatch.setattr(Trunk, "abilities", lambda _: Abilities(stems=False, reach=10**6))
    folder, corpus = save(tmp_path, tiny_model("gemma2")), Corpus(ROWS, limit=8, **OPTIONS)
    with pytest.warns(RanklawWarning, match="reads shots and prompts anew"):
        shared = score_tokens(folder, corpus)
    plain = score_tokens(folder, corpus, plain=True)
    np.testing.assert_allclose(shared.logprob, plain.logprob, atol=1e-4)
