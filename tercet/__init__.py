"""The seq2seq Transformer, BERT and GPT from one block. Importing it registers them with the `Auto*` classes."""

from typing import Any

import transformers

from .architectures.loading import pipeline
from .configuration.family_configs import CONFIGS as _CONFIGS
from .configuration.family_configs import TercetBertConfig, TercetForecastConfig, TercetGPTConfig, TercetSeq2SeqConfig
from .configuration.plugins import register_part
from .data.batching.masking import MaskingCollator
from .errors import TercetError
from .inspection.part_checks import check_part
from .inspection.report import Report, inspect
from .modeling.models.bert import (
    TercetBertForMaskedLM,
    TercetBertForNextSentencePrediction,
    TercetBertForPreTraining,
    TercetBertModel,
)
from .modeling.models.bert_heads import (
    TercetBertForQuestionAnswering,
    TercetBertForSequenceClassification,
    TercetBertForTokenClassification,
)
from .modeling.models.forecast import TercetForecastModel
from .modeling.models.gpt import TercetGPTForCausalLM, TercetGPTForSequenceClassification, TercetGPTModel
from .modeling.models.seq2seq import TercetSeq2SeqForConditionalGeneration, TercetSeq2SeqModel
from .portable import AUTO_CLASSES as _AUTO_CLASSES
from .tokenization.tokenizer_classes import TercetTokenizer, TercetWholeWordTokenizer, TercetWordPieceTokenizer

__all__ = [
    "MaskingCollator",
    "Report",
    "TercetBertConfig",
    "TercetBertForMaskedLM",
    "TercetBertForNextSentencePrediction",
    "TercetBertForPreTraining",
    "TercetBertForQuestionAnswering",
    "TercetBertForSequenceClassification",
    "TercetBertForTokenClassification",
    "TercetBertModel",
    "TercetError",
    "TercetForecastConfig",
    "TercetForecastModel",
    "TercetGPTConfig",
    "TercetGPTForCausalLM",
    "TercetGPTForSequenceClassification",
    "TercetGPTModel",
    "TercetSeq2SeqConfig",
    "TercetSeq2SeqForConditionalGeneration",
    "TercetSeq2SeqModel",
    "TercetTokenizer",
    "TercetWholeWordTokenizer",
    "TercetWordPieceTokenizer",
    "check_part",
    "inspect",
    "pipeline",
    "register_part",
    "train",
]


def train(task: str, **options: Any) -> dict[str, Any]:
    """Train a model as `tercet train TASK` does, with the command's options as keywords. Returns its metrics."""
    from .training.options import TrainingOptions
    from .training.run import train_task

    return train_task(task, TrainingOptions.gather(options))


def _register() -> None:
    for config in _CONFIGS.values():
        transformers.AutoConfig.register(config.model_type, config)
        for auto, reference in _AUTO_CLASSES[config.model_type].items():
            if auto != "AutoConfig":
                getattr(transformers, auto).register(config, globals()[reference.partition(".")[2]])
    # A folder names its tokenizer's class; each registration makes one name known, and the last is the default.
    for config, tokenizer in (
        (TercetSeq2SeqConfig, TercetTokenizer),
        (TercetGPTConfig, TercetTokenizer),
        (TercetBertConfig, TercetWholeWordTokenizer),
        (TercetBertConfig, TercetWordPieceTokenizer),
    ):
        transformers.AutoTokenizer.register(config, tokenizer, exist_ok=True)


_register()
