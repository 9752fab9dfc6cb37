"""Writes a seq2seq model or a GPT for CTranslate2, by filling that library's description of a Transformer."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.plugins import BUILT_IN
from ..errors import TercetError, require_extra
from ..modeling.layers.position_embeddings import LearnedPositions
from .verify import check_same, sample_batch

_ACTIVATIONS = {"relu": "RELU", "relu2": "RELU", "gelu": "GELU", "gelu_new": "GELUTanh", "silu": "SWISH"}


def write_ctranslate2(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, folder: Path, quantization: str | None = None
) -> None:
    """The result is checked in fp32, so that rounding to `quantization` cannot hide a wrong conversion."""
    require_extra("ctranslate2", "ctranslate2")
    _refuse_what_it_lacks(model)
    tokens = vocabulary(model, tokenizer)
    for kind in dict.fromkeys([None, quantization]):
        spec = _spec(model, tokens)
        spec.validate()
        spec.optimize(kind)
        spec.save(str(folder))
        if kind is None:
            _check(model, tokens, folder)


def vocabulary(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> list[str]:
    """CTranslate2 works on the tokens' text. An embedding may have more rows than the tokenizer has tokens."""
    names = {index: token for token, index in tokenizer.get_vocab().items()}
    return [names.get(index, f"<unused {index}>") for index in range(model.config.vocab_size)]


def _refuse_what_it_lacks(model: PreTrainedModel) -> None:
    config = model.config
    if not model.can_generate():
        raise TercetError(f"CTranslate2 takes a translator or a language model, not a {type(model).__name__}.")
    lacking = {
        **{field: getattr(config, field) not in choices for field, choices in BUILT_IN.items()},
        "attention_pattern": config.attention_pattern != "full",
        "hidden_act": config.hidden_act == "relu2" and config.feed_forward == "gated",
        "embedding_norm": config.embedding_norm and config.norm_placement == "pre",
        "qk_norm": config.qk_norm and config.is_encoder_decoder,
        "num_key_value_heads": config.num_key_value_heads != config.num_attention_heads and config.is_encoder_decoder,
    }
    for name, lacks in lacking.items():
        if lacks:
            raise TercetError(f"CTranslate2 cannot represent this model with {name}={getattr(config, name)!r}.")


def _spec(model: PreTrainedModel, tokens: list[str]) -> Any:
    from ctranslate2 import specs

    config = model.config
    parts = {
        "num_heads": config.num_attention_heads,
        "pre_norm": config.norm_placement == "pre",
        "activation": specs.Activation[_ACTIVATIONS[config.hidden_act]],
        "layernorm_embedding": config.embedding_norm,
        "ffn_glu": config.feed_forward == "gated" or config.hidden_act == "relu2",
        "rms_norm": config.norm_type == "rmsnorm",
    }
    if config.position_encoding == "rotary":
        parts |= {"rotary_dim": 0, "rotary_interleave": False, "rotary_base": config.rope_parameters["rope_theta"]}
    if config.is_encoder_decoder:
        encoder = specs.TransformerEncoderSpec(config.encoder_layers, **parts)
        spec = specs.TransformerSpec(encoder, specs.TransformerDecoderSpec(config.decoder_layers, **parts))
        _fill_stack(spec.encoder, model.model.encoder, spec.encoder.embeddings[0], model)
        _fill_stack(spec.decoder, model.model.decoder, spec.decoder.embeddings, model)
        spec.register_source_vocabulary(tokens)
        spec.register_target_vocabulary(tokens)
        spec.config.decoder_start_token = tokens[config.decoder_start_token_id]
    else:
        parts |= {"qk_norm": config.qk_norm, "num_heads_kv": config.num_key_value_heads}
        decoder = specs.TransformerDecoderSpec(config.num_hidden_layers, with_encoder_attention=False, **parts)
        spec = specs.TransformerDecoderModelSpec(decoder)
        _fill_stack(spec.decoder, model.model, spec.decoder.embeddings, model)
        spec.register_vocabulary(tokens)
    _fill_linear(spec.decoder.projection, model.lm_head)
    end = config.eos_token_id[0] if isinstance(config.eos_token_id, list) else config.eos_token_id or 0
    spec.config.eos_token, spec.config.bos_token = tokens[end], tokens[config.bos_token_id or end]
    spec.config.unk_token = next((token for token in ("<unk>", "[UNK]") if token in tokens), tokens[end])
    spec.config.layer_norm_epsilon = config.norm_eps
    return spec


