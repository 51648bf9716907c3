"""Architectures, checkpoints and their faults, on tiny random models."""

import warnings
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import errors
from safetensors.torch import load_file, save_file
from torch.utils._python_dispatch import TorchDispatchMode

import ranklaw
from ranklaw import RanklawError, RanklawWarning, ScoringError, paper
from ranklaw.models import catalog
from ranklaw.scoring.engines.hf import configuration, probing
from ranklaw.scoring.engines.hf.checkpoint import Checkpoint
from ranklaw.scoring.engines.hf.loading import Loader
from ranklaw.scoring.engines.hf.scorer import Scorer
from ranklaw.scoring.kernels import matmul
from ranklaw.store import Settings
from support import (
    TEXTS,
    assert_same_scores,
    edit_config,
    expected_scores,
    score_tokens,
    stored_tokens,
)
from tiny import ARCHITECTURES, VOCABULARY, save, tiny_model, tiny_tokenizer

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
UNLISTED = {"bloom": SMALL, "falcon": SMALL, "gptj": {**SMALL, "rotary_dim": 4}}
REMOTE_CODE = """
from transformers import LlamaConfig, LlamaForCausalLM

class OddConfig(LlamaConfig):
    model_type = "odd"

class OddModel(LlamaForCausalLM):
    config_class = OddConfig

    def forward(self, **inputs):
        output = super().forward(**inputs)
        output.logits = output.logits + output.logits.roll(1, -1) ** 2 / 4
        return output
"""


@pytest.mark.usefixtures("either_library")
@pytest.mark.parametrize("architecture", [*ARCHITECTURES, *UNLISTED])
def test_scores_equal_the_models_own_through_the_tiled_head(tmp_path, architecture):
    model = tiny_model(architecture, **UNLISTED.get(architecture, {}))
    folder = save(tmp_path, model)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RanklawWarning)  # The fallback would give a note.
        tokens = score_tokens(folder, TEXTS)
    expected = expected_scores(model, folder)
    assert_same_scores(tokens, expected)
    assert (tokens.top_token_id.to_numpy() == expected.top).mean() > 0.99


@pytest.mark.parametrize("architecture", ["gpt_neox", "gpt2", "llama"])
def test_common_architectures_are_tuned(tmp_path, architecture, either_library):
    checkpoint = Checkpoint.locate(save(tmp_path, tiny_model(architecture)))
    scorer = Loader("m", checkpoint, Settings(64, 64, False, "float32"), False).scorer("cpu")
    replaced = sum("forward" in vars(module) for module in scorer._model.modules())
    products, activations = 14 if architecture == "llama" else 8, 2 * (architecture == "gpt2")
    assert replaced == products * matmul.USE_ONEDNN + activations


def test_a_soft_cap_is_found_even_if_the_probe_text_stays_far_below_it():
    model = tiny_model("gemma2", final_logit_softcapping=1000.0).requires_grad_(False)
    found = probing.find_head(model, probing.probe_ids(model, 8))
    assert (found.head.scale, found.head.cap) == pytest.approx((1, 1000))


def test_remote_code_runs_only_on_request_and_an_odd_head_falls_back(tmp_path):
    folder = save(tmp_path)
    (tmp_path / "odd.py").write_text(REMOTE_CODE)
    classes = {"AutoConfig": "odd.OddConfig", "AutoModelForCausalLM": "odd.OddModel"}
    edit_config(folder, model_type="odd", auto_map=classes)
    with pytest.raises(RanklawError, match="--trust-remote-code"):
        score_tokens(folder, TEXTS)
    with pytest.warns(RanklawWarning, match="cannot be tiled"):
        tokens = score_tokens(folder, TEXTS, trust_remote_code=True)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, trust_remote_code=True)
    assert_same_scores(tokens, expected_scores(model, folder))


