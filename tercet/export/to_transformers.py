"""Our models as stock ones, which need no code of ours.

Importing already says what each stock architecture is in our terms. So a stock config is right if importing it gives
our architecture back, and a stock weight is made of those that importing would make of it.
"""

import copy
from collections.abc import Callable
from typing import Any

import torch
import transformers as hf
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase, TokenizersBackend

from ..architectures.stock_configs import CONVERTERS, same_fields
from ..architectures.stock_weights import our_names
from ..configuration.base_config import TercetConfig
from ..errors import TercetError
from ..tokenization.tokenizer_classes import TercetTokenizer, TercetWordPieceTokenizer
from .verify import check_same, sample_batch

# What decides a model's outputs. Biases do not count, since one that our model lacks can be zero.
_ARCHITECTURE = (
    *("position_encoding", "norm_placement", "norm_type", "norm_eps", "feed_forward", "hidden_act", "qk_norm"),
    "global_tokens",
    *("attention_pattern", "num_key_value_heads", "embedding_norm", "scale_embedding", "type_vocab_size"),
)
_OF_HEADS = {
    "classifier_pooling": ("Model", "ForPreTraining", "ForNextSentencePrediction", "ForSequenceClassification"),
    "classifier_transform": ("ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering"),
}
_CLASS_NAMES = {"GPT2ForCausalLM": "GPT2LMHeadModel", "MarianForConditionalGeneration": "MarianMTModel"}


def _bert(ours: TercetConfig) -> PreTrainedConfig:
    return hf.BertConfig(
        **same_fields(ours, "num_hidden_layers", "intermediate_size", "hidden_act", "classifier_dropout"),
        type_vocab_size=ours.type_vocab_size or 2,
        layer_norm_eps=ours.norm_eps,
        hidden_dropout_prob=ours.dropout,
        attention_probs_dropout_prob=ours.attention_dropout,
    )


def _modernbert(ours: TercetConfig) -> PreTrainedConfig:
    theta = (ours.rope_parameters or {}).get("rope_theta", 10_000.0)
    thetas = {"full_attention": theta, "sliding_attention": ours.window_rope_theta or theta}
    return hf.ModernBertConfig(
        **same_fields(ours, "num_hidden_layers", "intermediate_size", "norm_eps", "attention_dropout"),
        **{name: getattr(ours, name) for name in ("norm_bias", "attention_bias", "mlp_bias")},
        hidden_activation=ours.hidden_act,
        classifier_activation=ours.hidden_act,
        layer_types=ours.layer_types,
        local_attention=2 * (ours.sliding_window or 64),
        rope_parameters={kind: {"rope_type": "default", "rope_theta": value} for kind, value in thetas.items()},
        cls_token_id=ours.bos_token_id,
        sep_token_id=ours.eos_token_id,
        decoder_bias=ours.lm_head_bias,
        classifier_bias=ours.transform_bias,
        classifier_pooling="mean" if ours.classifier_pooling == "mean" else "cls",
        classifier_dropout=ours.classifier_dropout or 0.0,
        embedding_dropout=ours.embedding_dropout or 0.0,
        mlp_dropout=ours.activation_dropout,
    )


def _gpt2(ours: TercetConfig) -> PreTrainedConfig:
    return hf.GPT2Config(
        **same_fields(ours, "num_hidden_layers"),
        n_inner=ours.intermediate_size,
        activation_function=ours.hidden_act,
        layer_norm_epsilon=ours.norm_eps,
        resid_pdrop=ours.dropout,
        embd_pdrop=ours.dropout if ours.embedding_dropout is None else ours.embedding_dropout,
        attn_pdrop=ours.attention_dropout,
    )


def _llama_fields(ours: TercetConfig) -> dict[str, Any]:
    same = ("num_hidden_layers", "intermediate_size", "num_key_value_heads", "head_dim", "hidden_act")
    more = {"rms_norm_eps": ours.norm_eps, "rope_parameters": copy.deepcopy(ours.rope_parameters)}
    return same_fields(ours, *same, "attention_bias", "attention_dropout") | more


def _llama(ours: TercetConfig) -> PreTrainedConfig:
    return hf.LlamaConfig(**_llama_fields(ours), mlp_bias=ours.mlp_bias)


def _qwen3(ours: TercetConfig) -> PreTrainedConfig:
    return hf.Qwen3Config(**_llama_fields(ours))


