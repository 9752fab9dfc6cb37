"""Makes tercet's configs, models and tokenizers known to transformers' `Auto*` classes."""

from importlib import import_module

import transformers

from ..configuration.family_configs import CONFIGS, TercetBertConfig, TercetGPTConfig, TercetSeq2SeqConfig
from ..portable import AUTO_CLASSES
from ..tokenization.tokenizer_classes import TercetTokenizer, TercetWholeWordTokenizer, TercetWordPieceTokenizer


def register_auto_classes() -> None:
    for config in CONFIGS.values():
        transformers.AutoConfig.register(config.model_type, config)
        for auto, reference in AUTO_CLASSES[config.model_type].items():
            if auto != "AutoConfig":
                module, _, name = reference.partition(".")
                model_class = getattr(import_module(f"..modeling.models.{module}", __package__), name)
                getattr(transformers, auto).register(config, model_class)
    # A folder names its tokenizer's class; each registration makes one name known, and the last is the default.
    for config, tokenizer in (
        (TercetSeq2SeqConfig, TercetTokenizer),
        (TercetGPTConfig, TercetTokenizer),
        (TercetBertConfig, TercetWholeWordTokenizer),
        (TercetBertConfig, TercetWordPieceTokenizer),
    ):
        transformers.AutoTokenizer.register(config, tokenizer, exist_ok=True)
