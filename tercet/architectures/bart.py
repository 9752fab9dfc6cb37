"""Marian, the architecture of the OPUS-MT translators. It is BART with sinusoidal positions and no embedding norm.

BART, of Lewis et al. (2020): an encoder-decoder with learned positions and a norm after the embeddings.

MERGED: rewrite this docstring as one idea.
"""

from typing import Any, ClassVar

import torch
from torch import Tensor
from transformers import BartConfig, MarianConfig, PreTrainedConfig

from ..configuration.base_config import TercetConfig
from ..configuration.heads import SEQ2SEQ_LM
from ..configuration.seq2seq_config import TercetSeq2SeqConfig
from .architecture import Architecture, import_activation, require_fields, same_fields

_SAME_FIELDS = (
    *("encoder_layers", "decoder_layers", "scale_embedding", "decoder_start_token_id"),
    *("dropout", "attention_dropout", "activation_dropout"),
)


class Bart(Architecture):
    model_type = "bart"
    family = "seq2seq"
    class_prefix = "Bart"
    renames = (
        (r"^(?=encoder\.|decoder\.|shared\.)", "model."),
        (r"^model\.(shared|decoder\.embed_tokens)\.", "model.encoder.embed_tokens."),
        (r"\.layernorm_embedding\.", ".embed_norm."),
        (r"\.encoder_attn", ".cross_attn"),
        (r"_attn_layer_norm\.", "_attn_norm."),
        (r"\.out_proj\.", ".o_proj."),
        (r"\.fc1\.", ".mlp.up_proj."),
        (r"\.fc2\.", ".mlp.down_proj."),
        (r"\.final_layer_norm\.", ".mlp_norm."),
        (r"^final_logits_bias$", "lm_head.bias"),
    )
    derived_weights: ClassVar[tuple[str, ...]] = (r"coder\.version$",)

    def import_config(self, stock: PreTrainedConfig) -> TercetConfig:
        fields = self.import_fields(stock)
        return TercetSeq2SeqConfig(**fields, position_encoding="learned", position_offset=2, embedding_norm=True)

    def export_config(self, ours: TercetConfig) -> PreTrainedConfig:
        return BartConfig(**self.export_fields(ours))

    def import_weights(self, stock_weights: dict[str, Tensor], config: TercetConfig) -> dict[str, Tensor]:
        """Also flatten the output bias, which a stock file stores as one row or leaves out."""
        weights = super().import_weights(stock_weights, config)
        weights["lm_head.bias"] = weights.get("lm_head.bias", torch.zeros(config.vocab_size)).flatten()
        return weights

    def import_fields(self, stock: PreTrainedConfig) -> dict[str, Any]:
        """Return the fields of tercet's config that BART and its variants share."""
        require_fields(
            stock,
            is_encoder_decoder=True,
            decoder_attention_heads=stock.encoder_attention_heads,
            decoder_ffn_dim=stock.encoder_ffn_dim,
        )
        return same_fields(stock, *_SAME_FIELDS) | {
            "intermediate_size": stock.encoder_ffn_dim,
            "hidden_act": import_activation(stock, "activation_function"),
            "lm_head_bias": True,
        }

    def export_fields(self, ours: TercetConfig) -> dict[str, Any]:
        """Return the fields of the stock config that BART and its variants share."""
        return same_fields(ours, *_SAME_FIELDS) | {
            "encoder_ffn_dim": ours.intermediate_size,
            "decoder_ffn_dim": ours.intermediate_size,
            "decoder_attention_heads": ours.num_attention_heads,
            "activation_function": ours.hidden_act,
            "forced_eos_token_id": None,
        }


class Marian(Bart):
    model_type = "marian"
    class_prefix = "Marian"
    class_names = {SEQ2SEQ_LM: "MarianMTModel"}
    derived_weights = (*Bart.derived_weights, "embed_positions")

    def import_config(self, stock: PreTrainedConfig) -> TercetConfig:
        require_fields(stock, share_encoder_decoder_embeddings=True, decoder_vocab_size=stock.vocab_size)
        return TercetSeq2SeqConfig(**self.import_fields(stock))

    def export_config(self, ours: TercetConfig) -> PreTrainedConfig:
        return MarianConfig(**self.export_fields(ours))
