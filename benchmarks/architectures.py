"""Scores a tiny random model of every causal architecture that transformers has.

    python benchmarks/architectures.py [NAME ...]

Text and choices with shots go through the fast paths, and must give the model's own logits on
each window alone. In bfloat16 they must be about as close to float32's as `--plain` is.
"""

import contextlib
import io
import multiprocessing
import resource
import sys
import tempfile
import warnings
from collections import defaultdict

import numpy as np
import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from ranklaw import RanklawError
from ranklaw.scoring.engines.hf.checkpoint import Checkpoint
from ranklaw.scoring.engines.hf.loading import Loader
from ranklaw.scoring.text.window import Window
from ranklaw.store import Settings
from tiny import VOCABULARY, save

SIZES = {
    VOCABULARY: "vocab_size vocab_size_per_layer_input",
    256: "max_position_embeddings",
    64: "intermediate_size ffn_dim n_inner d_ff decoder_ffn_dim encoder_ffn_dim ffn_hidden_size "
    "dff intermediate_size_mlp mamba_d_ssm dense_intermediate_size",
    32: "hidden_size n_embd d_model emb_dim word_embed_proj_dim embedding_size lru_width "
    "attention_hidden_size moe_intermediate_size shared_expert_intermediate_size "
    "shared_intermediate_size expert_ffn_hidden_size moe_shared_expert_intermediate_size",
    16: "head_dim kv_lora_rank q_lora_rank v_head_dim mamba_d_head mamba_head_dim qk_head_dim "
    "linear_key_head_dim linear_value_head_dim chunk_size mamba_chunk_size global_head_dim",
    8: "state_size mamba_d_state ssm_state_size qk_rope_head_dim qk_nope_head_dim rotary_dim "
    "hidden_size_per_layer_input",
    4: "num_hidden_layers n_layer n_layers num_layers decoder_layers encoder_layers num_experts "
    "num_local_experts n_routed_experts moe_num_experts mamba_n_heads mamba_num_heads",
    2: "num_attention_heads n_head n_heads num_key_value_heads decoder_attention_heads moe_k "
    "encoder_attention_heads attention_heads num_experts_per_tok linear_num_key_heads "
    "linear_num_value_heads attn_layer_period",
    1: "n_group topk_group n_groups mamba_n_groups first_k_dense_replace bos_token_id "
    "attn_layer_offset",
    0: "pad_token_id eos_token_id num_kv_shared_layers",
}
SMALL = {name: size for size, names in SIZES.items() for name in names.split()}
# What the sizes above cannot settle.
PARTICULAR = {
    "bamba": {"attn_layer_indices": [1]},
    "codegen": {"n_head": 4},
    "gpt_neo": {"attention_types": [[["global", "local"], 2]], "num_heads": 2, "window_size": 48},
    "lfm2": {"layer_types": ["conv", "full_attention"] * 2},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "mamba2": {"num_heads": 4},
}
MOST_PARAMETERS = 30e6


def shrunk(kind, particular):
    """A configuration with each size that it has made small, in its parts too."""
    default = kind()
    options = {name: SMALL[name] for name in default.to_dict() if name in SMALL}
    if "qk_rope_head_dim" in options:
        options.pop("head_dim", None)
    if hasattr(default, "is_decoder"):
        options["is_decoder"] = True
    for name in kind.sub_configs:
        if part := getattr(default, name, None):
            options[name] = shrunk(type(part), {}).to_dict()
    return kind(**options | particular)


def small_model(name):
    config = shrunk(transformers.CONFIG_MAPPING[name], PARTICULAR.get(name, {}))
    with torch.device("meta"):
        size = transformers.AutoModelForCausalLM.from_config(config).num_parameters()
    if size > MOST_PARAMETERS:
        raise MemoryError(f"{size} parameters")
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    for parameter in model.requires_grad_(False).parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    return model


def sample_shards():
    """Text of several lengths, and then choices after shots, of which the longest is one token."""
    rng = np.random.default_rng(0)

    def drawn(length):
        return rng.integers(3, VOCABULARY, length)

    shots, choices = drawn(40), []
    for length, answers in [(30, [1, 1]), *[(5, [2, 3, 9, 30])] * 11]:
        question = drawn(length)
        choices += [Window.of(np.concatenate([shots, question, drawn(n)]), n) for n in answers]
    return [[Window.of(drawn(length)) for length in (2, 30, 31, 90)], choices]


def own_logprobs(model, window):
    ids = torch.tensor(window.ids).long()
    logits = model(input_ids=ids[None, :-1], use_cache=False).logits[0].double()
    return logits.log_softmax(1)[range(len(logits)), ids[1:]][-window.targets :]


def errors_of(folder, expected, dtype, plain=False):
    """The error of each log-probability, and the ways in which text was shared."""
    loader = Loader("it", Checkpoint.locate(folder), Settings(128, 128, False, dtype, plain), False)
    loader.preview()
    scorer = loader.scorer("cpu")
    found = np.concatenate([scores["logprob"] for scores in scorer.score(sample_shards(), 1)])
    return abs(found - expected), scorer.abilities


def outcome(name):
    try:
        model = small_model(name)
        windows = [window for shard in sample_shards() for window in shard]
        folder = tempfile.TemporaryDirectory()
        save(folder.name, model)
        with contextlib.suppress(ValueError):  # Saving and loading changes some models a little.
            model = transformers.AutoModelForCausalLM.from_pretrained(folder.name)
        model.requires_grad_(False)
        expected = torch.cat([own_logprobs(model, window) for window in windows]).numpy()
        assert np.isfinite(expected).all()
    except Exception:
        return "Not tried: these sizes do not give a model that runs"
    with folder:
        try:
            errors, can = errors_of(folder.name, expected, "float32")
        except RanklawError as error:
            return f"Refused: {error}"
        if errors.max() > 1e-3:
            return f"WRONG by {errors.max():.2g}"
        with contextlib.suppress(RanklawError, RuntimeError):  # Not all run in bfloat16 on a CPU.
            fast, plain = (
                errors_of(folder.name, expected, "bfloat16", p)[0] for p in (False, True)
            )
            if fast.mean() > 1.5 * plain.mean():
                return f"WRONG in bfloat16: {fast.mean():.2g} against {plain.mean():.2g}"
    ways = [way for way, has in (("a cache", can.stems), ("trees", can.reach)) if has]
    return f"Equal, and shares by {' and '.join(ways)}" if ways else "Equal, and shares nothing"


def quiet_outcome(name):
    resource.setrlimit(resource.RLIMIT_DATA, (8 << 30, 8 << 30))
    torch.set_num_threads(1)
    transformers.logging.set_verbosity(100)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        try:
            found = outcome(name)
        except Exception as error:
            found = f"CRASHED: {error!r}"
    print(name, found, file=sys.stderr, flush=True)
    return found


if __name__ == "__main__":
    names, groups = sys.argv[1:] or list(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES), defaultdict(list)
    with multiprocessing.get_context("spawn").Pool() as pool:
        for name, found in zip(names, pool.imap(quiet_outcome, names), strict=True):
            groups[found].append(name)
    print("| Outcome | Count | Architectures |\n| --- | --- | --- |")
    for found, members in sorted(groups.items()):
        print(f"| {found} | {len(members)} | {', '.join(members)} |")
    sys.exit(any(found.startswith(("WRONG", "CRASHED")) for found in groups))
