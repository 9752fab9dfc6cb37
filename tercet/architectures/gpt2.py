"""GPT-2, of Radford et al. (2019)."""

from transformers import GPT2Config, PreTrainedConfig

from ..configuration.base_config import TercetConfig
from ..configuration.gpt_config import TercetGPTConfig
from ..configuration.heads import CAUSAL_LM
from .architecture import Architecture, import_activation, require_fields, same_fields


class GPT2(Architecture):
    model_type = "gpt2"
    family = "gpt"
    class_prefix = "GPT2"
    class_names = {CAUSAL_LM: "GPT2LMHeadModel"}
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

    def import_config(self, stock: PreTrainedConfig) -> TercetConfig:
        require_fields(stock, scale_attn_weights=True, scale_attn_by_inverse_layer_idx=False, add_cross_attention=False)
        return TercetGPTConfig(
            **same_fields(stock, "num_hidden_layers", "initializer_range"),
            intermediate_size=stock.n_inner,
            hidden_act=import_activation(stock, "activation_function"),
            norm_eps=stock.layer_norm_epsilon,
            dropout=stock.resid_pdrop,
            embedding_dropout=stock.embd_pdrop,
            attention_dropout=stock.attn_pdrop,
        )

    def export_config(self, ours: TercetConfig) -> PreTrainedConfig:
        return GPT2Config(
            **same_fields(ours, "num_hidden_layers"),
            n_inner=ours.intermediate_size,
            activation_function=ours.hidden_act,
            layer_norm_epsilon=ours.norm_eps,
            resid_pdrop=ours.dropout,
            embd_pdrop=ours.dropout if ours.embedding_dropout is None else ours.embedding_dropout,
            attn_pdrop=ours.attention_dropout,
        )