def test_a_float16_checkpoint_runs_in_float32_unless_asked(tmp_path):
    folder = save(tmp_path / "half", tiny_model().half())
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    assert_same_scores(score_tokens(folder, TEXTS), expected_scores(model, folder))
    for dtype in "float32", "bfloat16":
        ranklaw.score(folder, TEXTS, tmp_path / "store", dtype=dtype)
    full, short = ranklaw.metrics(tmp_path / "store", 1)
    assert (full.dtype, short.dtype) == ("float32", "bfloat16")
    assert 0 < abs(full.cross_entropy - short.cross_entropy) < 0.05


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("part", ["lm_head.weight", "model.embed_tokens.weight"])
def test_broken_logits_never_give_a_rank(tmp_path, value, part):
    model = tiny_model()
    model.get_parameter(part).data[tiny_tokenizer()("3").input_ids] = value
    with pytest.raises(RanklawError, match=r"broken gives NaN or infinite.*--dtype float32"):
        ranklaw.score({"broken": save(tmp_path / "m", model)}, ["12345"], tmp_path)
    assert not list(tmp_path.rglob("*.parquet"))


def test_an_all_zero_head_ranks_everything_last(tmp_path):
    model = tiny_model()
    model.lm_head.weight.data.zero_()
    with pytest.warns(RanklawWarning, match="100% of true tokens tie"):
        tokens = score_tokens(save(tmp_path, model), TEXTS)
    assert set(tokens["rank"]) == {VOCABULARY}
    np.testing.assert_allclose(tokens.logprob, -np.log(VOCABULARY), rtol=1e-5)


def test_padded_heads_compete_in_full_and_stay_one_family(tmp_path, model):
    padded = tiny_model(vocab_size=VOCABULARY + 112, hidden_size=32)
    folder = save(tmp_path / "padded", padded)
    assert_same_scores(score_tokens(folder, TEXTS), expected_scores(padded, folder))
    other = save(tmp_path / "other", tiny_model("gpt2"))
    families = [entry.family for entry in ranklaw.score([model, folder, other], TEXTS, tmp_path)]
    assert families[0] == families[1] != families[2]


