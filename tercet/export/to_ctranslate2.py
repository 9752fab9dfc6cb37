"""Writes a seq2seq model or a GPT for CTranslate2, by filling that library's description of a Transformer."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.parts import BUILT_IN
from ..errors import TercetError
from ..modeling.layers.position_embeddings import LearnedPositions
from ..tokenization.templates import AS_TEXT
from .checks import BUILT_IN_TEXTS, MAX_TOKEN_MOVEMENT, Movement, check_same, sample_batch
from .exporter import Exporter, save_stock_tokenizer

with suppress(ImportError):  # `check` answers without the library, so that an error can point to this target
    import ctranslate2
    from ctranslate2 import specs

_SAMPLE_TEXTS = 64  # the rounding is measured on at most this many texts
_SAMPLE_OUTPUT = 16  # tokens for each text
_ACTIVATIONS = {"relu": "RELU", "relu2": "RELU", "gelu": "GELU", "gelu_new": "GELUTanh", "silu": "SWISH"}


class CTranslate2Exporter(Exporter):
    needs_tokenizer = True

    def check(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None) -> None:
        _check_supported(model)

    def write(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, folder: Path) -> None:
        save_stock_tokenizer(tokenizer, folder, segments=False)
        write_ctranslate2(model, tokenizer, folder, self.quantization, self.sample_texts)


def write_ctranslate2(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    folder: Path,
    quantization: str | None = None,
    sample_texts: Sequence[str] | None = None,
) -> None:
    """Write the CTranslate2 model into `folder`.

    The model is first written and checked in fp32, so that rounding cannot hide a wrong conversion. The rounded model
    is then compared with the fp32 model on `sample_texts`, by default some built-in sentences.
    """
    _check_supported(model)
    tokens = vocabulary(model, tokenizer)
    _save(model, tokens, folder, quantization=None)
    _verify(model, tokens, folder)
    if quantization:
        texts = [text for text in sample_texts or () if text.strip()][:_SAMPLE_TEXTS] or BUILT_IN_TEXTS
        ids = (tokenizer(text, **AS_TEXT)["input_ids"][: model.config.input_length] for text in texts)
        sample = [[tokens[index] for index in row] for row in ids]
        exact = _open(model, folder)
        _save(model, tokens, folder, quantization)
        _movement(model, exact, _open(model, folder), sample).accept_or_refuse(quantization)


def vocabulary(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> list[str]:
    """Return the text of each token id, since CTranslate2 takes text. Ids that the tokenizer lacks get a new name."""
    names = {index: token for token, index in tokenizer.get_vocab().items()}
    return [names.get(index, f"<unused {index}>") for index in range(model.config.vocab_size)]


def _check_supported(model: PreTrainedModel) -> None:
    config = model.config
    if not model.can_generate():
        raise TercetError(f"CTranslate2 takes a translator or a language model, not a {type(model).__name__}.")
    unsupported = {
        **{field: getattr(config, field) not in choices for field, choices in BUILT_IN.items()},
        "attention_pattern": config.attention_pattern != "full",
        "hidden_act": config.hidden_act == "relu2" and config.feed_forward == "gated",
        "embedding_norm": config.embedding_norm and config.norm_placement == "pre",
        "rope_type": config.rope_type not in (("default",) if config.is_encoder_decoder else ("default", "llama3")),
        "qk_norm": config.qk_norm and config.is_encoder_decoder,
        "num_key_value_heads": config.num_key_value_heads != config.num_attention_heads and config.is_encoder_decoder,
    }
    for name, is_unsupported in unsupported.items():
        if is_unsupported:
            raise TercetError(f"CTranslate2 cannot represent this model with {name}={getattr(config, name)!r}.")


def _save(model: PreTrainedModel, tokens: list[str], folder: Path, quantization: str | None) -> None:
    spec = _build_spec(model, tokens)
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))


def _build_spec(model: PreTrainedModel, tokens: list[str]) -> Any:
    """Return CTranslate2's description of the model, filled with its weights."""
    config = model.config
    options = {
        "num_heads": config.num_attention_heads,
        "pre_norm": config.norm_placement == "pre",
        "activation": specs.Activation[_ACTIVATIONS[config.hidden_act]],
        "layernorm_embedding": config.embedding_norm,
        "ffn_glu": config.feed_forward == "gated" or config.hidden_act == "relu2",
        "rms_norm": config.norm_type == "rmsnorm",
    }
    if config.head_dim * config.num_attention_heads != config.hidden_size:
        options["head_dim"] = config.head_dim
    if config.position_encoding == "relative":
        options["relative_attention_bias"] = True
    if config.position_encoding == "rotary":
        options |= {"rotary_dim": 0, "rotary_interleave": False, "rotary_base": config.rope_parameters["rope_theta"]}
    if config.position_encoding == "rotary" and config.rope_type == "llama3":
        options["rotary_scaling_type"] = specs.attention_spec.RotaryScalingType.Llama3
        options["rotary_scaling_factor"] = config.rope_parameters["factor"]
        options["original_max_position_embeddings"] = config.rope_parameters["original_max_position_embeddings"]
    if config.is_encoder_decoder:
        encoder = specs.TransformerEncoderSpec(config.encoder_layers, **options)
        spec = specs.TransformerSpec(encoder, specs.TransformerDecoderSpec(config.decoder_layers, **options))
        _fill_stack(spec.encoder, model.model.encoder, spec.encoder.embeddings[0], model)
        _fill_stack(spec.decoder, model.model.decoder, spec.decoder.embeddings, model)
        if config.scale_decoder_outputs:
            spec.decoder.scale_outputs = np.float32(config.hidden_size**-0.5)
        spec.register_source_vocabulary(tokens)
        spec.register_target_vocabulary(tokens)
        spec.config.decoder_start_token = tokens[config.decoder_start_token_id]
    else:
        options |= {"qk_norm": config.qk_norm, "num_heads_kv": config.num_key_value_heads}
        decoder = specs.TransformerDecoderSpec(config.num_hidden_layers, with_encoder_attention=False, **options)
        spec = specs.TransformerDecoderModelSpec(decoder)
        _fill_stack(spec.decoder, model.model, spec.decoder.embeddings, model)
        spec.register_vocabulary(tokens)
    _fill_linear(spec.decoder.projection, model.lm_head)
    eos_id = config.eos_token_id[0] if isinstance(config.eos_token_id, list) else config.eos_token_id or 0
    spec.config.eos_token = tokens[eos_id]
    spec.config.bos_token = tokens[config.bos_token_id or eos_id]
    spec.config.unk_token = next((token for token in ("<unk>", "[UNK]") if token in tokens), tokens[eos_id])
    spec.config.layer_norm_epsilon = config.norm_eps
    return spec


