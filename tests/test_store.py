"""Reuse, identity, damage and the promise that old stores open."""

import errno
import json
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import ranklaw
from ranklaw import Corpus, RanklawError, RanklawWarning
from ranklaw.scoring.engines.hf.loading import Loader
from ranklaw.scoring.engines.hf.scorer import Scorer
from ranklaw.store import Measurement, Settings, all_measurements, columns
from support import ROOT, TEXTS, assert_same_scores, cli, score_tokens, stored_tokens, write_jsonl
from tiny import save, tiny_model

pytestmark = pytest.mark.usefixtures("small_shards")

STORE_V1 = ROOT / "tests" / "data" / "store-v1"
GROWN = STORE_V1.with_name("store-v1-grown")


@pytest.fixture
def scored_documents(monkeypatch):
    """The documents that a model actually reads."""
    documents, real = set(), Scorer._run

    def spy(self, batch, windows):
        documents.update(window.document for window in windows)
        return real(self, batch, windows)

    monkeypatch.setattr(Scorer, "_run", spy)
    return documents


def shard_files(entry):
    return sorted(Path(entry.folder, "tokens").iterdir())


def test_finished_work_is_reused_without_loading_the_model(model, tmp_path, monkeypatch):
    first = ranklaw.score(model, TEXTS, tmp_path)
    monkeypatch.setattr(Loader, "scorer", None)
    assert ranklaw.score(model, TEXTS, tmp_path, workers=1, device="cpu") == first


def test_raising_the_limit_scores_only_new_documents(model, tmp_path, scored_documents):
    ranklaw.score(model, Corpus(TEXTS, limit=5), tmp_path)
    scored_documents.clear()
    (entry,) = ranklaw.score(model, Corpus(TEXTS), tmp_path)
    assert scored_documents == set(range(5, len(TEXTS)))
    assert_same_scores(stored_tokens(entry), score_tokens(model, TEXTS))
    assert [row.documents for row in ranklaw.metrics(tmp_path, 1)] == [len(TEXTS)]


@pytest.mark.parametrize("change", ["weights", "config", "character"])
def test_a_change_is_never_answered_from_the_old_measurement(tmp_path, change):
    model, corpus, store = save(tmp_path / "m"), write_jsonl(tmp_path / "c.jsonl", TEXTS), tmp_path
    (old,) = ranklaw.score(model, corpus, store)
    before = ranklaw.metrics(store)
    if change == "character":
        write_jsonl(corpus, [TEXTS[0][:-1] + "?", *TEXTS[1:]])
    else:
        save(model, tiny_model(seed=1) if change == "weights" else tiny_model(rms_norm_eps=0.1))
    (new,) = ranklaw.score(model, corpus, store)
    assert_same_scores(stored_tokens(new), score_tokens(model, corpus))
    with pytest.warns(RanklawWarning, match="1 earlier measurement"):
        assert ranklaw.metrics(store) == ranklaw.metrics(new.folder) != before
    assert ranklaw.metrics(old.folder) == before
    assert [entry.status for entry in ranklaw.measurements(store)] == ["superseded", "current"]


def test_two_corpora_of_one_name_both_stay(model, tmp_path):
    for folder, texts in ("a", TEXTS[:4]), ("b", TEXTS[4:]), ("b", TEXTS[4:]):
        (tmp_path / folder).mkdir(exist_ok=True)
        ranklaw.score(model, write_jsonl(tmp_path / folder / "test.jsonl", texts), tmp_path)
    assert [row.corpus for row in ranklaw.metrics(tmp_path, 1)] == ["test", "test-2"]


