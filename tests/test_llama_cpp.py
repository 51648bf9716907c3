"""The engine llama.cpp, against the source model, and against the library's own high-level API."""

import ctypes

import numpy as np
import pytest
import torch

import ranklaw
from ggufs import write_gguf
from ranklaw import Corpus, RanklawError, RanklawWarning
from support import TEXTS, cli, expected_scores, score_tokens, stored_tokens
from tiny import save, tiny_model, tiny_tokenizer

llama_cpp = pytest.importorskip("llama_cpp")

CHAT = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
LONG = ["".join(TEXTS[:4]), "Sailings\n\n1 May\n\n22 May é 東京 <s> "]


def source(architecture="llama"):
    return tiny_model(architecture, hidden_size=64, intermediate_size=64)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("gguf"), tiny_tokenizer(chat_template=CHAT)
    kinds = {k: write_gguf(folder / f"{k}.gguf", source(), tokenizer, k) for k in ("F32", "Q4_0")}
    return kinds | {"source": save(folder / "source", source(), tokenizer)}


def own_logits(file, texts):
    llama = llama_cpp.Llama(
        file,
        n_threads=1,
        n_threads_batch=1,
        n_batch=128,
        logits_all=True,
        flash_attn=True,
        verbose=False,
    )
    rows, targets = [], []
    for text in texts:
        ids = llama.tokenize(text.encode(), add_bos=False)
        llama.reset()
        llama.eval(ids[:-1])
        rows.append(torch.tensor(llama.scores[: len(ids) - 1]).double())
        targets += ids[1:]
    return torch.cat(rows), torch.tensor(targets)[:, None]


def test_every_column_comes_from_its_own_tokens_and_logits(files):
    tokens = score_tokens(files["Q4_0"], LONG, engine="llama.cpp")
    logits, targets = own_logits(files["Q4_0"], LONG)
    assert tokens.token_id.tolist() == targets[:, 0].tolist()
    assert "".join(tokens.lead_text + tokens.text) == "".join(LONG)
    assert tokens["rank"].tolist() == (logits >= logits.gather(1, targets)).sum(1).tolist()
    assert tokens.top_token_id.tolist() == logits.argmax(1).tolist()
    p = logits.softmax(1)
    np.testing.assert_allclose(tokens.logprob, p.gather(1, targets)[:, 0].log(), atol=1e-4)
    np.testing.assert_allclose(tokens.entropy, torch.special.entr(p).sum(1), atol=1e-4)


@pytest.mark.parametrize("base", ["source", "F32"])
def test_divergence_from_a_base_in_either_engine(files, tmp_path, base):
    (row,) = ranklaw.divergence(files[base], files["Q4_0"], LONG, tmp_path, engine="llama.cpp")
    p, q = (own_logits(files[kind], LONG)[0].softmax(1) for kind in ("F32", "Q4_0"))
    assert row.kl == pytest.approx((p * (p / q).log()).sum(1).mean().item(), rel=0.01)
    assert (row.engine, row.quantization) == ("llama.cpp", "Q4_0")
    assert len({entry.params for entry in ranklaw.measurements(tmp_path)}) == 1


ROWS = [
    {"q": text[:30], "c": ["the value", "the", "1"], "a": n % 3} for n, text in enumerate(TEXTS)
]
TASK = {"prompt_field": "q", "choices_field": "c", "answer_field": "a", "shots": 2}


@pytest.mark.parametrize("chat", [False, True])
def test_tasks_and_chats_score_as_the_source_model_does(files, chat):
    corpus = Corpus(ROWS, chat=chat, **TASK)
    ours = score_tokens(files["F32"], corpus, engine="llama.cpp")
    expected = score_tokens(files["source"], corpus)
    assert ours[["token_id", "text"]].equals(expected[["token_id", "text"]])
    assert (ours.logprob - expected.logprob).abs().mean() < 0.02  # Its cache has 16 bits.