def _encoder_decoder(kind: type[PreTrainedConfig]) -> Callable[[TercetConfig], PreTrainedConfig]:
    def build(ours: TercetConfig) -> PreTrainedConfig:
        same = ("encoder_layers", "decoder_layers", "scale_embedding", "decoder_start_token_id")
        return kind(
            **same_fields(ours, *same, "dropout", "attention_dropout", "activation_dropout"),
            **dict.fromkeys(("encoder_ffn_dim", "decoder_ffn_dim"), ours.intermediate_size),
            decoder_attention_heads=ours.num_attention_heads,
            activation_function=ours.hidden_act,
            forced_eos_token_id=None,
        )

    return build


_TARGETS = {
    "bert": (_bert, _modernbert),
    "gpt": (_gpt2, _llama, _qwen3),
    "seq2seq": (_encoder_decoder(hf.MarianConfig), _encoder_decoder(hf.BartConfig)),
}


def as_stock(model: PreTrainedModel) -> PreTrainedModel:
    """The same function as a stock class, checked on a sample."""
    ours, weights = _with_gates(model)
    head = "".join(type(model).__name__.partition("For")[1:]) or "Model"
    config = _nearest_config(ours, head)
    name = type(config).__name__.removesuffix("Config") + head
    if (kind := getattr(hf, _CLASS_NAMES.get(name, name), None)) is None:
        raise TercetError(f"The stock {config.model_type} has no head {head}.")
    stock = kind(config).eval()
    _fill(stock, weights)
    if model.can_generate():
        stock.generation_config = copy.deepcopy(model.generation_config)
    batch = sample_batch(model)
    with torch.no_grad():
        expected, found = model(**batch), stock(**batch)
    for key, value in found.items():
        if isinstance(value, Tensor):
            check_same(kind.__name__, value, expected[key], batch["attention_mask"])
    return stock


def _with_gates(model: PreTrainedModel) -> tuple[TercetConfig, dict[str, Tensor]]:
    """Llama has only gated layers, but a squared ReLU is one: max(x, 0)² = max(x, 0) · x."""
    config, weights = copy.deepcopy(model.config), model.state_dict()
    if model.base_model is model:
        weights = {f"model.{name}": tensor for name, tensor in weights.items()}
    if (config.feed_forward, config.hidden_act, config.position_encoding) == ("plain", "relu2", "rotary"):
        config.feed_forward, config.hidden_act = "gated", "relu"
        weights |= {name.replace(".up_proj.", ".gate_proj."): tensor for name, tensor in weights.items()}
    return config, weights


def _nearest_config(ours: TercetConfig, head: str) -> PreTrainedConfig:
    fields = [*_ARCHITECTURE, *(name for name, heads in _OF_HEADS.items() if head in heads)]
    fields += ["position_offset"] * (ours.position_encoding == "learned")

    def differences(stock: PreTrainedConfig) -> list[str]:
        back = CONVERTERS[stock.model_type](stock)
        return [name for name in fields if getattr(ours, name, None) != getattr(back, name, None)]

    config = min((build(ours) for build in _TARGETS[ours.family]), key=lambda stock: len(differences(stock)))
    if lacking := ", ".join(f"{name}={getattr(ours, name)!r}" for name in differences(config)):
        raise TercetError(f"No stock model has this architecture. The nearest, {config.model_type}, lacks {lacking}.")
    return config


@torch.no_grad()
def _fill(stock: PreTrainedModel, weights: dict[str, Tensor]) -> None:
    kind, unused = stock.config.model_type, set(weights)
    for stock_name, target in stock.state_dict().items():
        if not (names := our_names(kind, stock_name)):
            continue
        unused -= set(names)
        if names[0] not in weights and names[0].endswith(".bias"):
            target.zero_()
            continue
        joined = torch.cat([weights[name] for name in names])
        target.copy_(joined.T if kind == "gpt2" and names[0].endswith("_proj.weight") else joined)
    if kept := sorted(name for name in unused if weights[name].any()):
        raise TercetError(f"The stock {kind} has no place for {kept[0]}. See the config's *_bias fields.")


def stock_tokenizer(tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig) -> PreTrainedTokenizerBase:
    """One of ours becomes the plain class that they all extend."""
    if not isinstance(tokenizer, TercetTokenizer | TercetWordPieceTokenizer):
        return tokenizer
    inputs = [name for name in tokenizer.model_input_names if name != "token_type_ids" or config.model_type == "bert"]
    return TokenizersBackend(
        tokenizer_object=tokenizer.backend_tokenizer,
        model_input_names=inputs,
        model_max_length=tokenizer.model_max_length,
        chat_template=tokenizer.chat_template,
        **tokenizer.special_tokens_map,
    )
