"""Maps GPT-2, of Radford et al. (2019)."""

from typing import Any

from ..configuration.base_config import TercetConfig
from ..configuration.heads import CAUSAL_LM
from .architecture import Architecture


class GPT2(Architecture):
    model_type = "gpt2"
    family = "gpt"
    class_names = {CAUSAL_LM: "GPT2LMHeadModel"}
    same_fields = ("num_hidden_layers", "initializer_range")
    renamed_fields = {
        "intermediate_size": "n_inner",
        "norm_eps": "layer_norm_epsilon",
        "dropout": "resid_pdrop",
        "embedding_dropout": "embd_pdrop",
        "attention_dropout": "attn_pdrop",
    }
    activation_field = "activation_function"
    required_fields = {
        "scale_attn_weights": True,
        "scale_attn_by_inverse_layer_idx": False,
        "add_cross_attention": False,
    }
    renames = (
        (r"^(transformer\.)?(?=wte\.|wpe\.|h\.|ln_f\.)", "model."),
        (r"\.wte\.", ".embed_tokens."),
        (r"\.wpe\.", ".embed_positions."),
        (r"\.h\.", ".layers."),
        (r"\.ln_1\.", ".self_attn_norm."),
        (r"\.ln_2\.", ".mlp_norm."),
        (r"\.ln_f\.", ".norm."),
        (r"\.attn\.c_attn\.", ".self_attn.q_proj+k_proj+v_proj."),
        (r"\.attn\.c_proj\.", ".self_attn.o_proj."),
        (r"\.c_fc\.", ".up_proj."),
        (r"\.c_proj\.", ".down_proj."),
    )
    derived_weights = (r"\.attn\.(masked_)?bias$",)  # the causal mask
    transposed_weights = (r"_proj\.weight$",)  # GPT-2's Conv1D stores the transpose of a Linear's matrix

    def export_fields(self, ours: TercetConfig) -> dict[str, Any]:
        dropout = ours.dropout if ours.embedding_dropout is None else ours.embedding_dropout
        return super().export_fields(ours) | {"embd_pdrop": dropout}
