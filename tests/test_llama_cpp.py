"""The engine llama.cpp, against the source model, and against the library's own high-level API."""

import ctypes
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import ranklaw
from ggufs import write_gguf
from ranklaw import Corpus, RanklawError, RanklawWarning
from ranklaw.scoring.engines.hf import hub
from support import TEXTS, cli, expected_scores, score_tokens, stored_tokens
from tiny import save, tiny_model, tiny_tokenizer

llama_cpp = pytest.importorskip("llama_cpp")
from ranklaw.scoring.engines.llama import ggml, library, placement  # noqa: E402
from ranklaw.scoring.engines.llama.library import Model  # noqa: E402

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
    tokens = score_tokens(files["Q4_0"], LONG)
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
    (row,) = ranklaw.divergence(files[base], files["Q4_0"], LONG, tmp_path)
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
    ours = score_tokens(files["F32"], corpus)
    expected = score_tokens(files["source"], corpus)
    assert ours[["token_id", "text"]].equals(expected[["token_id", "text"]])
    assert (ours.logprob - expected.logprob).abs().mean() < 0.02  # Its cache has 16 bits.


def test_split_files(tmp_path):
    model = source("gpt_neox")
    write_gguf(tmp_path / "m.gguf", model, tiny_tokenizer(), split_max_tensors=12)
    first, *_, last = sorted(tmp_path.glob("m-*.gguf"))
    ours, expected = (
        score_tokens(first, TEXTS),
        expected_scores(model, save(tmp_path, model)),
    )
    assert np.abs(ours.logprob.to_numpy() - expected.logprob).mean() < 0.02
    last.unlink()
    with pytest.raises(RanklawError, match="a part of"):
        score_tokens(first, TEXTS)


@pytest.mark.usefixtures("small_shards")
def test_a_broken_run_resumes_to_the_same_numbers(files, tmp_path):
    arguments = files["Q4_0"], Corpus(ROWS, **TASK), tmp_path
    expected = stored_tokens(*ranklaw.score(*arguments))
    sorted(tmp_path.glob("*/tokens/*"))[1].unlink()
    assert stored_tokens(*ranklaw.score(*arguments)).equals(expected)


def test_a_deployment_is_gated_against_its_reference(files, tmp_path):
    ranklaw.score([f"m={files['source']}", f"m={files['F32']}:llama.cpp"], TEXTS, tmp_path)
    assert [row.engine for row in ranklaw.metrics(tmp_path, 1)] == ["transformers", "llama.cpp"]
    gate = "compare", "m:transformers", "m:llama.cpp", "--store", tmp_path, "--require"
    assert [cli(*gate, f"top1_agreement>{least}").exit_code for least in (0.9, 1)] == [0, 3]


def test_a_file_on_the_hub_records_where_it_ran(files, tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "snapshot_download", lambda *_, **__: Path(files["F32"]).parent)
    (entry,) = ranklaw.score("owner/name/F32.gguf", TEXTS, tmp_path, device="cpu")
    assert entry.deployment == f"cpu, llama-cpp-python {llama_cpp.__version__}"
    assert (entry.quantization, entry.total_params) == ("F32", source().num_parameters())


def test_samplers_default_to_what_the_file_says(tmp_path):
    keys = {
        "general.sampling.top_k": 7,
        "general.sampling.top_p": 1.0,
        "general.sampling.temp": 0.5,
    }
    ranklaw.score(
        write_gguf(tmp_path / "m.gguf", source(), tiny_tokenizer(), keys=keys), TEXTS, tmp_path
    )
    (row,) = ranklaw.sampling(tmp_path, engine="llama.cpp")
    assert (row.top_k, row.top_p, row.min_p, row.temperature) == (7, 1, 0.05, 0.5)


def test_a_files_own_order_of_samplers_holds(tmp_path):
    keys = {"sequence": "temp;min-p", "temp": 0.5, "min_p": 0.8, "top_k": "none"}
    keys = {f"general.sampling.{key}": value for key, value in keys.items()}
    file = write_gguf(tmp_path / "m.gguf", source(), tiny_tokenizer(), keys=keys)
    tokens = stored_tokens(*ranklaw.score(file, TEXTS, tmp_path))
    (row,) = ranklaw.sampling(tmp_path, engine="llama.cpp")
    kept = np.exp((tokens.logprob - tokens.top_logprob) / 0.5) >= 0.8
    assert (row.top_k, row.top_p) == (0, 1)
    assert 0 < row.coverage == pytest.approx(kept.mean())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"device": "cuda:1"}, "cuda:1 is not available"),
        ({"device": "banana"}, "Use auto or cpu"),
        ({"dtype": "bfloat16"}, "--dtype does not apply"),
        ({"plain": True}, "--plain does not apply"),
        ({"engine": "transformers"}, "runs only in llama.cpp"),
    ],
)
def test_what_it_cannot_heed_is_refused(files, options, cause):
    with pytest.raises(RanklawError, match=cause):
        score_tokens(files["F32"], TEXTS, **options)


def test_without_the_library_the_message_says_how_to_get_it(files, monkeypatch):
    monkeypatch.setitem(sys.modules, "llama_cpp", None)
    with pytest.raises(RanklawError, match="pip install 'llama-cpp-python"):
        score_tokens(files["F32"], TEXTS)


def test_it_gets_the_gpu_that_was_asked_for_and_as_many_layers_as_fit(files, monkeypatch):
    gpus, asked, real = [ggml.Gpu(n, f"CUDA{n}", f"card {n}") for n in range(2)], [], Model.__init__

    def load(model, path, name, gpus=(), gpu_layers=0, **options):
        asked.append(([gpu.name for gpu in gpus], gpu_layers))
        if gpu_layers > 1:
            monkeypatch.setattr(library, "_errors", ["unable to allocate CUDA1 buffer"])
            raise library.LlamaError(name, "")
        real(model, path, name, **options)

    monkeypatch.setattr(ggml, "gpus", lambda: gpus)
    monkeypatch.setattr(ggml.Gpu, "free_bytes", lambda gpu: 80 << 30)
    monkeypatch.setattr(Model, "__init__", load)
    with pytest.warns(RanklawWarning, match="1 of its 3 layers on the GPU"):
        score_tokens(files["F32"], TEXTS, device="cuda:1")
    assert asked[1:] == [(["CUDA1"], layers) for layers in (3, 2, 1)]
    assert next(placement.layers_to_try(gpus[:1], 80, 2 * (79 << 30))) == 40


def test_a_chain_keeps_what_its_own_samplers_keep(files, tmp_path):
    ranklaw.score(files["F32"], LONG, tmp_path, keep_top=40)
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
        score_tokens(tmp_path / "m.gguf", TEXTS)
