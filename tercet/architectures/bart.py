"""Maps BART and its close variant Marian."""

from typing import Any, ClassVar

import torch
from torch import Tensor
from transformers import PreTrainedConfig

from ..configuration.base_config import TercetConfig
from ..configuration.heads import SEQ2SEQ_LM
from .architecture import Architecture, require_fields


class Bart(Architecture):
    """Maps BART, of Lewis et al. (2020): an encoder-decoder with learned positions and a norm after the embeddings."""

    model_type = "bart"
    family = "seq2seq"
    same_fields = (
        *("encoder_layers", "decoder_layers", "scale_embedding", "decoder_start_token_id"),
        *("dropout", "attention_dropout", "activation_dropout"),
    )
    renamed_fields = {"intermediate_size": "encoder_ffn_dim"}
    activation_field = "activation_function"
    fixed_fields = {"lm_head_bias": True, "position_encoding": "learned", "position_offset": 2, "embedding_norm": True}
    required_fields = {"is_encoder_decoder": True}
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

    def import_weights(self, stock_weights: dict[str, Tensor], config: TercetConfig) -> dict[str, Tensor]:
        """Also flatten the output bias, which a stock file stores as one row or leaves out."""
        weights = super().import_weights(stock_weights, config)
        weights["lm_head.bias"] = weights.get("lm_head.bias", torch.zeros(config.vocab_size)).flatten()
        return weights

    def import_fields(self, stock: PreTrainedConfig) -> dict[str, Any]:
        require_fields(stock, decoder_attention_heads=stock.encoder_attention_heads)
        require_fields(stock, decoder_ffn_dim=stock.encoder_ffn_dim)
        return super().import_fields(stock)

    def export_fields(self, ours: TercetConfig) -> dict[str, Any]:
        return super().export_fields(ours) | {
            "decoder_ffn_dim": ours.intermediate_size,
            "decoder_attention_heads": ours.num_attention_heads,
            "forced_eos_token_id": None,
        }


class Marian(Bart):
    """Maps the OPUS-MT translators, which are BART with sinusoidal positions and no embedding norm."""

    model_type = "marian"
    class_names = {SEQ2SEQ_LM: "MarianMTModel"}
    fixed_fields = {"lm_head_bias": True}
    derived_weights = (*Bart.derived_weights, "embed_positions")

    def import_fields(self, stock: PreTrainedConfig) -> dict[str, Any]:
        require_fields(stock, share_encoder_decoder_embeddings=True, decoder_vocab_size=stock.vocab_size)
        return super().import_fields(stock)
