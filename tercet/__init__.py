"""The seq2seq Transformer, BERT and GPT from one block. Importing it registers them with the `Auto*` classes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .architectures.loading import pipeline  # which registers the classes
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
from .tokenization.tokenizer_classes import TercetTokenizer, TercetWholeWordTokenizer, TercetWordPieceTokenizer
from .version import __version__ as __version__

if TYPE_CHECKING:
    from .experiments.demo import demo
    from .experiments.runner import compare
    from .export.convert import convert
    from .hub.upload import push
    from .inference.embed import embed
    from .inference.evaluate import evaluate
    from .inference.fill_mask import fill_mask
    from .inference.generate import generate
    from .inference.predict import predict
    from .inference.search import search
    from .inference.translate import translate
    from .planning.plan import plan
    from .storage.cache import clear_cache, list_cache
    from .training.callback import Callback
    from .training.data_report import describe_data
    from .training.run import train
    from .training.tokenizer_alone import train_tokenizer

_IMPORTED_ON_USE = {
    "Callback": ".training.callback",
    "clear_cache": ".storage.cache",
    "compare": ".experiments.runner",
    "convert": ".export.convert",
    "demo": ".experiments.demo",
    "describe_data": ".training.data_report",
    "embed": ".inference.embed",
    "evaluate": ".inference.evaluate",
    "fill_mask": ".inference.fill_mask",
    "generate": ".inference.generate",
    "list_cache": ".storage.cache",
    "plan": ".planning.plan",
    "predict": ".inference.predict",
    "push": ".hub.upload",
    "search": ".inference.search",
    "train": ".training.run",
    "train_tokenizer": ".training.tokenizer_alone",
    "translate": ".inference.translate",
}

__all__ = [
    "Callback",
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
    "clear_cache",
    "compare",
    "convert",
    "demo",
    "describe_data",
    "embed",
    "evaluate",
    "fill_mask",
    "generate",
    "inspect",
    "list_cache",
    "pipeline",
    "plan",
    "predict",
    "push",
    "register_part",
    "search",
    "train",
    "train_tokenizer",
    "translate",
]


def __getattr__(name: str) -> Any:
    """Import a command's function when it is first used, so that loading a model does not wait for the trainer."""
    if name not in _IMPORTED_ON_USE:
        raise AttributeError(f"module 'tercet' has no attribute {name!r}")
    return getattr(import_module(_IMPORTED_ON_USE[name], __name__), name)


def __dir__() -> list[str]:
    return [*globals(), *_IMPORTED_ON_USE]
