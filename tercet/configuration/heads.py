"""The one table of heads: for each, its classes, its `Auto*` class and its pipeline."""

from dataclasses import dataclass
from typing import Any

SINGLE_LABEL, MULTI_LABEL, REGRESSION = "single_label_classification", "multi_label_classification", "regression"


@dataclass(frozen=True, eq=False)
class Head:
    """What a model puts on top of its stack, and so what the model can be used for."""

    suffix: str  # ends the class's name, in tercet and in transformers
    auto_class: str
    pipeline: str  # the Hub's pipeline tag
    classes: dict[str, str]  # by family, as "module.Class" in modeling/models; the first family is the default


BASE = Head(
    "Model",
    "AutoModel",
    "feature-extraction",
    {"bert": "bert.TercetBertModel", "gpt": "gpt.TercetGPTModel", "seq2seq": "seq2seq.TercetSeq2SeqModel"},
)
SEQ2SEQ_LM = Head(
    "ForConditionalGeneration",
    "AutoModelForSeq2SeqLM",
    "translation",
    {"seq2seq": "seq2seq.TercetSeq2SeqForConditionalGeneration"},
)
CAUSAL_LM = Head("ForCausalLM", "AutoModelForCausalLM", "text-generation", {"gpt": "gpt.TercetGPTForCausalLM"})
MASKED_LM = Head("ForMaskedLM", "AutoModelForMaskedLM", "fill-mask", {"bert": "bert.TercetBertForMaskedLM"})
PRETRAINING = Head("ForPreTraining", "AutoModelForPreTraining", "fill-mask", {"bert": "bert.TercetBertForPreTraining"})
NEXT_SENTENCE = Head(
    "ForNextSentencePrediction",
    "AutoModelForNextSentencePrediction",
    "feature-extraction",
    {"bert": "bert.TercetBertForNextSentencePrediction"},
)
SEQUENCE_CLASSIFICATION = Head(
    "ForSequenceClassification",
    "AutoModelForSequenceClassification",
    "text-classification",
    {"bert": "bert_heads.TercetBertForSequenceClassification", "gpt": "gpt.TercetGPTForSequenceClassification"},
)
TOKEN_CLASSIFICATION = Head(
    "ForTokenClassification",
    "AutoModelForTokenClassification",
    "token-classification",
    {"bert": "bert_heads.TercetBertForTokenClassification"},
)
QUESTION_ANSWERING = Head(
    "ForQuestionAnswering",
    "AutoModelForQuestionAnswering",
    "question-answering",
    {"bert": "bert_heads.TercetBertForQuestionAnswering"},
)
FORECAST = Head("ForecastModel", "AutoModel", "time-series-forecasting", {"forecast": "forecast.TercetForecastModel"})

HEADS = (
    SEQ2SEQ_LM,
    CAUSAL_LM,
    MASKED_LM,
    PRETRAINING,
    NEXT_SENTENCE,
    SEQUENCE_CLASSIFICATION,
    TOKEN_CLASSIFICATION,
    QUESTION_ANSWERING,
    FORECAST,
    BASE,  # last, since its suffix also ends another one
)


def find_head(class_name: str) -> Head | None:
    """Return the head whose suffix ends `class_name`, or None."""
    return next((head for head in HEADS if class_name.endswith(head.suffix)), None)


def head_of(model_class: type) -> Head:
    """Return the head of one of tercet's model classes, or of a user's subclass of one."""
    ours = (base.__name__ for base in model_class.__mro__ if base.__name__.startswith("Tercet"))
    return find_head(next(ours, model_class.__name__)) or BASE


def problem_type_of(config: Any) -> str:
    """Return what a sequence classifier predicts: `SINGLE_LABEL`, `MULTI_LABEL` or `REGRESSION`."""
    return config.problem_type or (REGRESSION if config.num_labels == 1 else SINGLE_LABEL)
