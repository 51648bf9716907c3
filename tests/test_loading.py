"""The model scored is the model given: checkpoints and adapters, against their own libraries."""

import json
import shutil
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock, Mock

import peft
import pytest
import torch
import transformers
from accelerate import infer_auto_device_map
from safetensors.torch import load_file, save_file

import ranklaw
from ranklaw import RanklawError, RanklawWarning
from ranklaw.scoring.engines.hf import configuration, devices, hub, probing
from ranklaw.scoring.engines.hf.checkpoint import Checkpoint
from ranklaw.scoring.engines.hf.scorer import GPU_BATCH_TOKENS
from ranklaw.scoring.run.plan import plan_shards
from support import (
    TEXTS,
    assert_same_scores,
    edit_config,
    expected_scores,
    naive_scores,
    score_tokens,
)
from tiny import ARCHITECTURES, VOCABULARY, save, tiny_model, tiny_tokenizer

CAUSAL = {"task_type": "CAUSAL_LM"}
ON_Q = {"target_modules": ["q_proj"], **CAUSAL}
ADAPTERS = {
    "lora": peft.LoraConfig(target_modules=["q_proj", "down_proj"]),
    "lora on the head": peft.LoraConfig(target_modules=["lm_head"]),
    "dora": peft.LoraConfig(use_dora=True, **ON_Q),
    "activated lora": peft.LoraConfig(
        alora_invocation_tokens=tiny_tokenizer()(" the").input_ids, **ON_Q
    ),
    "saved head": peft.LoraConfig(modules_to_save=["lm_head"], **ON_Q),
    "ia3": peft.IA3Config(**CAUSAL),
    "loha": peft.LoHaConfig(**ON_Q),
    "vera": peft.VeraConfig(r=4, **ON_Q),
    "prompt tuning": peft.PromptTuningConfig(num_virtual_tokens=3, **CAUSAL),
    "prefix tuning": peft.PrefixTuningConfig(num_virtual_tokens=3, **CAUSAL),
}


def add_tensors(folder, tensors):
    file = Path(folder, "model.safetensors")
    save_file(load_file(file) | tensors, file)


def trained_adapter(model, config, folder, extra_rows=0):
    base = transformers.AutoModelForCausalLM.from_pretrained(model)
    base.resize_token_embeddings(VOCABULARY + extra_rows, mean_resizing=False)
    adapted = peft.get_peft_model(base, config)
    for parameter in adapted.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter) * parameter.requires_grad
    adapted.save_pretrained(folder)
    return adapted.eval()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ADAPTERS)
def test_an_adapter_scores_as_peft_scores_it(tmp_path, model, kind):
    trained_adapter(model, ADAPTERS[kind], tmp_path)
    base = transformers.AutoModelForCausalLM.from_pretrained(model)
    expected = expected_scores(peft.PeftModel.from_pretrained(base, tmp_path), model)
    assert_same_scores(score_tokens(tmp_path, TEXTS), expected)
    assert (expected.logprob - expected_scores(tiny_model(), model).logprob).abs().max() > 0.01


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_adapter_with_an_added_token(tmp_path, model):
    adapted = trained_adapter(model, peft.LoraConfig(**ON_Q), tmp_path, extra_rows=1)
    assert_same_scores(score_tokens(tmp_path, TEXTS), expected_scores(adapted, model))


@pytest.mark.parametrize("prefix", [None, "module."])
def test_an_adapter_without_its_weights_is_refused(tmp_path, model, prefix):
    trained_adapter(model, peft.LoraConfig(**ON_Q), tmp_path)
    file = tmp_path / "adapter_model.safetensors"
    save_file({prefix + k: v for k, v in load_file(file).items()} if prefix else {}, file)
    with pytest.raises(RanklawError, match="lacks 4 tensor"):
        score_tokens(tmp_path, TEXTS)


@pytest.mark.parametrize(("dtype", "rounding"), [("float32", 1e-4), ("float16", 0.2)])
def test_an_adapter_sits_on_the_weights_beside_it(tmp_path, model, dtype, rounding):
    trained_adapter(model, peft.LoraConfig(**ON_Q), tmp_path)
    own = tiny_model(seed=1)
    save(tmp_path, own)
    expected = expected_scores(peft.PeftModel.from_pretrained(own, tmp_path), model)
    tokens = score_tokens(tmp_path, TEXTS, dtype=dtype)
    assert abs(tokens.logprob.to_numpy() - expected.logprob).max() < rounding
    on_named_base = peft.PeftModel.from_pretrained(tiny_model(), tmp_path)
    assert (expected_scores(on_named_base, model).logprob - expected.logprob).abs().max() > 1


