"""--precision, and scoring that begins while the text is still being tokenised."""

import threading

import numpy as np
import pytest

import ranklaw
from ranklaw import Corpus, RanklawError, RanklawWarning
from ranklaw.analysis.stats.resampling import share
from ranklaw.scoring.engines.hf import engine
from ranklaw.scoring.engines.hf.scorer import Scorer
from ranklaw.scoring.engines.hf.tokenizer import HubTokenizer
from ranklaw.scoring.run.growth import Growth, needed_count
from support import TEXTS, stored_tokens
from tiny import VOCABULARY, tiny_model

IDS = np.random.default_rng(0).integers(VOCABULARY, size=18_000)


def text_like(rng, count):
    tokens = np.ceil(rng.lognormal(5, 1, count))
    return rng.binomial(tokens.astype(int), rng.beta(12, 18, count)), tokens


def task_like(rate):
    return lambda rng, count: (rng.random(count) < rate, np.ones(count))


@pytest.mark.parametrize(
    ("draw", "truth", "precision"),
    [
        (text_like, 0.4, 0.01),
        (text_like, 0.4, 0.03),
        (task_like(0.5), 0.5, 0.05),
        (task_like(0.95), 0.95, 0.03),
    ],
)
def test_intervals_cover_though_the_sample_stops_by_them(draw, truth, precision):
    rng = np.random.default_rng(0)
    samples = [np.array(draw(rng, 1500)) for _ in range(1000)]
    covered, counts = [], []
    for sample in samples:
        count, wanted = 0, Growth(precision, None).count
        while count < wanted <= 1500:
            count, estimate = wanted, share(*sample[:, :wanted])
            wanted = needed_count(count, estimate, precision)
        low, high = estimate.interval()
        covered.append(low <= truth <= high)
        counts.append(count)
    needed = next(
        count
        for count in range(10, 1500, 10)
        if np.median([share(*sample[:, :count]).reach for sample in samples[:50]]) <= precision
    )
    assert np.mean(covered) >= 0.93
    assert np.quantile(counts, 0.8) <= 2 * needed


@pytest.fixture
def scored_tokens(monkeypatch):
    counts, score = [], Scorer.score

    def counting(self, shards, cores=None):
        for scores in score(self, shards, cores):
            counts.append(len(scores["rank"]))
            yield scores

    monkeypatch.setattr(Scorer, "score", counting)
    return counts


@pytest.fixture(scope="module")
def quiz():
    rng = np.random.default_rng(0)
    rows = [{"q": f"{n} {TEXTS[n % 3][:9]}", "a": int(rng.integers(2))} for n in range(400)]
    return Corpus(rows, prompt_field="q", answer_field="a", choices="no,yes")


def test_all_models_end_on_the_same_documents_and_nothing_is_scored_twice(
    ladder, tmp_path, scored_tokens
):
    """The second model is right far more often, so it takes more documents than the first."""
    tiny_model(vocab_size=3).save_pretrained(tmp_path / "few-tokens")
    models, ids = [ladder[0], tmp_path / "few-tokens"], list(IDS.reshape(-1, 9)[:2000] % 3)
    entries = ranklaw.score(models, ids, tmp_path / "s", context=8, precision="2%")
    rows = ranklaw.metrics(tmp_path / "s", 1)
    assert all(max(row.rbp - row.rbp_low, row.rbp_high - row.rbp) <= 0.02 for row in rows)
    assert 250 < entries[0].documents == entries[1].documents < 500
    assert len(ranklaw.measurements(tmp_path / "s")) == 2
    assert sum(scored_tokens) == sum(entry.tokens for entry in entries)

    scored_tokens.clear()
    assert ranklaw.score(models, ids, tmp_path / "s", context=8, precision=0.02) == entries
    assert ranklaw.score(models, ids, tmp_path / "s", context=8, precision="5%") == entries
    assert not scored_tokens
    limited = ranklaw.score(models, Corpus(ids, limit=entries[0].documents), tmp_path, context=8)
    assert stored_tokens(limited[0]).token_id.equals(stored_tokens(entries[0]).token_id)


def test_a_task_grows_by_its_accuracy_and_resumes(model, quiz, tmp_path, monkeypatch):
    (unbroken,) = ranklaw.score(model, quiz, tmp_path / "unbroken", precision="8%")
    (row,) = ranklaw.choices(tmp_path / "unbroken")
    assert 0.06 < row.accuracy_high - row.accuracy <= 0.08
    score, calls = Scorer.score, iter(range(3))

    def interrupted(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return score(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Scorer, "score", interrupted)
        with pytest.raises(KeyboardInterrupt):
            ranklaw.score(model, quiz, tmp_path / "broken", precision="8%")
    ranklaw.score(model, quiz, tmp_path / "broken", precision="8%")
    (resumed,) = ranklaw.measurements(tmp_path / "broken")
    assert stored_tokens(resumed).equals(stored_tokens(unbroken))


def test_a_corpus_that_runs_out_says_what_it_reached(model, quiz, tmp_path):
    with pytest.warns(RanklawWarning, match=r"ran out at 400 documents, which give ±4\.9 points"):
        ranklaw.score(model, quiz, tmp_path, precision="1%")


@pytest.mark.parametrize("precision", ["bfloat16", "1", "0%", "-1%"])
def test_a_precision_is_a_small_share(model, precision):
    with pytest.raises(RanklawError, match="write 1%"):
        ranklaw.score(model, precision=precision)


def test_scoring_begins_before_tokenising_ends(model, corpus, unbroken, tmp_path, monkeypatch):
    """The tokenizer holds its later texts back until a shard has been scored."""
    has_scored, whole, score = threading.Event(), HubTokenizer.whole, Scorer.score
    groups = iter(range(3))

    def held_back(self, texts):
        assert next(groups, None) is not None or has_scored.wait(60)
        return whole(self, texts)

    def telling(*arguments):
        for scores in score(*arguments):
            has_scored.set()
            yield scores

    monkeypatch.setattr(HubTokenizer, "whole", held_back)
    monkeypatch.setattr(Scorer, "score", telling)
    monkeypatch.setattr("ranklaw.scoring.text.tokenizer.BLOCK_CHARACTERS", 4000)
    monkeypatch.setattr(
        engine.LocalRunner, "on_gpu", property(lambda _: True, lambda *_: None), False
    )
    ranklaw.score(model, corpus, tmp_path / "s")
    assert stored_tokens(*ranklaw.measurements(tmp_path / "s")).equals(unbroken)