def _fill_stack(spec: Any, stack: Any, embeddings: Any, model: PreTrainedModel) -> None:
    """Copy the weights of an encoder or a decoder into its `spec`."""
    config = model.config
    embeddings.weight = _cpu_float(model.get_input_embeddings().weight)
    spec.scale_embeddings = config.scale_embedding
    table = stack.embed_positions
    if table is not None:
        rows = table.weight[table.offset :] if isinstance(table, LearnedPositions) else table.table
        spec.position_encodings.encodings = _cpu_float(rows)
    elif hasattr(spec, "position_encodings"):  # if they stayed empty, CTranslate2 would add sinusoids
        spec.position_encodings.encodings = torch.zeros(config.max_position_embeddings, config.hidden_size)
    if config.embedding_norm:
        _fill_norm(spec.layernorm_embedding, stack.embed_norm)
    if config.norm_placement == "pre":
        _fill_norm(spec.layer_norm, stack.norm)
    for layer, block in zip(spec.layer, stack.layers, strict=True):
        _fill_positions(layer.self_attention, stack)
        attention = block.self_attn
        joined = [attention.q_proj, attention.k_proj, attention.v_proj]
        _fill_attention(layer.self_attention, config, block.self_attn_norm, joined, [attention.o_proj])
        if config.qk_norm:
            _fill_norm(layer.self_attention.q_norm, attention.q_norm)
            _fill_norm(layer.self_attention.k_norm, attention.k_norm)
        if (cross := block.cross_attn) is not None:
            groups = [cross.q_proj], [cross.k_proj, cross.v_proj], [cross.o_proj]
            _fill_attention(layer.attention, config, block.cross_attn_norm, *groups)
        mlp = block.mlp
        _fill_norm(layer.ffn.layer_norm, block.mlp_norm)
        _fill_linear(layer.ffn.linear_0, mlp.gate_proj or mlp.up_proj)
        _fill_linear(layer.ffn.linear_1, mlp.down_proj)
        if hasattr(layer.ffn, "linear_0_noact"):  # a squared ReLU is a gated ReLU: max(x, 0)² = max(x, 0) · x
            _fill_linear(layer.ffn.linear_0_noact, mlp.up_proj)


