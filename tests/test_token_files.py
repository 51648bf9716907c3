"""Corpora of token ids, in each layout, against a plain validation loop."""

import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import ranklaw
from ranklaw import Corpus, RanklawError
from ranklaw.corpus import draw_sample
from support import TEXTS, cli_json, naive_scores, score_tokens, stored_tokens
from tiny import VOCABULARY, tiny_model, tiny_tokenizer

IDS = np.random.default_rng(0).integers(VOCABULARY, size=1000)


def bare(dtype):
    return lambda path, ids: ids.astype(dtype).tofile(path)


def llm_c(magic, version, dtype):
    def write(path, ids):
        header = np.zeros(256, "<i4")
        header[:3] = magic, version, len(ids)
        path.write_bytes(header.tobytes() + ids.astype(dtype).tobytes())

    return write


def megatron(code, dtype):
    def write(path, ids):
        lengths = np.array([300, 1, len(ids) - 301], "<i4")
        offsets = (lengths.cumsum() - lengths).astype("<i8") * np.dtype(dtype).itemsize
        header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, 3, 4)
        bounds = np.arange(4, dtype="<i8")
        parts = (part.tobytes() for part in (lengths, offsets, bounds))
        path.with_suffix(".idx").write_bytes(header + b"".join(parts))
        ids.astype(dtype).tofile(path)

    return write


LAYOUTS = {
    "nanogpt.bin": bare("<u2"),
    "olmo.npy": bare("<u2"),
    "olmo-2.npy": bare("<u4"),
    "wide.bin": bare("<i8"),
    "llm-c.bin": llm_c(20240520, 1, "<u2"),
    "llm-c-llama.bin": llm_c(20240801, 7, "<u4"),
    "megatron.bin": megatron(8, "<u2"),
    "megatron-wide.bin": megatron(4, "<i4"),
    "numpy.npy": lambda path, ids: np.save(path, ids.astype(">i4")),
}


def written(folder, name, ids=IDS):
    LAYOUTS[name](folder / name, ids)
    return folder / name


def windows_of(source, context=64, **options):
    sample = draw_sample(Corpus(source, **options)).with_context(context, truncate=False)
    return {int(document.id): document.ids.tolist() for document in sample.documents}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_the_same_windows(tmp_path, name):
    expected = {n: IDS[64 * n : 64 * n + 65].tolist() for n in range(15)}
    assert windows_of(written(tmp_path, name)) == windows_of(tmp_path) == expected
    assert windows_of(IDS) == windows_of(torch.tensor(IDS)) == expected


@pytest.mark.parametrize("vocabulary", [65, 50_257, 65_536, 100_278, 262_144])
@pytest.mark.parametrize("name", ["nanogpt.bin", "olmo-2.npy", "wide.bin"])
def test_the_width_is_told_for_any_vocabulary(tmp_path, name, vocabulary):
    highest = min(vocabulary, 1 << 16) if name == "nanogpt.bin" else vocabulary
    ids = np.random.default_rng(0).integers(highest, size=200)
    assert windows_of(written(tmp_path, name, ids))[0] == ids[:65].tolist()


@pytest.mark.parametrize("ids", [IDS % 4, 0 * IDS, 0x6261 + 0 * IDS], ids=["dna", "zeros", "text"])
def test_a_width_in_doubt_must_be_given(tmp_path, ids):
    path = written(tmp_path, "nanogpt.bin", ids)
    with pytest.raises(RanklawError, match="Give --token-dtype"):
        windows_of(path)
    assert windows_of(path, token_dtype="uint16")[0] == ids[:65].tolist()


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_cut_file_is_refused(tmp_path, name):
    path = written(tmp_path, name)
    is_bare = name.startswith(("nanogpt", "olmo", "wide"))  # Only a cut within an id shows.
    path.write_bytes(path.read_bytes()[: -1 if is_bare else -8])
    with pytest.raises(RanklawError, match="cut short"):
        windows_of(path)


@pytest.mark.parametrize("truncate", [False, True])
def test_a_flat_file_gives_the_loss_of_a_validation_loop(model, tmp_path, truncate):
    """nanoGPT's and llm.c's loops read one token more than the context, and OLMo's does not."""
    starts = range(0, 960, 64)
    rows = torch.tensor(np.array([IDS[at : at + 65 - truncate] for at in starts]))
    with torch.no_grad():
        loss = tiny_model()(rows, labels=rows).loss
    options = ["--corpus", written(tmp_path, "llm-c.bin"), "--context", 64, "--out", tmp_path / "s"]
    cli_json("score", model, *options, *(["--truncate"] if truncate else []))
    (row,) = ranklaw.metrics(tmp_path / "s", 1)
    assert (row.tokens, row.documents) == (15 * (64 - truncate), 15)
    assert row.cross_entropy == pytest.approx(float(loss), rel=1e-5)


