"""Tiny random models and a tokenizer for them, for benchmarks and tests."""

from functools import cache
from pydoc_data.topics import topics

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

transformers.utils.logging.disable_progress_bar()

VOCABULARY = 400
_SHAPE = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 512,
}
_GROUPED = {**_SHAPE, "num_key_value_heads": 1}
ARCHITECTURES = {
    "gpt_neox": _SHAPE,
    "gpt2": {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 512},
    "opt": {**_SHAPE, "ffn_dim": 32, "word_embed_proj_dim": 8},
    "qwen2": _GROUPED,
    "llama": _GROUPED,
    "gemma2": {**_GROUPED, "head_dim": 8, "final_logit_softcapping": 3.0, "sliding_window": 16},
    "cohere": {**_GROUPED, "logit_scale": 0.25},
    "granite": {**_GROUPED, "logits_scaling": 4.0},
    "phi": _SHAPE,
    "mamba": {"hidden_size": 16, "state_size": 4, "num_hidden_layers": 2},
    "mixtral": {**_GROUPED, "num_local_experts": 3},
}


def tiny_model(architecture="llama", seed=0, **changes):
    """Every weight is random, biases too, and large enough that logits differ clearly."""
    special = {"bos_token_id": 1, "eos_token_id": 0, "pad_token_id": 0}
    shape = ARCHITECTURES.get(architecture, {})
    options = {"vocab_size": VOCABULARY, **special, **shape, **changes}
    config = transformers.AutoConfig.for_model(architecture, **options)
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.3 * torch.randn_like(parameter))
    return model


def tiny_tokenizer(template="$A", **options):
    """Byte-level BPE. A template of "<s> $A" adds BOS."""
    backend = Tokenizer.from_str(_trained())
    special = [("<|endoftext|>", 0), ("<s>", 1), ("</s>", 2)]
    backend.post_processor = processors.TemplateProcessing(template, special_tokens=special)
    options = {"bos_token": "<s>", "eos_token": "<|endoftext|>", **options}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **options)


def save(folder, model=None, tokenizer=None):
    (model or tiny_model()).save_pretrained(folder)
    (tokenizer or tiny_tokenizer()).save_pretrained(folder)
    return str(folder)


@cache
def _trained():
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<|endoftext|>", "<s>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator([topics["assignment"], *["Answer\n"] * 200], trainer)
    return backend.to_str()


def piece_tokenizer(kind, normalizer=None):
    """SentencePiece's kinds: "unigram" as in T5, and "byte fallback" as in Llama."""
    specials = ["<unk>", "<s>", "</s>"]
    pieces = [*specials, *"▁<>/.abcdefghijklmnopqrstuvwxyz", "▁the", "en"]
    if kind == "unigram":
        scored = [(piece, 0.0 if piece in specials else -5.0) for piece in pieces]
        backend = Tokenizer(models.Unigram(scored, unk_id=0))
    else:
        pieces += [f"<0x{byte:02X}>" for byte in range(256)]
        ids = {piece: index for index, piece in enumerate(pieces)}
        backend = Tokenizer(models.BPE(ids, [("e", "n")], unk_token="<unk>", byte_fallback=True))
    backend.normalizer = normalizer
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    names = dict(zip(["unk_token", "bos_token", "eos_token"], specials, strict=True))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **names)