def _fill_stack(spec: Any, stack: Any, embeddings: Any, model: PreTrainedModel) -> None:
    config, table = model.config, stack.embed_positions
    embeddings.weight, spec.scale_embeddings = _plain(model.get_input_embeddings().weight), config.scale_embedding
    if table is not None:
        rows = table.weight[table.offset :] if isinstance(table, LearnedPositions) else table.table
        spec.position_encodings.encodings = _plain(rows)
    elif hasattr(spec, "position_encodings"):  # left empty, they would be sinusoids
        spec.position_encodings.encodings = torch.zeros(config.max_position_embeddings, config.hidden_size)
    if config.embedding_norm:
        _fill_norm(spec.layernorm_embedding, stack.embed_norm)
    if config.norm_placement == "pre":
        _fill_norm(spec.layer_norm, stack.norm)
    for layer, block in zip(spec.layer, stack.layers, strict=True):
        attention, mlp = block.self_attn, block.mlp
        _fill_norm(layer.self_attention.layer_norm, block.self_attn_norm)
        _fill_linear(layer.self_attention.linear[0], attention.q_proj, attention.k_proj, attention.v_proj)
        _fill_linear(layer.self_attention.linear[1], attention.o_proj)
        if config.qk_norm:
            _fill_norm(layer.self_attention.q_norm, attention.q_norm)
            _fill_norm(layer.self_attention.k_norm, attention.k_norm)
        if (cross := block.cross_attn) is not None:
            _fill_norm(layer.attention.layer_norm, block.cross_attn_norm)
            groups = ([cross.q_proj], [cross.k_proj, cross.v_proj], [cross.o_proj])
            for linear, projections in zip(layer.attention.linear, groups, strict=True):
                _fill_linear(linear, *projections)
        _fill_norm(layer.ffn.layer_norm, block.mlp_norm)
        _fill_linear(layer.ffn.linear_0, getattr(mlp, "gate_proj", mlp.up_proj))
        _fill_linear(layer.ffn.linear_1, mlp.down_proj)
        if hasattr(layer.ffn, "linear_0_noact"):  # a squared ReLU is a gated one: max(x, 0)² = max(x, 0) · x
            _fill_linear(layer.ffn.linear_0_noact, mlp.up_proj)


def _plain(weight: Tensor) -> Tensor:
    return weight.detach().to("cpu", torch.float32).contiguous()


def _fill_linear(spec: Any, *linears: nn.Linear) -> None:
    spec.weight = _plain(torch.cat([linear.weight for linear in linears]))
    if linears[0].bias is not None:
        spec.bias = _plain(torch.cat([linear.bias for linear in linears]))


def _fill_norm(spec: Any, norm: nn.LayerNorm | nn.RMSNorm) -> None:
    spec.gamma = _plain(norm.weight)
    if isinstance(norm, nn.LayerNorm):
        spec.beta = torch.zeros_like(spec.gamma) if norm.bias is None else _plain(norm.bias)


@torch.no_grad()
def _check(model: PreTrainedModel, tokens: list[str], folder: Path) -> None:
    """Both give the same log-probability to each token of a sample."""
    import ctranslate2

    ids = sample_batch(model)["input_ids"][:1]
    text = [tokens[index] for index in ids[0].tolist()]
    if model.config.is_encoder_decoder:
        log_p, targets = model(ids, labels=ids).logits.log_softmax(-1), ids
        (scored,) = ctranslate2.Translator(str(folder)).score_batch([text], [text])
    else:
        log_p, targets = model(ids).logits[:, :-1].log_softmax(-1), ids[:, 1:]
        (scored,) = ctranslate2.Generator(str(folder)).score_batch([text])
    expected = log_p.gather(2, targets[..., None]).flatten()
    check_same("CTranslate2", torch.tensor(scored.log_probs[: len(expected)]), expected)