def test_ids_give_the_numbers_of_their_text(model, tmp_path):
    texts = [*TEXTS, "A café in 東京, and a 🙂 too"]
    batch = tiny_tokenizer(pad_token="</s>", padding_side="left")(texts, padding=True)
    frame = pd.DataFrame({**batch, "source": "a string that is not the text"})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv", index=False)
    expected = score_tokens(model, texts, context=32)
    for corpus in tmp_path / "a.parquet", tmp_path / "a.csv", tiny_tokenizer()(texts).input_ids:
        found = score_tokens(model, corpus, context=32)
        assert found["rank"].tolist() == expected["rank"].tolist()
        assert (
            found.groupby("document").bytes.sum().equals(expected.groupby("document").bytes.sum())
        )


def test_the_rows_of_an_array_are_documents(model, tmp_path):
    np.save(tmp_path / "a.npy", IDS.reshape(20, 50))
    expected = pd.concat(naive_scores(tiny_model(), row) for row in IDS.reshape(20, 50))
    assert score_tokens(model, tmp_path / "a.npy")["rank"].tolist() == expected["rank"].tolist()


def test_a_model_needs_no_tokenizer_for_ids(tmp_path):
    tiny_model().save_pretrained(tmp_path / "bare")
    ranklaw.score(tmp_path / "bare", IDS, tmp_path / "s", context=50)
    (row,) = ranklaw.metrics(tmp_path / "s", 1, by="kind")
    assert (row.kind, row.tokens, row.bits_per_byte) == ("no text", 950, None)


def test_a_sample_of_ten_billion_tokens_reads_only_its_windows(model, tmp_path):
    with (tmp_path / "huge.bin").open("wb") as file:
        file.write(IDS.astype("<u2").tobytes())
        file.truncate(2 * 10**10)
    few, more = (list(windows_of(tmp_path / "huge.bin", limit=limit)) for limit in (5, 50))
    assert few == more[:5]
    assert len(set(more)) == 50
    assert max(more) > 10**10 / 64 / 2


def test_windows_of_one_text_count_as_one_in_an_interval(tmp_path):
    """Each text of 4,096 tokens is all hits or all misses, so only the texts tell anything."""
    table = 5 * np.eye(8, dtype=np.float32)
    widths = []
    for seed in range(3):
        is_easy = np.random.default_rng(seed).random(64) < 0.5
        ids = np.concatenate([np.arange(4096) % (1 if easy else 2) for easy in is_easy])
        (row,) = ranklaw.evaluate(lambda x: table[x], None, ids, k=1, context=512)
        widths.append(row.rbp_high - row.rbp_low)
    assert np.mean(widths) == pytest.approx(2 * 1.96 * 0.5 / 8, rel=0.2)


@pytest.mark.parametrize(
    ("corpus", "options", "message"),
    [
        (np.append(IDS, [VOCABULARY] * 70), {}, "holds the id 400"),
        (np.append([-1], IDS), {}, "holds -1, which is no token's id"),
        (IDS[:64], {}, "too few for a window of 64"),
        (IDS, {"stride": 8}, "Drop --stride"),
        ([{"input_ids": [1, 2.5]}], {}, "list of integers"),
        ([{"input_ids": [5, 6, 7, 8], "labels": [-100, -100, 7, 8]}], {}, "give --field input_ids"),
        (Corpus(TEXTS, token_dtype="uint16"), {}, "--token-dtype does not apply"),
    ],
)
def test_bad_ids_are_refused_before_anything_is_stored(model, tmp_path, corpus, options, message):
    with pytest.raises(RanklawError, match=message):
        ranklaw.score(model, corpus, tmp_path, context=64, **options)
    assert not list(Path(tmp_path).glob("*--*"))


def test_files_are_groups_and_a_larger_limit_extends_the_sample(model, tmp_path, small_shards):
    (tmp_path / "val").mkdir()
    for name in "nanogpt.bin", "megatron.bin":
        written(tmp_path / "val", name)
    few, every = (
        stored_tokens(*ranklaw.score(model, corpus, tmp_path / "s", context=64))
        for corpus in (Corpus(tmp_path / "val", group_field="file", limit=n) for n in (9, None))
    )
    assert every.groupby("group").size().to_dict() == {"megatron.bin": 960, "nanogpt.bin": 960}
    assert every[every.document < 9].token_id.tolist() == few.token_id.tolist()


def test_token_files_as_people_name_them(tmp_path):
    expected = windows_of(written(tmp_path, "megatron.bin"))
    assert windows_of(tmp_path / "megatron") == windows_of(IDS[None]) == expected
    written(tmp_path, "nanogpt.bin").rename(tmp_path / "val.bin")
    (tmp_path / "prepare.py").write_text("import numpy")
    with pytest.raises(RanklawError, match=r"val\.bin lies beside other files"):
        windows_of(tmp_path)