@pytest.mark.parametrize("damage", ["cut", "flipped", "empty", "swapped"])
def test_a_damaged_shard_is_named_and_redone(model, tmp_path, damage, scored_documents):
    (entry,) = ranklaw.score(model, TEXTS, tmp_path)
    expected, (_, shard, other, *_) = stored_tokens(entry), shard_files(entry)
    lost, content = set(pd.read_parquet(shard).document), bytearray(shard.read_bytes())
    if damage == "swapped":
        shard.unlink()
        shard = Path(shutil.copy(other, shard.with_name("000001" + other.name[6:])))
    else:
        content[len(content) // 3] ^= 1
        shard.write_bytes({"cut": content[:-9], "flipped": content, "empty": b""}[damage])
    with pytest.raises(RanklawError, match=f"{shard.name} is damaged"):
        ranklaw.metrics(tmp_path)
    scored_documents.clear()
    with pytest.warns(RanklawWarning, match=f"{shard.name} is damaged"):
        ranklaw.score(model, TEXTS, tmp_path)
    assert scored_documents == lost
    pd.testing.assert_frame_equal(stored_tokens(entry), expected)


def test_a_damaged_manifest_is_rewritten(model, tmp_path, scored_documents):
    (entry,) = ranklaw.score(model, TEXTS, tmp_path)
    expected = ranklaw.metrics(tmp_path)
    Path(entry.folder, "manifest.json").write_text("{")
    with pytest.raises(RanklawError, match=r"manifest\.json is damaged"):
        ranklaw.metrics(tmp_path)
    scored_documents.clear()
    ranklaw.score(model, TEXTS, tmp_path)
    assert ranklaw.metrics(tmp_path) == expected
    assert not scored_documents


def test_a_partial_measurement_is_never_taken_for_whole(ladder, tmp_path):
    first, second = ranklaw.score(ladder[:2], TEXTS, tmp_path)
    shard_files(first)[-1].unlink()
    with pytest.warns(RanklawWarning, match="unfinished"):
        assert [row.model for row in ranklaw.metrics(tmp_path, 1)] == [second.model]
    with pytest.raises(RanklawError, match=r"No measurement .* is finished"):
        ranklaw.metrics(first.folder)


def test_a_full_disk_loses_nothing(model, tmp_path, monkeypatch):
    writes = iter(range(3))

    def fsync(_):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(RanklawError, match=r"No space left.*Finished shards are safe"):
            ranklaw.score(model, TEXTS, tmp_path)
    assert len(shard_files(ranklaw.measurements(tmp_path)[0])) == 2
    (entry,) = ranklaw.score(model, TEXTS, tmp_path)
    pd.testing.assert_frame_equal(stored_tokens(entry), score_tokens(model, TEXTS))


def test_a_newer_format_is_refused_and_left_alone(model, tmp_path):
    (entry,) = ranklaw.score(model, TEXTS, tmp_path)
    manifest = Path(entry.folder, "manifest.json")
    manifest.write_text(newer := json.dumps({"format_version": 2}))
    for attempt in lambda: ranklaw.metrics(tmp_path), lambda: ranklaw.score(model, TEXTS, tmp_path):
        with pytest.raises(RanklawError, match=r"format 2.*Upgrade ranklaw"):
            attempt()
    assert manifest.read_text() == newer


def test_a_store_of_format_1_opens():
    """Never rewrite this store. It stands for those that users hold."""
    for entry in ranklaw.measurements(STORE_V1):
        tokens = stored_tokens(entry)
        counted = tokens[tokens.is_answer] if entry.corpus == "task" else tokens
        (row,) = ranklaw.metrics(entry.folder, 10)
        assert (entry.status, len(tokens)) == ("current", entry.tokens)
        assert row.rbp == (counted["rank"] <= 10).mean()
    assert len(ranklaw.fit(STORE_V1, 1)) == 4
    assert {row.group for row in ranklaw.metrics(STORE_V1, by="group")} == {"prose", "code"}
    assert ranklaw.answers(STORE_V1, 1)[0].examples == 4
    assert "".join(
        token.text for token in ranklaw.inspect(STORE_V1, corpus="task", document="0")
    ) == ("The capital of France is Paris")


def test_a_store_with_engines_and_their_columns_opens():
    """Never rewrite this store either. Its tiny model was scored by each engine."""
    store = STORE_V1.with_name("store-v1-engines")
    entries = ranklaw.measurements(store)
    assert {entry.engine for entry in entries} == {"transformers", "llama.cpp", "vllm"}
    for entry in entries:
        (row,) = ranklaw.metrics(entry.folder, 100)
        assert row.rbp == (stored_tokens(entry)["rank"] <= 100).mean()
    (quantised,) = entries.where(engine="llama.cpp")
    tokens = stored_tokens(quantised)
    assert ranklaw.divergence(store, min_context=0)[0].kl == pytest.approx(tokens.kl.mean())
    later = tokens[tokens.position > tokens.position.min()]
    assert ranklaw.divergence(store)[0].kl == pytest.approx(later.kl.mean())
    assert {"delta_p", "base_p_of_top"} < set(tokens)
    (chain,) = ranklaw.sampling(quantised.folder, engine="llama.cpp", top_k=5, top_p=0.999, min_p=0)
    assert chain.coverage == (tokens["rank"] <= 5).mean()
    assert ranklaw.drafts(store, engine="vllm")[0].rule == "vllm"
    assert ranklaw.compare("tiny", "tiny:vllm", 100, store=store).differences[0].difference == 0


def test_the_identity_is_pinned():
    manifest = min(all_measurements(STORE_V1), key=lambda found: found.folder).manifest
    assert manifest.identity == "196a7456da60ae417dfbbf8f6f12f153023f451d90a407120832dd3e45df2865"
    renamed = replace(manifest, model=replace(manifest.model, name="x", family="y"), versions={})
    assert renamed.identity == manifest.identity
    for change in {"dtype": "float16"}, {"stride": 7}, {"truncate": True}, {"context": 999}:
        other = replace(manifest, settings=replace(manifest.settings, **change))
        assert other.identity != manifest.identity


@pytest.mark.hub
def test_scoring_still_recognises_a_store_of_format_1(tmp_path, scored_documents):
    """Pins every fingerprint at once: weights, tokenizer, text, windows and shards."""
    store = shutil.copytree(STORE_V1, tmp_path / "store")
    corpus = Corpus(STORE_V1.with_name("mixed.jsonl"), group_field="kind")
    ranklaw.score("pythia-14m", corpus, store)
    assert not scored_documents
    assert len(ranklaw.measurements(store)) == len(ranklaw.measurements(STORE_V1))


@pytest.mark.hub
def test_a_new_setting_and_a_new_column_leave_old_stores_whole(
    tmp_path, scored_documents, monkeypatch
):
    @dataclass(frozen=True)
    class WiderSettings(Settings):
        temperature: float = 1.0

    store = shutil.copytree(STORE_V1, tmp_path / "store")
    identities = sorted(found.manifest.identity for found in all_measurements(store))
    before = ranklaw.metrics(store).where(model="EleutherAI/pythia-14m")
    monkeypatch.setattr("ranklaw.scoring.engines.choice.Settings", WiderSettings)
    monkeypatch.setitem(columns.COLUMNS, "margin", columns.StoredColumn(pa.float32()))
    corpus = Corpus(STORE_V1.with_name("mixed.jsonl"), group_field="kind")
    (entry,) = ranklaw.score("pythia-14m", corpus, store)
    assert not scored_documents
    written = json.loads(Path(entry.folder, "manifest.json").read_text())
    assert (written["settings"]["temperature"], "margin" in written["columns"]) == (1, False)
    assert sorted(found.manifest.identity for found in all_measurements(store)) == identities
    assert ranklaw.metrics(store).where(model="EleutherAI/pythia-14m") == before

    manifest = Measurement.open(Path(entry.folder)).manifest
    warmer = WiderSettings(**vars(manifest.settings), temperature=2)
    assert replace(manifest, settings=warmer).identity != manifest.identity


@pytest.mark.parametrize("params", [1234, "70M"])
def test_an_edited_manifest_is_damaged(model, tmp_path, params):
    (entry,) = ranklaw.score(model, TEXTS, tmp_path)
    path = Path(entry.folder, "manifest.json")
    content = json.loads(path.read_text())
    content["model"]["params"] = params
    path.write_text(json.dumps(content))
    with pytest.raises(RanklawError, match="is damaged"):
        ranklaw.metrics(tmp_path)


def test_a_renamed_folder_is_read_and_one_without_a_manifest_is_named(ladder, tmp_path):
    first, second = ranklaw.score(ladder[:2], TEXTS, tmp_path)
    Path(first.folder).rename(tmp_path / "mine")
    Path(second.folder, "manifest.json").unlink()
    with pytest.warns(RanklawWarning, match=f"{Path(second.folder).name} lacks its manifest"):
        assert [row.model for row in ranklaw.metrics(tmp_path, 1)] == [first.model]


def test_stores_from_two_machines_are_combined_by_copying(ladder, tmp_path):
    for machine, models in ("here", ladder[:2]), ("there", ladder[1:]):
        (tmp_path / machine).mkdir()
        corpus = write_jsonl(tmp_path / machine / "text.jsonl", TEXTS)
        named = {Path(model).name: model for model in models}
        ranklaw.score(named, corpus, tmp_path / machine / "store")
    manifests = "".join(path.read_text() for path in tmp_path.glob("*/store/*/manifest.json"))
    assert str(tmp_path.parent) not in manifests
    shutil.copytree(tmp_path / "there/store", tmp_path / "here/store", dirs_exist_ok=True)
    ranklaw.score({Path(model).name: model for model in ladder}, corpus, tmp_path / "whole")
    assert ranklaw.fit(tmp_path / "here/store", 100) == ranklaw.fit(tmp_path / "whole", 100)


def grow(store):
    """The commands that made store-v1-grown. Never rewrite that store either."""
    rows = [
        {"q": "The capital of France is", "options": ["Paris", "soup"], "a": 0},
        {"q": "one, two,", "options": ["green", "three", "but"], "a": 1},
        {"q": "import numpy as", "options": ["the", "np"], "a": 1},
    ]
    task = Corpus(
        rows, name="task", template="{q}", choices_field="options", answer_field="a", shots=1
    )
    ranklaw.score("pythia-14m", task, store)
    return ranklaw.divergence("pythia-31m", "pythia-14m", STORE_V1.with_name("mixed.jsonl"), store)


def test_a_store_with_the_later_columns_opens():
    (row,), (choice,) = ranklaw.divergence(GROWN, min_context=0), ranklaw.choices(GROWN)
    tokens = stored_tokens(*ranklaw.measurements(GROWN).where(base=row.base))
    assert (row.kl, row.kl_max) == pytest.approx((tokens.kl.mean(), tokens.kl.max()))
    (kept,) = ranklaw.sampling(GROWN, top_p=0.9).where(model=row.model, corpus="mixed")
    assert kept.coverage == (tokens.mass_above < 0.9).mean()
    assert (choice.examples, choice.chance) == (3, pytest.approx(4 / 9))


@pytest.mark.hub
def test_scoring_still_recognises_a_store_with_the_later_columns(tmp_path, scored_documents):
    assert grow(shutil.copytree(GROWN, tmp_path / "store")) == ranklaw.divergence(GROWN)
    assert not scored_documents


def test_scoring_again_keeps_the_top_that_is_stored(model, corpus, tmp_path):
    (rich,) = ranklaw.score(model, ranklaw.Corpus(corpus, limit=4), tmp_path, keep_top=5)
    assert ranklaw.score(model, ranklaw.Corpus(corpus, limit=4), tmp_path)[0] == rich
    corpora = [ranklaw.Corpus(corpus, limit=8), ranklaw.Corpus(["other text"])]
    larger, other = map(stored_tokens, ranklaw.score(model, corpora, tmp_path, keep_top=2))
    assert (set(larger.top_logprobs.map(len)), set(other.top_logprobs.map(len))) == ({5}, {2})


def test_what_an_earlier_release_may_have_got_wrong_is_marked_and_fails_a_gate(
    tmp_path, monkeypatch
):
    rows = [{"q": text, "c": ["a", "the"], "a": "a"} for text in TEXTS]
    task = ranklaw.Corpus(
        rows, prompt_field="q", choices_field="c", answer_field="a", answer_as="text"
    )
    folder, store = save(tmp_path / "m", tiny_model("phi")), tmp_path / "store"
    with monkeypatch.context() as patch:
        patch.setattr("ranklaw.scoring.run.job._SCORING_VERSION", 2)
        ranklaw.score(folder, task, store)
    assert [row.status for row in ranklaw.measurements(store)] == ["doubtful"]
    assert cli("choices", store).exit_code == 0
    assert cli("choices", store, "--require", "accuracy>=0").exit_code == 3
    ranklaw.score(folder, task, store)
    assert cli("choices", store, "--require", "accuracy>=0").exit_code == 0