def test_an_adapter_sits_on_the_revision_that_it_names(tmp_path, model, monkeypatch):
    config = {"base_model_name_or_path": "owner/base", "revision": "step8"}
    (tmp_path / "adapter_config.json").write_text(json.dumps(config))
    monkeypatch.setattr(hub, "download", lambda name: Path(model))
    assert Checkpoint.locate(str(tmp_path)).base.source == "owner/base@step8"


@pytest.mark.parametrize("is_declared", [True, False])
def test_weights_of_an_unknown_quantiser_are_refused(tmp_path, is_declared):
    add_tensors(save(tmp_path), {"model.layers.0.mlp.up_proj.weight_scale": torch.ones(1)})
    if is_declared:
        edit_config(tmp_path, quantization_config={"quant_method": "modelopt"})
    with pytest.raises(RanklawError, match=r"no (such )?quantiser"):
        score_tokens(tmp_path, TEXTS)


def test_unused_tensors_are_named_unless_harmless(tmp_path):
    add_tensors(save(tmp_path), {"model.layers.0.self_attn.masked_bias": torch.ones(1)})
    with warnings.catch_warnings(action="error", category=RanklawWarning):
        score_tokens(tmp_path, TEXTS)
    edit_config(save(tmp_path, tiny_model(attention_bias=True)), attention_bias=False)
    with pytest.warns(RanklawWarning, match=r"8 tensor.*layers\.0\.self_attn\.k_proj\.bias"):
        score_tokens(tmp_path, TEXTS)
    edit_config(tmp_path, intermediate_size=64)
    with pytest.raises(RanklawError, match=r"down_proj\.weight as \[16, 32\], but"):
        score_tokens(tmp_path, TEXTS)


@pytest.mark.parametrize(
    ("kind", "text_kind"), [("gemma3", "gemma3_text"), ("mistral3", "mistral")]
)
def test_a_vision_tower_is_no_part_of_the_size(tmp_path, kind, text_kind):
    text = {**ARCHITECTURES["llama"], "head_dim": 8, "vocab_size": VOCABULARY}
    vision = {**ARCHITECTURES["phi"], "head_dim": 8, "image_size": 16, "patch_size": 4}
    config = transformers.AutoConfig.for_model(
        kind, text_config=dict(text), vision_config=vision, mm_tokens_per_image=4
    )
    model = transformers.AutoModelForImageTextToText.from_config(config).eval()
    folders = [
        save(tmp_path / "both", model),
        save(tmp_path / "text", tiny_model(text_kind, **text)),
    ]
    both, alone = ranklaw.score(folders, TEXTS, tmp_path)
    (live,) = ranklaw.evaluate(model, tiny_tokenizer(), TEXTS, 1)
    assert both.params == alone.params == live.params
    own = -expected_scores(model, folders[0]).logprob.mean()
    assert ranklaw.metrics(both.folder, 1)[0].cross_entropy == pytest.approx(own)


def test_scaled_positions_extend_the_context(tmp_path):
    rope = {"rope_type": "dynamic", "factor": 4.0, "rope_theta": 100.0}

    def fresh():
        return tiny_model(max_position_embeddings=32, rope_parameters=dict(rope))

    texts = ["12345" * 25, "12345" * 12]
    tokens = score_tokens(save(tmp_path, fresh()), texts, context=128)
    for number, text in enumerate(texts):
        own = naive_scores(fresh(), tiny_tokenizer()(text).input_ids)
        assert_same_scores(tokens[tokens.document_id == str(number)], own)
    with pytest.raises(RanklawError, match="at most 128 tokens"):
        score_tokens(tmp_path, texts, context=129)


def test_a_model_of_8_bits_is_scored_with_a_note(tmp_path):
    pytest.importorskip("bitsandbytes")
    plain = save(tmp_path / "plain", tiny_model(hidden_size=64, intermediate_size=128))
    config = transformers.BitsAndBytesConfig(load_in_8bit=True, llm_int8_threshold=2.0)
    model = transformers.AutoModelForCausalLM.from_pretrained(plain, quantization_config=config)
    with pytest.warns(RanklawWarning, match="depend on the batch"):
        tokens = score_tokens(save(tmp_path / "small", model), TEXTS)
    own = expected_scores(model, plain).logprob.mean()
    assert tokens.logprob.mean() == pytest.approx(own, abs=5e-3)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("architecture", ["gpt_neox", "llama"])
@pytest.mark.filterwarnings("ignore")
def test_a_quantised_model_saved_in_16_bits_runs_in_float32(tmp_path, architecture, bits):
    pytest.importorskip("bitsandbytes")
    model = tiny_model(architecture, hidden_size=64, intermediate_size=128)
    plain = save(tmp_path / "plain", model.bfloat16())
    config = transformers.BitsAndBytesConfig(**{f"load_in_{bits}bit": True})
    load = partial(transformers.AutoModelForCausalLM.from_pretrained, quantization_config=config)
    tokens = score_tokens(save(tmp_path / "small", load(plain)), TEXTS)
    own = expected_scores(load(plain, dtype=torch.float32), plain)
    assert (tokens.logprob - own.logprob.to_numpy()).abs().mean() < (1e-4 if bits == 4 else 0.1)