def test_split_files_and_architectures_that_transformers_lacks(tmp_path):
    model = source("gpt_neox")
    write_gguf(tmp_path / "m.gguf", model, tiny_tokenizer(), split_max_tensors=12)
    first, *_, last = sorted(tmp_path.glob("m-*.gguf"))
    ours, expected = (
        score_tokens(first, TEXTS, engine="llama.cpp"),
        expected_scores(model, save(tmp_path, model)),
    )
    assert np.abs(ours.logprob.to_numpy() - expected.logprob).mean() < 0.02
    with pytest.raises(RanklawError, match=r"--engine llama\.cpp"):
        score_tokens(first, TEXTS)
    last.unlink()
    with pytest.raises(RanklawError, match="a part of"):
        score_tokens(first, TEXTS, engine="llama.cpp")


@pytest.mark.usefixtures("small_shards")
def test_a_broken_run_resumes_to_the_same_numbers(files, tmp_path):
    arguments = files["Q4_0"] + ":llama.cpp", Corpus(ROWS, **TASK), tmp_path
    expected = stored_tokens(*ranklaw.score(*arguments))
    sorted(tmp_path.glob("*/tokens/*"))[1].unlink()
    assert stored_tokens(*ranklaw.score(*arguments)).equals(expected)


def test_a_deployment_is_gated_against_its_reference(files, tmp_path):
    with pytest.warns(RanklawWarning, match=r"add --engine llama\.cpp"):
        ranklaw.score([f"m={files['F32']}", f"m={files['F32']}:llama.cpp"], TEXTS, tmp_path)
    assert [row.engine for row in ranklaw.metrics(tmp_path, 1)] == ["transformers", "llama.cpp"]
    gate = "compare", "m", "m:llama.cpp", "--store", tmp_path, "--require"
    assert [cli(*gate, f"top1_agreement>{least}").exit_code for least in (0.9, 1)] == [0, 3]


@pytest.mark.parametrize("split", ["gpt-2", "smollm"])
def test_transformers_reads_a_file_with_llama_cpps_tokens(tmp_path, split):
    file = write_gguf(tmp_path / "m.gguf", source(), tiny_tokenizer(), pre_tokenizer=split)
    texts = [*LONG, "a\n\n1   2 10"]
    assert score_tokens(file, texts).token_id.tolist() == own_logits(file, texts)[1][:, 0].tolist()


def test_a_chain_keeps_what_its_own_samplers_keep(files, tmp_path):
    ranklaw.score(files["F32"], LONG, tmp_path, engine="llama.cpp", keep_top=40)
    chain = llama_cpp.llama_sampler_chain_init(llama_cpp.llama_sampler_chain_default_params())
    for sampler in (
        llama_cpp.llama_sampler_init_top_k(40),
        llama_cpp.llama_sampler_init_top_p(0.8, 0),
        llama_cpp.llama_sampler_init_min_p(0.05, 0),
        llama_cpp.llama_sampler_init_temp(0.5),
    ):
        llama_cpp.llama_sampler_chain_add(chain, sampler)
    kept = []
    for row, (target,) in zip(
        *(part.tolist() for part in own_logits(files["F32"], LONG)), strict=True
    ):
        data = (llama_cpp.llama_token_data * len(row))(*((n, x, 0) for n, x in enumerate(row)))
        left = llama_cpp.llama_token_data_array(data, len(row), -1, False)
        llama_cpp.llama_sampler_apply(chain, ctypes.byref(left))
        kept.append(target in [left.data[n].id for n in range(left.size)])
    (row,) = ranklaw.sampling(tmp_path, engine="llama.cpp", top_p=0.8, temperature=0.5)
    assert 0 < row.coverage == pytest.approx(np.mean(kept))


def test_a_damaged_file_is_refused_with_llama_cpps_reason(tmp_path):
    (tmp_path / "m.gguf").write_bytes(b"GGUF" + bytes(9))
    with pytest.raises(RanklawError, match=r"llama\.cpp cannot run .*gguf_init"):
        score_tokens(tmp_path / "m.gguf", TEXTS, engine="llama.cpp")
