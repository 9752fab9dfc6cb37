"""Stock architectures, as options of the one block."""

from typing import Any

from transformers import PreTrainedConfig

from ..configuration.base_config import TercetConfig, choices
from ..configuration.family_configs import TercetBertConfig, TercetGPTConfig, TercetSeq2SeqConfig
from ..errors import TercetError

_SAME_FUNCTION = {"swish": "silu", "gelu_pytorch_tanh": "gelu_new", "gelu_fast": "gelu_new", "gelu_python": "gelu"}
_COMMON = (
    *("vocab_size", "hidden_size", "num_attention_heads", "max_position_embeddings", "tie_word_embeddings"),
    *("pad_token_id", "bos_token_id", "eos_token_id", "id2label", "label2id", "problem_type"),
)


def same_fields(config: PreTrainedConfig, *names: str) -> dict[str, Any]:
    """These fields, and those that every architecture has under one name."""
    return {name: getattr(config, name) for name in (*_COMMON, *names) if hasattr(config, name)}


def _require(stock: PreTrainedConfig, **expected: Any) -> None:
    """Refuse, by name, an option that the block cannot represent."""
    for name, value in {"quantization_config": None, **expected}.items():
        if (actual := getattr(stock, name, value)) != value and (actual or value):
            raise TercetError(f"tercet cannot represent a {stock.model_type} model with {name}={actual!r}.")


def _activation(stock: PreTrainedConfig, field: str) -> str:
    name = _SAME_FUNCTION.get(getattr(stock, field), getattr(stock, field))
    if name not in choices()["hidden_act"]:
        raise TercetError(f"tercet cannot represent a {stock.model_type} model with {field}={name!r}.")
    return name


def _theta(rope: dict[str, Any]) -> float:
    for name, value in (("rope_type", "default"), ("partial_rotary_factor", 1.0)):
        if rope.get(name, value) != value:
            raise TercetError(f"tercet cannot represent rotary positions with {name}={rope[name]!r}.")
    return rope["rope_theta"]


def bert(stock: PreTrainedConfig) -> TercetConfig:
    _require(stock, is_decoder=False, add_cross_attention=False, position_embedding_type="absolute", pruned_heads={})
    return TercetBertConfig(
        **same_fields(stock, "num_hidden_layers", "intermediate_size", "type_vocab_size", "initializer_range"),
        hidden_act=_activation(stock, "hidden_act"),
        norm_eps=stock.layer_norm_eps,
        dropout=stock.hidden_dropout_prob,
        attention_dropout=stock.attention_probs_dropout_prob,
        classifier_dropout=stock.classifier_dropout,
    )


def modernbert(stock: PreTrainedConfig) -> TercetConfig:
    _require(stock, classifier_activation=stock.hidden_activation)
    local = [layer for layer, kind in enumerate(stock.layer_types) if kind == "sliding_attention"]
    return TercetBertConfig(
        **same_fields(
            stock, "num_hidden_layers", "intermediate_size", "norm_eps", "norm_bias", "attention_bias", "mlp_bias"
        ),
        norm_placement="pre",
        position_encoding="rotary",
        rope_parameters={"rope_theta": _theta(stock.rope_parameters["full_attention"])},
        attention_pattern="window" if local else "full",
        sliding_window=stock.local_attention // 2,
        window_layers=local,
        window_rope_theta=_theta(stock.rope_parameters["sliding_attention"]),
        feed_forward="gated",
        hidden_act=_activation(stock, "hidden_activation"),
        type_vocab_size=0,
        lm_head_bias=stock.decoder_bias,
        dropout=0.0,
        embedding_dropout=stock.embedding_dropout,
        attention_dropout=stock.attention_dropout,
        activation_dropout=stock.mlp_dropout,
        classifier_pooling=stock.classifier_pooling,
        classifier_transform=True,
        classifier_dropout=stock.classifier_dropout,
        transform_bias=stock.classifier_bias,
    )


def gpt2(stock: PreTrainedConfig) -> TercetConfig:
    _require(stock, scale_attn_weights=True, scale_attn_by_inverse_layer_idx=False, add_cross_attention=False)
    return TercetGPTConfig(
        **same_fields(stock, "num_hidden_layers", "initializer_range"),
        intermediate_size=stock.n_inner,
        hidden_act=_activation(stock, "activation_function"),
        norm_eps=stock.layer_norm_epsilon,
        dropout=stock.resid_pdrop,
        embedding_dropout=stock.embd_pdrop,
        attention_dropout=stock.attn_pdrop,
    )


def llama(stock: PreTrainedConfig, qk_norm: bool = False) -> TercetConfig:
    _require(stock, head_dim=stock.hidden_size // stock.num_attention_heads)
    return TercetGPTConfig(
        **same_fields(stock, "num_hidden_layers", "intermediate_size", "num_key_value_heads", "attention_bias"),
        mlp_bias=getattr(stock, "mlp_bias", False),
        qk_norm=qk_norm,
        position_encoding="rotary",
        rope_parameters={"rope_theta": _theta(stock.rope_parameters)},
        norm_type="rmsnorm",
        norm_eps=stock.rms_norm_eps,
        feed_forward="gated",
        hidden_act=_activation(stock, "hidden_act"),
        dropout=0.0,
        attention_dropout=stock.attention_dropout or 0.0,
    )


def qwen3(stock: PreTrainedConfig) -> TercetConfig:
    _require(stock, use_sliding_window=False)
    return llama(stock, qk_norm=True)


def _encoder_decoder(stock: PreTrainedConfig, **more: Any) -> TercetConfig:
    _require(stock, decoder_attention_heads=stock.encoder_attention_heads, decoder_ffn_dim=stock.encoder_ffn_dim)
    dropouts = ("dropout", "attention_dropout", "activation_dropout")
    return TercetSeq2SeqConfig(
        **same_fields(
            stock, "encoder_layers", "decoder_layers", "scale_embedding", "decoder_start_token_id", *dropouts
        ),
        intermediate_size=stock.encoder_ffn_dim,
        hidden_act=_activation(stock, "activation_function"),
        lm_head_bias=True,
        **more,
    )


def marian(stock: PreTrainedConfig) -> TercetConfig:
    _require(stock, share_encoder_decoder_embeddings=True, decoder_vocab_size=stock.vocab_size)
    return _encoder_decoder(stock)


def bart(stock: PreTrainedConfig) -> TercetConfig:
    return _encoder_decoder(stock, position_encoding="learned", position_offset=2, embedding_norm=True)


CONVERTERS = {convert.__name__: convert for convert in (bert, modernbert, gpt2, llama, qwen3, marian, bart)}
