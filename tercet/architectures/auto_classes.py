"""Makes tercet's configs, models and tokenizers known to transformers' `Auto*` classes, when it is imported."""

from importlib import import_module

import transformers

from ..configuration.family_configs import CONFIGS
from ..configuration.heads import HEADS, Head
from ..errors import TercetError
from ..tokenization.tokenizer_classes import TercetTokenizer, TercetWholeWordTokenizer, TercetWordPieceTokenizer


def model_class(family: str, head: Head) -> type[transformers.PreTrainedModel]:
    """Return tercet's class of `family` with `head`."""
    if family not in head.classes:
        raise TercetError(f"The {family} family has no head {head.suffix}.")
    module, _, class_name = head.classes[family].partition(".")
    return getattr(import_module(f"..modeling.models.{module}", __package__), class_name)


def _register() -> None:
    for family, config in CONFIGS.items():
        transformers.AutoConfig.register(config.model_type, config)
        for head in HEADS:
            if family in head.classes:
                getattr(transformers, head.auto_class).register(config, model_class(family, head))
    # A folder names its tokenizer's class; each registration makes one name known, and the last is the default.
    for family, tokenizer in (
        ("seq2seq", TercetTokenizer),
        ("gpt", TercetTokenizer),
        ("bert", TercetWholeWordTokenizer),
        ("bert", TercetWordPieceTokenizer),
    ):
        transformers.AutoTokenizer.register(CONFIGS[family], tokenizer, exist_ok=True)


_register()
