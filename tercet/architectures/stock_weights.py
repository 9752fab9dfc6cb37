"""The names and layouts of stock weights, as ours."""

import re

import torch
from torch import Tensor

from ..errors import TercetError

_ENCODER_DECODER = (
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
_LLAMA = (
    (r"^(?=embed_tokens\.|layers\.|norm\.)", "model."),
    (r"input_layernorm", "self_attn_norm"),
    (r"post_attention_layernorm", "mlp_norm"),
)

# Applied in turn to each name. `a+b` stands for matrices that the stock model keeps in one.
_RENAMES = {
    "bert": (
        (r"\.gamma$", ".weight"),
        (r"\.beta$", ".bias"),
        (r"^(bert\.)?(?=embeddings\.|encoder\.|pooler\.)", "model."),
        (r"embeddings\.word_embeddings", "embed_tokens"),
        (r"embeddings\.position_embeddings", "embed_positions"),
        (r"embeddings\.token_type_embeddings", "embed_segments"),
        (r"embeddings\.LayerNorm", "embed_norm"),
        (r"encoder\.layer\.", "layers."),
        (r"attention\.self\.([qkv])\w+", r"self_attn.\1_proj"),
        (r"attention\.output\.dense", "self_attn.o_proj"),
        (r"attention\.output\.LayerNorm", "self_attn_norm"),
        (r"intermediate\.dense", "mlp.up_proj"),
        (r"output\.dense", "mlp.down_proj"),
        (r"output\.LayerNorm", "mlp_norm"),
        (r"pooler\.dense", "pooler"),
        (r"^cls\.predictions\.transform\.LayerNorm", "head_transform.norm"),
        (r"^cls\.predictions\.transform", "head_transform"),
        (r"^cls\.predictions(\.decoder)?", "lm_head"),
        (r"^cls\.seq_relationship", "nsp_head"),
        (r"^qa_outputs", "classifier"),
    ),
    "modernbert": (
        (r"^(?=embeddings\.|layers\.|final_norm\.)", "model."),
        (r"embeddings\.tok_embeddings", "embed_tokens"),
        (r"embeddings\.norm", "embed_norm"),
        (r"\.attn\.Wqkv", ".self_attn.q_proj+k_proj+v_proj"),
        (r"\.attn\.Wo", ".self_attn.o_proj"),
        (r"\.attn_norm", ".self_attn_norm"),
        (r"mlp\.Wi", "mlp.gate_proj+up_proj"),
        (r"mlp\.Wo", "mlp.down_proj"),
        (r"final_norm", "norm"),
        (r"^head\.", "head_transform."),
        (r"^decoder\.", "lm_head."),
    ),
    "gpt2": (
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
    ),
    "llama": _LLAMA,
    "qwen3": _LLAMA,
    "marian": _ENCODER_DECODER,
    "bart": _ENCODER_DECODER,
}

# What some checkpoints store although it is computed, not learnt.
_DERIVED = re.compile(r"position_ids$|\.attn\.(masked_)?bias$|inv_freq$|coder\.version$")


def our_names(model_type: str, stock_name: str) -> list[str]:
    """Of the weights that a stock one holds, in order. A name that no rule knows comes through unchanged."""
    if _DERIVED.search(stock_name) or (model_type == "marian" and "embed_positions" in stock_name):
        return []
    name = stock_name
    for pattern, replacement in _RENAMES[model_type]:
        name = re.sub(pattern, replacement, name)
    fused = match[0] if (match := re.search(r"\w+(\+\w+)+", name)) else name
    return [name.replace(fused, part) for part in fused.split("+")]


def convert_weights(model_type: str, stock: dict[str, Tensor]) -> dict[str, Tensor]:
    weights: dict[str, Tensor] = {}
    for stock_name, tensor in stock.items():
        if not (names := our_names(model_type, stock_name)):
            continue
        if model_type == "gpt2" and names[0].endswith("_proj.weight"):
            tensor = tensor.T  # its Conv1D keeps a matrix the other way round
        if names == ["lm_head.bias"]:
            tensor = tensor.flatten()
        for ours, piece in zip(names, tensor.chunk(len(names)), strict=True):
            if ours in weights and not torch.equal(weights[ours], piece):
                raise TercetError(
                    f"tercet cannot represent this model: {stock_name} differs from the copy it should be."
                )
            weights[ours] = piece
    return weights