def test_a_large_vocabulary_never_builds_full_logits(monkeypatch):
    """Watches every tensor that any operation returns, in the thread that scores."""
    sizes, real = [], Scorer._run

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            result = operation(*args, **kwargs or {})
            sizes.append(result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    def watched(*arguments):
        with Watch():
            return real(*arguments)

    monkeypatch.setattr(Scorer, "_run", watched)
    arguments = tiny_model(vocab_size=64_000), tiny_tokenizer(), ["1" * 513], 1
    ranklaw.evaluate(*arguments)
    assert 0 < max(sizes) < 512 * 64_000 / 20
    ranklaw.evaluate(*arguments, plain=True)
    assert max(sizes) == 512 * 64_000


def test_plain_scoring_is_the_untouched_model(model, tmp_path, monkeypatch):
    ranklaw.score({"m": model}, TEXTS, tmp_path)
    monkeypatch.setattr("ranklaw.scoring.engines.hf.loading.tune", None)
    monkeypatch.setattr(probing, "find_head", None)
    (entry,) = ranklaw.score({"m": model}, TEXTS, tmp_path, plain=True)
    assert_same_scores(stored_tokens(entry), expected_scores(tiny_model(), model))
    row = ranklaw.compare("m", "m:plain", store=tmp_path).differences[-1]
    assert (row.model_b, row.difference) == ("m:plain", pytest.approx(0, abs=1e-6))


def test_a_tokenizer_too_large_for_its_model(tmp_path):
    with pytest.raises(RanklawError, match="300 vocabulary entries"):
        score_tokens(save(tmp_path, tiny_model(vocab_size=300)), TEXTS)


def test_missing_head_weights_are_refused(tmp_path):
    file = Path(save(tmp_path), "model.safetensors")
    save_file({k: v for k, v in load_file(file).items() if "lm_head" not in k}, file)
    with pytest.raises(RanklawError, match=r"no weights for lm_head\.weight"):
        score_tokens(tmp_path, TEXTS)


def test_models_that_are_not_causal_are_refused(tmp_path):
    bert = transformers.BertConfig(vocab_size=VOCABULARY, intermediate_size=16, **SMALL)
    t5 = transformers.T5Config(vocab_size=VOCABULARY, d_model=8, d_ff=8, num_layers=1)
    for model, cause in [
        (transformers.BertForMaskedLM(bert), "masked language model"),
        (transformers.T5ForConditionalGeneration(t5), "encoder-decoder"),
        (tiny_model("bert", intermediate_size=16, **SMALL), "looks ahead"),
    ]:
        with pytest.raises(RanklawError, match=cause):
            score_tokens(save(tmp_path / cause, model), TEXTS)


def test_tied_and_untied_twins_have_the_same_size(tmp_path):
    twins = [
        save(tmp_path / str(tied), tiny_model(tie_word_embeddings=tied)) for tied in (True, False)
    ]
    tied, untied = ranklaw.score(twins, TEXTS, tmp_path)
    layer = 2 * 16 * 16 + 2 * 16 * 8 + 3 * 16 * 32 + 2 * 16
    assert tied.params == untied.params == 2 * layer + 16
    assert untied.total_params - tied.total_params == VOCABULARY * 16


@pytest.mark.parametrize(
    ("name", "architecture", "shape"),
    [
        ("facebook/opt-125m", "opt", {}),
        (
            "facebook/opt-350m",
            "opt",
            {
                "hidden_size": 1024,
                "num_hidden_layers": 24,
                "ffn_dim": 4096,
                "num_attention_heads": 16,
                "word_embed_proj_dim": 512,
                "do_layer_norm_before": False,
            },
        ),
        (
            "Qwen/Qwen2.5-0.5B",
            "qwen2",
            {
                "hidden_size": 896,
                "intermediate_size": 4864,
                "num_hidden_layers": 24,
                "num_attention_heads": 14,
                "num_key_value_heads": 2,
            },
        ),
        ("openai-community/gpt2-xl", "gpt2", {"n_embd": 1600, "n_layer": 48, "n_head": 25}),
    ],
)
def test_sizes_equal_the_papers(name, architecture, shape):
    skeleton = configuration.skeleton(
        transformers.AutoConfig.for_model(architecture, **shape), False
    )
    sizes = {model: size for model, (_, size) in paper.sizes().items()}
    assert configuration.count_parameters(skeleton)[0] == sizes[name]


def test_a_quantised_copy_loads_and_has_the_same_size(tmp_path):
    pytest.importorskip("bitsandbytes")
    plain = save(tmp_path / "plain", tiny_model(hidden_size=64, intermediate_size=128))
    four_bits = transformers.BitsAndBytesConfig(load_in_4bit=True)
    model = transformers.AutoModelForCausalLM.from_pretrained(plain, quantization_config=four_bits)
    folder = save(tmp_path / "quantised", model)
    before, after = ranklaw.score([plain, folder], TEXTS, tmp_path / "store")
    assert before.params == after.params
    original, quantised = ranklaw.metrics(tmp_path / "store", 1)
    own = -expected_scores(model, folder).logprob.mean()
    assert quantised.cross_entropy == pytest.approx(own, abs=5e-3)
    assert quantised.cross_entropy != original.cross_entropy


def test_sharded_and_pickled_checkpoints_load(tmp_path, model):
    expected = score_tokens(model, TEXTS)
    tiny_tokenizer().save_pretrained(tmp_path / "sharded")
    tiny_model().save_pretrained(tmp_path / "sharded", max_shard_size="20KB")
    pickled = Path(save(tmp_path / "pickled"))
    torch.save(load_file(pickled / "model.safetensors"), pickled / "pytorch_model.bin")
    (pickled / "model.safetensors").unlink()
    assert_same_scores(score_tokens(tmp_path / "sharded", TEXTS), expected)
    assert_same_scores(score_tokens(pickled, TEXTS), expected)


@pytest.mark.parametrize(
    ("remove", "cause"),
    [
        ("tokenizer*", "no tokenizer, .* Save"),
        ("*.safetensors", "lacks model"),
        ("config.json", "no config"),
    ],
)
def test_incomplete_folders_are_explained(tmp_path, remove, cause):
    for file in Path(save(tmp_path / "m", tiny_model("gpt2"))).glob(remove):
        file.unlink()
    with pytest.raises(RanklawError, match=cause):
        score_tokens(tmp_path / "m", TEXTS)


@pytest.mark.parametrize(
    ("kind", "advice"),
    [
        (errors.GatedRepoError, "is gated. Accept its terms"),
        (errors.RepositoryNotFoundError, "Check the spelling"),
        (errors.RevisionNotFoundError, "no such revision"),
        (errors.HfHubHTTPError, "the network"),
    ],
)
def test_a_hub_failure_is_told_first_and_spares_the_others(
    tmp_path, model, monkeypatch, kind, advice
):
    def refuse(*_, **__):
        assert not list(tmp_path.iterdir()), "asked only after other models were scored"
        raise kind("no", response=Mock(headers={}))

    monkeypatch.setattr("ranklaw.scoring.engines.hf.hub.snapshot_download", refuse)
    with pytest.raises(ScoringError, match=advice) as failure:
        ranklaw.score([model, "owner/name"], TEXTS, tmp_path)
    assert list(failure.value.failures) == ["owner/name"]
    assert [entry.status for entry in ranklaw.measurements(tmp_path)] == ["current"]


def test_a_model_that_fails_to_load_spares_later_ones(tmp_path, model):
    Path(save(tmp_path / "cut"), "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(ScoringError, match="1 of 2"):
        ranklaw.run([tmp_path / "cut", model], TEXTS, tmp_path / "store")
    assert [row.model for row in ranklaw.metrics(tmp_path / "store", 1)] == [model]
    assert (tmp_path / "store" / "report.html").exists()


def test_running_out_of_device_memory_shrinks_the_batch(model, monkeypatch):
    texts, real = [TEXTS[3]] * 8, probing.head_input
    expected = score_tokens(model, texts)

    def with_room_for(rows):
        def head_input(model, ids):
            if len(ids) > rows:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return real(model, ids)

        monkeypatch.setattr(probing, "head_input", head_input)

    with_room_for(2)
    with pytest.warns(RanklawWarning, match="smaller batches"):
        assert_same_scores(score_tokens(model, texts), expected)
    with_room_for(0)
    with pytest.raises(RanklawError, match="single window"):
        score_tokens(model, texts)


def test_shorthands_and_families():
    assert catalog.expand_models("pythia:70M") == [f"EleutherAI/pythia-{n}m" for n in (14, 31, 70)]
    assert catalog.expand_models("gpt2") == catalog.expand_models("gpt2:200m")
    assert catalog.expand_models("pythia-70m@step8") == ["EleutherAI/pythia-70m@step8"]
    in_paper = set(paper.sizes())
    assert set(catalog.expand_models("paper")) == in_paper
    assert catalog.family_of("meta-llama/Llama-3.2-1B-Instruct") == "Llama-3.2-Instruct"
    assert catalog.family_of("facebook/opt-13b") == catalog.family_of("facebook/opt-125m") == "OPT"
    assert catalog.family_of("EleutherAI/pythia-70m-deduped") == "pythia-deduped"
    with pytest.raises(RanklawError, match="Raise the cap to 14m"):
        catalog.expand_models("pythia:1m")


@pytest.mark.parametrize(
    "kind", ["mixtral", "qwen2_moe", "olmoe", "granitemoe", "deepseek_v3", "gpt_oss", "llama"]
)
def test_idle_parameters_are_what_further_experts_add(kind):
    """A model with only as many experts as a token uses has the active parameters alone."""
    config = transformers.AutoConfig.for_model(kind, num_hidden_layers=4)
    model = configuration.skeleton(config, False)
    for key in filter(
        config.to_dict().get, ["num_local_experts", "num_experts", "n_routed_experts"]
    ):
        setattr(config, key, config.num_experts_per_tok)
    active = configuration.count_parameters(configuration.skeleton(config, False))[0]
    ours = configuration.count_parameters(model)[0] - configuration.idle_parameters(model)
    assert ours == pytest.approx(active, rel=0.005)  # The routers differ too.
