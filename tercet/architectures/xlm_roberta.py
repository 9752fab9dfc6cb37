"""XLM-R, of Conneau et al. (2020). It is RoBERTa with a multilingual vocabulary."""

from transformers import XLMRobertaConfig

from .roberta import Roberta


class XLMRoberta(Roberta):
    model_type = "xlm-roberta"
    class_prefix = "XLMRoberta"
    config_class = XLMRobertaConfig
