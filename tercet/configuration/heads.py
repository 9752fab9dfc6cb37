"""Lists the heads. Each has its classes, its `Auto*` class and its pipelines."""

import re
from dataclasses import dataclass, field
from typing import Any

SINGLE_LABEL, MULTI_LABEL, REGRESSION = "single_label_classification", "multi_label_classification", "regression"


@dataclass(frozen=True, eq=False)
class Head:
    """Describes what a model puts on top of its stack, which decides what the model can be used for."""

    suffix: str  # ends the class's name, in tercet and in transformers
    auto_class: str
    pipeline: str  # the Hub's pipeline tag
    classes: dict[str, str]  # by family, as "module.Class" in modeling/models; the first family is the default
    own_pipelines: dict[str, str] = field(default_factory=dict)  # by task, as "module.Class" in pipelines
    config_fields: tuple[str, ...] = ()  # fields that change this head's outputs, and not every head's
    takes_text: bool = True  # if False, the model has no tokenizer and no pipeline


BASE = Head(
    "Model",
    "AutoModel",
    "feature-extraction",
    {"bert": "bert.TercetBertModel", "gpt": "gpt.TercetGPTModel", "seq2seq": "seq2seq.TercetSeq2SeqModel"},
    config_fields=("classifier_pooling",),
)
SEQ2SEQ_LM = Head(
    "ForConditionalGeneration",
    "AutoModelForSeq2SeqLM",
    "translation",
    {"seq2seq": "seq2seq.TercetSeq2SeqForConditionalGeneration"},
    own_pipelines={
        "translation": "text_to_text.TranslationPipeline",
        "summarization": "text_to_text.SummarizationPipeline",
    },
)
CAUSAL_LM = Head(
    "ForCausalLM",
    "AutoModelForCausalLM",
    "text-generation",
    {"gpt": "gpt.TercetGPTForCausalLM"},
)
MASKED_LM = Head(
    "ForMaskedLM",
    "AutoModelForMaskedLM",
    "fill-mask",
    {"bert": "bert_pretraining.TercetBertForMaskedLM"},
    config_fields=("transform_act",),
)
PRETRAINING = Head(
    "ForPreTraining",
    "AutoModelForPreTraining",
    "fill-mask",
    {"bert": "bert_pretraining.TercetBertForPreTraining"},
    config_fields=("classifier_pooling", "transform_act"),
)
NEXT_SENTENCE = Head(
    "ForNextSentencePrediction",
    "AutoModelForNextSentencePrediction",
    "feature-extraction",
    {"bert": "bert_pretraining.TercetBertForNextSentencePrediction"},
    config_fields=("classifier_pooling",),
)
SEQUENCE_CLASSIFICATION = Head(
    "ForSequenceClassification",
    "AutoModelForSequenceClassification",
    "text-classification",
    {"bert": "bert_heads.TercetBertForSequenceClassification", "gpt": "gpt.TercetGPTForSequenceClassification"},
    config_fields=("classifier_pooling", "classifier_transform", "pre_classifier_act"),
)
TOKEN_CLASSIFICATION = Head(
    "ForTokenClassification",
    "AutoModelForTokenClassification",
    "token-classification",
    {"bert": "bert_heads.TercetBertForTokenClassification", "gpt": "gpt_tagging.TercetGPTForTokenClassification"},
    config_fields=("classifier_transform",),
)
MULTIPLE_CHOICE = Head(
    "ForMultipleChoice",
    "AutoModelForMultipleChoice",
    "feature-extraction",
    {"bert": "bert_multiple_choice.TercetBertForMultipleChoice"},
    config_fields=SEQUENCE_CLASSIFICATION.config_fields,
)
QUESTION_ANSWERING = Head(
    "ForQuestionAnswering",
    "AutoModelForQuestionAnswering",
    "question-answering",
    {"bert": "bert_heads.TercetBertForQuestionAnswering"},
    own_pipelines={"question-answering": "question_answering.QuestionAnsweringPipeline"},
    config_fields=("classifier_transform",),
)
FORECAST = Head(
    "ForecastModel",
    "AutoModel",
    "time-series-forecasting",
    {"forecast": "forecast.TercetForecastModel"},
    takes_text=False,
)

HEADS = (
    SEQ2SEQ_LM,
    CAUSAL_LM,
    MASKED_LM,
    PRETRAINING,
    NEXT_SENTENCE,
    SEQUENCE_CLASSIFICATION,
    TOKEN_CLASSIFICATION,
    MULTIPLE_CHOICE,
    QUESTION_ANSWERING,
    FORECAST,
    BASE,  # last, since its suffix also ends another one
)
_CLASS_NAMES = {"TercetPreTrainedModel", *(name.partition(".")[2] for head in HEADS for name in head.classes.values())}


def find_head(class_name: str) -> Head | None:
    """Return the head whose suffix ends `class_name`, or None."""
    return next((head for head in HEADS if class_name.endswith(head.suffix)), None)


def head_of(model_class: type) -> Head:
    """Return the head of one of tercet's model classes, or of a user's subclass of one."""
    ours = (base.__name__ for base in model_class.__mro__ if base.__name__ in _CLASS_NAMES)
    return find_head(next(ours, model_class.__name__)) or BASE


def saved_head(class_names: list[str] | None, family: str) -> Head:
    """Return the head of a saved model, from the `architectures` in its config.

    A head that tercet lacks is returned as a `Head` without classes. The layers below that head can still be
    fine-tuned. A user's subclass is followed in the list by the class that it extends.
    """
    class_name = next((name for name in class_names if name in _CLASS_NAMES), class_names[0]) if class_names else ""
    head = find_head(class_name)
    if head is not None and head is not BASE:
        return head
    if unknown := re.search(r"For[A-Z]\w*", class_name):
        return Head(unknown[0], BASE.auto_class, BASE.pipeline, classes={})
    return FORECAST if family in FORECAST.classes else BASE


def problem_type_of(config: Any) -> str:
    """Return what a sequence classifier predicts: `SINGLE_LABEL`, `MULTI_LABEL` or `REGRESSION`."""
    return config.problem_type or (REGRESSION if config.num_labels == 1 else SINGLE_LABEL)
