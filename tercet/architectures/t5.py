"""Maps T5, with its version 1.1 and Flan-T5, and its multilingual variant mT5."""

import copy
from typing import Any

from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from ..configuration.base_config import TercetConfig
from ..configuration.heads import Head
from .architecture import Architecture, import_head_dim

_EMBEDDING = "model.encoder.embed_tokens.weight"


class T5(Architecture):
    """Maps T5, of Raffel et al. (2020): an encoder-decoder with a relative position bias."""

    model_type = "t5"
    family = "seq2seq"
    takes_any_width = True
    same_fields = ("relative_attention_num_buckets", "relative_attention_max_distance")
    renamed_fields = {
        "encoder_layers": "num_layers",
        "decoder_layers": "num_decoder_layers",
        "hidden_size": "d_model",
        "num_attention_heads": "num_heads",
        "intermediate_size": "d_ff",
        "norm_eps": "layer_norm_epsilon",
        "dropout": "dropout_rate",
    }
    activation_field = "dense_act_fn"
    fixed_fields = {
        "position_encoding": "relative",
        "norm_placement": "pre",
        "norm_type": "rmsnorm",
        **dict.fromkeys(("scale_attention", "scale_embedding", "attention_bias", "mlp_bias"), False),
    }
    required_fields = {"is_encoder_decoder": True}
    renames = (
        (r"^(?=encoder\.|decoder\.|shared\.)", "model."),
        (r"^model\.(shared|decoder\.embed_tokens)\.", "model.encoder.embed_tokens."),
        (r"\.block\.0\.layer\.0\.SelfAttention\.relative_attention_bias\.", ".relative_bias."),
        (r"\.block\.", ".layers."),
        (r"\.layer\.0\.layer_norm\.", ".self_attn_norm."),
        (r"(\.decoder\.layers\.\d+)\.layer\.1\.layer_norm\.", r"\1.cross_attn_norm."),
        (r"\.layer\.[12]\.layer_norm\.", ".mlp_norm."),
        (r"\.layer\.0\.SelfAttention\.([qkvo])\.", r".self_attn.\1_proj."),
        (r"\.layer\.1\.EncDecAttention\.([qkvo])\.", r".cross_attn.\1_proj."),
        (r"\.layer\.[12]\.DenseReluDense\.", ".mlp."),
        (r"\.wi_0\.", ".gate_proj."),
        (r"\.wi(_1)?\.", ".up_proj."),
        (r"\.wo\.", ".down_proj."),
        (r"\.final_layer_norm\.", ".norm."),
    )
    derived_weights = (r"EncDecAttention\.relative_attention_bias\.",)  # old files hold this table, which no model uses

    def import_fields(self, stock: PreTrainedConfig) -> dict[str, Any]:
        # The first T5 ties its embeddings and scales its output. Later ones do neither, though transformers says that
        # every T5 is tied.
        is_first_version = self.scales_outputs(stock)
        start_id = getattr(stock, "decoder_start_token_id", None)
        return super().import_fields(stock) | {
            "tie_word_embeddings": is_first_version,
            "scale_decoder_outputs": is_first_version,
            "decoder_start_token_id": stock.pad_token_id if start_id is None else start_id,
            "head_dim": import_head_dim(stock),
            "feed_forward": "gated" if stock.is_gated_act else "plain",
            "attention_dropout": stock.dropout_rate,
            "activation_dropout": stock.dropout_rate,
            "stock_model_type": self.model_type,
        }

    def export_fields(self, ours: TercetConfig) -> dict[str, Any]:
        activation = ours.hidden_act
        if ours.feed_forward == "gated":
            # To transformers, `gated-gelu` is the tanh form of GELU.
            activation = "gated-" + {"gelu_new": "gelu", "gelu": "gelu_python"}.get(activation, activation)
        names = ("vocab_size", "pad_token_id", "eos_token_id", "decoder_start_token_id", *self.same_fields)
        fields = {name: getattr(ours, name) for name in names}
        fields |= {stock_name: getattr(ours, name) for name, stock_name in self.renamed_fields.items()}
        is_first_version = ours.scale_decoder_outputs and ours.tie_word_embeddings
        return fields | {
            "d_kv": ours.head_dim,
            "feed_forward_proj": activation,
            "tie_word_embeddings": is_first_version,
        }

    def scales_outputs(self, stock: PreTrainedConfig) -> bool:
        """Return whether the stock model divides its decoder's output by √width."""
        return stock.scale_decoder_outputs

    def import_weights(self, stock_weights: dict[str, Tensor], config: TercetConfig) -> dict[str, Tensor]:
        """Also copy the embedding to an untied output layer that the file lacks, as transformers would tie the two."""
        weights = super().import_weights(stock_weights, config)
        if not config.tie_word_embeddings and "lm_head.weight" not in weights and _EMBEDDING in weights:
            weights["lm_head.weight"] = weights[_EMBEDDING].clone()
        return weights

    def build_stock(self, ours: TercetConfig, head: Head) -> PreTrainedModel:
        """Also give a later version its own output layer, which transformers does only when it loads a file."""
        stock = super().build_stock(ours, head)
        if not self.scales_outputs(stock.config) and (output_layer := stock.get_output_embeddings()) is not None:
            output_layer.weight = copy.deepcopy(output_layer.weight)
            stock.config.tie_word_embeddings = False
        return stock


class MT5(T5):
    """Maps mT5, of Xue et al. (2021), which is version 1.1 of T5 for 101 languages."""

    model_type = "mt5"

    def scales_outputs(self, stock: PreTrainedConfig) -> bool:
        return False
