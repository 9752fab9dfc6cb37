"""Small stock models with random weights."""

import transformers as hf
from helpers import randomize

TOKENS = {"vocab_size": 50, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "max_position_embeddings": 40}
ONE_STACK = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4, **TOKENS}
TWO_STACKS = {"d_model": 32, "encoder_layers": 2, "decoder_layers": 3, "decoder_start_token_id": 1, **TOKENS}
TWO_STACKS |= {
    f"{side}_{size}": n for side in ("encoder", "decoder") for size, n in (("attention_heads", 4), ("ffn_dim", 48))
}
ROBERTA = {"intermediate_size": 48, "type_vocab_size": 1, "pad_token_id": 1, "bos_token_id": 0, "layer_norm_eps": 1e-5}
T5 = {"d_model": 32, "d_kv": 6, "d_ff": 48, "num_heads": 3, "num_layers": 3, "num_decoder_layers": 2, "vocab_size": 50}
T5 |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 7, "decoder_start_token_id": 0}
LLAMA3_ROPE = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA3_ROPE |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}
SHAPES = {
    "bert": {**ONE_STACK, "intermediate_size": 48},
    "modernbert": {**ONE_STACK, "intermediate_size": 48, "local_attention": 4, "cls_token_id": 1, "sep_token_id": 2},
    "roberta": {**ONE_STACK, **ROBERTA},
    "xlm-roberta": {**ONE_STACK, **ROBERTA},
    "distilbert": {**ONE_STACK, "hidden_dim": 48},
    "electra": {**ONE_STACK, "intermediate_size": 48, "embedding_size": 16},
    "ernie": {**ONE_STACK, "intermediate_size": 48, "use_task_id": True},
    "gpt2": ONE_STACK,
    "llama": {**ONE_STACK, "intermediate_size": 48, "num_key_value_heads": 2},
    "qwen2": {**ONE_STACK, "intermediate_size": 48, "num_key_value_heads": 2},
    "qwen3": {**ONE_STACK, "intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8},
    "marian": {**TWO_STACKS, "scale_embedding": True, "activation_function": "swish", "forced_eos_token_id": 2},
    "bart": TWO_STACKS,
    "t5": T5,
    "mt5": T5,
}


def stock_model(name, **fields):
    kind = getattr(hf, name)
    model = randomize(kind(kind.config_class(**SHAPES[kind.config_class.model_type] | fields)))
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias.normal_()
    return model