@pytest.mark.hub
def test_looking_ahead_shows_under_a_large_offset():
    load = transformers.AutoModelForCausalLM.from_pretrained
    model = load("EleutherAI/pythia-70m", dtype=torch.bfloat16)
    probing.check_model(model, probing.probe_ids(model, 8), "m")
    model.config.is_causal = False
    model = load("EleutherAI/pythia-70m", config=model.config, dtype=torch.bfloat16)
    with pytest.raises(RanklawError, match="looks ahead"):
        probing.check_model(model, probing.probe_ids(model, 8), "m")


def test_what_an_earlier_release_got_wrong_is_scored_anew(tmp_path, model, monkeypatch):
    """An adapter that the first release scored as its base, beside one that it scored rightly."""
    for name in "wrong", "right":
        trained_adapter(model, peft.LoraConfig(**ON_Q), tmp_path / name)
    with monkeypatch.context() as patch:
        patch.setattr("ranklaw.scoring.run.job._SCORING_VERSION", 1)
        (right,) = ranklaw.score(tmp_path / "right", TEXTS, tmp_path)
        patch.setattr("ranklaw.scoring.engines.hf.adapters.apply", lambda model, *_: model)
        (wrong,) = ranklaw.score(tmp_path / "wrong", TEXTS, tmp_path)
    before = ranklaw.metrics(wrong.folder)
    with pytest.warns(RanklawWarning, match="wrong on texts, so it is scored anew"):
        entries = ranklaw.score([tmp_path / "right", tmp_path / "wrong"], TEXTS, tmp_path)
    assert entries[0] == right
    assert ranklaw.metrics(wrong.folder) == before != ranklaw.metrics(entries[1].folder)


def test_a_model_that_transformers_cached_loads_offline(tmp_path, monkeypatch):
    repository = tmp_path / "models--owner--name"
    snapshot = repository / "snapshots" / ("a" * 40)
    tiny_model().save_pretrained(snapshot, max_shard_size="20KB")
    tiny_tokenizer().save_pretrained(snapshot)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("a" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))

    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(hub, "snapshot_download", unreachable)
    assert_same_scores(score_tokens("owner/name", TEXTS), expected_scores(tiny_model(), snapshot))


def test_a_revision_that_copies_main_gets_a_note(tmp_path, model, monkeypatch):
    folder = Path(shutil.copytree(model, tmp_path / "commit"))
    digest = Checkpoint("m", folder)._digest(folder / "model.safetensors")
    on_main = SimpleNamespace(commit_hash="other", etag=digest)
    monkeypatch.setattr(hub, "snapshot_download", lambda *_, **__: folder)
    monkeypatch.setattr(hub, "get_hf_file_metadata", lambda _: on_main)
    with pytest.warns(RanklawWarning, match="step8 has the same weights as owner/name's main"):
        score_tokens("owner/name@step8", TEXTS)


def test_a_large_model_leaves_room_to_compute_on_each_gpu(monkeypatch):
    free = int(15.5 * 2**30)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, 16 << 30))
    qwen_14b = transformers.Qwen2Config(
        hidden_size=5120, intermediate_size=13824, num_hidden_layers=48, num_attention_heads=40,
        num_key_value_heads=8, vocab_size=152064,
    )  # fmt: skip
    model = configuration.skeleton(qwen_14b, False)
    room = devices.placement("cuda", 4 * model.num_parameters())["max_memory"]
    places = infer_auto_device_map(model, room, ["Qwen2DecoderLayer"])
    for gpu in range(4):
        parts = [model.get_submodule(name) for name in places if places[name] == gpu]
        assert 0 < sum(4 * p.numel() for part in parts for p in part.parameters()) < free - 2**30
    assert devices.placement("cuda", 10 << 30) == {"device_map": "cuda:0"}


def test_scoring_threads_start_on_the_models_gpu(monkeypatch):
    chosen = []
    monkeypatch.setattr(torch.cuda, "set_device", chosen.append)
    for name in "cpu", "cuda:1":
        devices.enter_device(torch.device(name))
    assert chosen == [torch.device("cuda:1")]


def test_a_gpu_gets_shards_that_fill_its_batches():
    windows = MagicMock(inputs=[512] * 1000, targets=[512] * 1000, has=lambda n: n < 1000)
    job = Mock(windows=windows, model=Mock(total_params=14e9), on_gpu=True)
    job.settings.keep_top, windows.is_further_choice = 0, [False] * 1000
    assert plan_shards(job, reused=[])[0].tokens >= 4 * GPU_BATCH_TOKENS
    job.on_gpu = False
    assert plan_shards(job, reused=[])[0].tokens == 512
