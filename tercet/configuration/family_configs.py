"""Defines one config for each model family. The default values give the published architecture."""

import copy
from typing import Any, ClassVar, Self

from huggingface_hub.dataclasses import strict

from ..errors import check_choice
from .base_config import TercetConfig, choices


@strict
class TercetSeq2SeqConfig(TercetConfig):
    """Configures an encoder-decoder. The defaults give the base model of Vaswani et al. (2017).

    The source and the target share one vocabulary and one embedding.

    Args:
        **fields: Any of the fields in `docs/models.md`.

    Example:
        >>> config = tercet.TercetSeq2SeqConfig(encoder_layers=3, decoder_layers=3)
    """

    model_type = "tercet_seq2seq"
    family: ClassVar[str] = "seq2seq"
    attribute_map = {"num_hidden_layers": "encoder_layers"}

    is_encoder_decoder: bool = True
    vocab_size: int = 37000
    encoder_layers: int = 6
    decoder_layers: int = 6
    scale_embedding: bool = True
    scale_decoder_outputs: bool = False

    pad_token_id: int | None = 0
    eos_token_id: int | list[int] | None = 3
    decoder_start_token_id: int | None = 2


@strict
class TercetBertConfig(TercetConfig):
    """Configures an encoder. The defaults give BERT-base (Devlin et al. 2019).

    Args:
        **fields: Any of the fields in `docs/models.md`.

    Example:
        >>> config = tercet.TercetBertConfig(num_hidden_layers=4, num_labels=3)
    """

    model_type = "tercet_bert"
    family: ClassVar[str] = "bert"

    vocab_size: int = 30522
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    type_vocab_size: int = 2
    position_encoding: str = "learned"
    hidden_act: str = "gelu"
    norm_eps: float = 1e-12
    embedding_norm: bool = True
    lm_head_bias: bool = True
    attention_dropout: float | int = 0.1
    use_cache: bool = False
    pad_token_id: int | None = 0

    classifier_pooling: str = "pooler"
    classifier_transform: bool = False
    classifier_dropout: float | int | None = None
    transform_bias: bool = True
    transform_act: str | None = None
    pre_classifier_act: str | None = None
    embedding_size: int | None = None
    task_type_vocab_size: int = 0

    sentence_pooling: str | None = None
    sentence_normalize: bool = False
    sentence_lowercase: bool = False
    sentence_unsupported: str | None = None
    sentence_prompts: dict | None = None
    sentence_default_prompt: str | None = None
    sentence_pools_prompt: bool = True

    def for_embeddings(self) -> Self:
        if self.embedding_size is None:
            return self
        config = copy.copy(self)
        config.hidden_size = self.embedding_size
        return config

    def check(self) -> None:
        super().check()
        check_choice("classifier_pooling", self.classifier_pooling, ("pooler", "cls", "mean"))
        if self.sentence_pooling is not None:
            check_choice("sentence_pooling", self.sentence_pooling, ("mean", "cls", "max"))
        if self.sentence_default_prompt is not None:
            check_choice("sentence_default_prompt", self.sentence_default_prompt, self.sentence_prompts or {})
        for name in ("transform_act", "pre_classifier_act"):
            if getattr(self, name) is not None:
                check_choice(name, getattr(self, name), choices()["hidden_act"])


@strict
class TercetGPTConfig(TercetConfig):
    """Configures a decoder. The defaults give the smallest GPT-2 (Radford et al. 2019).

    Args:
        **fields: Any of the fields in `docs/models.md`.

    Example:
        >>> config = tercet.TercetGPTConfig(num_hidden_layers=4, position_encoding="rotary")
    """

    model_type = "tercet_gpt"
    family: ClassVar[str] = "gpt"

    vocab_size: int = 50257
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    max_position_embeddings: int = 1024
    position_encoding: str = "learned"
    hidden_act: str = "gelu_new"
    norm_placement: str = "pre"
    attention_dropout: float | int = 0.1
    scale_residual_init: bool = True


@strict
class TercetForecastConfig(TercetConfig):
    """Configures an encoder that reads patches of a numeric series.

    Args:
        **fields: Any of the fields in `docs/models.md`.

    Example:
        >>> config = tercet.TercetForecastConfig(context_length=96, horizon=24, channels=["sales"])
    """

    model_type = "tercet_forecast"
    family: ClassVar[str] = "forecast"

    vocab_size: int = 1
    hidden_size: int = 32
    num_hidden_layers: int = 2
    num_attention_heads: int = 2
    position_encoding: str = "learned"
    norm_placement: str = "pre"
    hidden_act: str = "gelu"
    use_cache: bool = False

    context_length: int = 64
    patch_length: int = 8
    horizon: int = 8
    season: int = 1
    time_step: str = ""
    channels: list[str] | None = None
    channel_deviations: list[float] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        self.channels = self.channels or ["value"]
        self.channel_deviations = self.channel_deviations or [1.0] * len(self.channels)
        super().__post_init__(**kwargs)


CONFIGS: dict[str, type[TercetConfig]] = {
    config.family: config for config in (TercetSeq2SeqConfig, TercetBertConfig, TercetGPTConfig, TercetForecastConfig)
}