def _fill_attention(spec: Any, config: Any, norm: Any, *groups: list[nn.Linear]) -> None:
    """Copy an attention sublayer into its `spec`. CTranslate2 joins the projections of each group into one."""
    if not config.scale_attention:
        spec.queries_scale = np.float32(1)
    _fill_norm(spec.layer_norm, norm)
    for linear, projections in zip(spec.linear, groups, strict=True):
        _fill_linear(linear, *projections)


def _fill_positions(spec: Any, stack: Any) -> None:
    """Give the `spec` of a self-attention layer the relative bias, or the scaling of its rotary positions."""
    config = stack.config
    if stack.relative_bias is not None:
        spec.relative_attention_bias = _cpu_float(stack.relative_bias.weight)
        spec.relative_attention_max_distance = np.int32(config.relative_attention_max_distance)
    if config.position_encoding == "rotary" and config.rope_type == "llama3":
        scaling = config.rope_parameters
        spec.rotary_low_freq_factor = np.float32(scaling["low_freq_factor"])
        spec.rotary_high_freq_factor = np.float32(scaling["high_freq_factor"])


def _cpu_float(weight: Tensor) -> Tensor:
    return weight.detach().to("cpu", torch.float32).contiguous()


def _fill_linear(spec: Any, *linears: nn.Linear) -> None:
    spec.weight = _cpu_float(torch.cat([linear.weight for linear in linears]))
    if linears[0].bias is not None:
        spec.bias = _cpu_float(torch.cat([linear.bias for linear in linears]))


def _fill_norm(spec: Any, norm: nn.LayerNorm | nn.RMSNorm) -> None:
    spec.gamma = _cpu_float(norm.weight)
    if isinstance(norm, nn.LayerNorm):
        spec.beta = torch.zeros_like(spec.gamma) if norm.bias is None else _cpu_float(norm.bias)


def _open(model: PreTrainedModel, folder: Path) -> Any:
    return (ctranslate2.Translator if model.config.is_encoder_decoder else ctranslate2.Generator)(str(folder))


def _movement(model: PreTrainedModel, exact: Any, rounded: Any, sample: list[list[str]]) -> Movement:
    """Generate from each text with the exact model, and compare both models' probabilities of those tokens."""
    length = min(_SAMPLE_OUTPUT, model.config.max_position_embeddings // 2)
    if model.config.is_encoder_decoder:
        translations = exact.translate_batch(sample, beam_size=1, max_decoding_length=length)
        written = [result.hypotheses[0] for result in translations]
        scores = [[one.log_probs for one in runner.score_batch(sample, written)] for runner in (exact, rounded)]
    else:
        prompts = [text[:length] for text in sample]
        results = (
            exact.generate_batch([prompt], max_length=length, min_length=length, include_prompt_in_result=False)
            for prompt in prompts
        )
        texts = [prompt + result.sequences[0] for prompt, (result,) in zip(prompts, results, strict=True)]
        scores = [[one.log_probs[-length:] for one in runner.score_batch(texts)] for runner in (exact, rounded)]
    before, after = (torch.tensor([score for text in side for score in text]).exp() for side in scores)
    changes = (before - after).abs()
    details = f"the probabilities of {len(changes):,} tokens that the model writes change by up to {changes.max():.3f}"
    return Movement.of(changes, MAX_TOKEN_MOVEMENT, details)


@torch.no_grad()
def _verify(model: PreTrainedModel, tokens: list[str], folder: Path) -> None:
    """Check that the model and CTranslate2 give the same log-probability to each token of a sample."""
    ids = sample_batch(model)["input_ids"][:1]
    text = [tokens[index] for index in ids[0].tolist()]
    if model.config.is_encoder_decoder:
        logits = model(ids, labels=ids).logits
        targets = ids
        (scored,) = _open(model, folder).score_batch([text], [text])
    else:
        logits = model(ids).logits[:, :-1]
        targets = ids[:, 1:]
        (scored,) = _open(model, folder).score_batch([text])
    expected = logits.log_softmax(-1).gather(2, targets[..., None]).flatten()
    check_same("CTranslate2", torch.tensor(scored.log_probs[: len(expected)]), expected)
