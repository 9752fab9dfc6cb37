"""Defines the config and the named sizes of an encoder."""

import copy
from typing import ClassVar, Self

from huggingface_hub.dataclasses import strict

from ..errors import check_choice
from .base_config import TercetConfig, choices, one_stack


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
    presets = TercetConfig.presets | {
        "bert-base": one_stack(12, 768, 12, max_position_embeddings=512),
        "bert-large": one_stack(24, 1024, 16, max_position_embeddings=512),
    }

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
