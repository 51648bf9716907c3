"""Writes a Llama or a GPT-NeoX model as a GGUF file, for benchmarks and tests."""

import json

import gguf

_QUANTISED_FILES = {"F32": "ALL_F32", "Q8_0": "MOSTLY_Q8_0", "Q4_0": "MOSTLY_Q4_0"}


def write_gguf(path, model, tokenizer, kind="F32", pre_tokenizer="gpt-2", keys=None, **options):
    """`keys` are further keys, and `options` those of the writer."""
    config, is_llama = model.config, model.config.model_type == "llama"
    architecture = gguf.MODEL_ARCH.LLAMA if is_llama else gguf.MODEL_ARCH.GPTNEOX
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture], **options)
    for key, value in (keys or {}).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    writer.add_file_type(gguf.LlamaFileType[_QUANTISED_FILES[kind]])
    _add_shape(writer, config)
    _add_tokenizer(writer, tokenizer, config.vocab_size, pre_tokenizer)
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weight = parameter.detach().float().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates adjacent pairs.
            halves = weight.reshape(-1, 2, config.head_dim // 2, weight.shape[1])
            weight = halves.swapaxes(1, 2).reshape(weight.shape)
        if "query_key_value" in name:  # It wants all queries first, not those of each head.
            by_head = weight.reshape(config.num_attention_heads, 3, -1)
            weight = by_head.swapaxes(0, 1).reshape(weight.shape)
        stored = gguf.GGMLQuantizationType[kind if weight.ndim == 2 else "F32"]
        name = names.get_name(name, try_suffixes=[".weight", ".bias"])
        writer.add_tensor(name, gguf.quantize(weight, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return str(path)


def _add_shape(writer, config):
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    if config.model_type == "llama":
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_rope_dimension_count(config.head_dim)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    else:
        width = config.hidden_size // config.num_attention_heads
        writer.add_rope_dimension_count(
            int(width * config.rope_parameters["partial_rotary_factor"])
        )
        writer.add_parallel_residual(config.use_parallel_residual)
        writer.add_layer_norm_eps(config.layer_norm_eps)


def _add_tokenizer(writer, tokenizer, rows, pre_tokenizer):
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    tokens += [f"[PAD{row}]" for row in range(len(tokens), rows)]
    added, kinds = tokenizer.added_tokens_decoder, gguf.TokenType
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types(
        [kinds.CONTROL if n in added else kinds.NORMAL for n in range(len(tokens))]
    )
    writer.add_token_merges([" ".join(merge) for merge in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.chat_template)
