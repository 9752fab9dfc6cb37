"""Fits BERT's tokenizer to a GPT-2 or a BART that was published with it, as many Chinese models are."""

from typing import Any

from tokenizers import processors
from transformers import PreTrainedTokenizerBase

from ..tokenization.tokenizer_classes import TercetWordPieceTokenizer, wordpiece_decoder
from ..utils.hub_files import find_file

GENERATOR_TYPES = ("gpt2", "bart")


def is_generator_with_bert_tokenizer(name: str, config: dict[str, Any], tokenizer_config: dict[str, Any]) -> bool:
    """Return whether a stock GPT-2 or BART names BERT's tokenizer, or names none and has BERT's vocabulary file."""
    if config.get("model_type") not in GENERATOR_TYPES:
        return False
    if any(class_name.endswith("Classification") for class_name in config.get("architectures") or ()):
        return False  # a classifier has learnt to read the closing `[SEP]`
    if class_name := tokenizer_config.get("tokenizer_class") or config.get("tokenizer_class"):
        return class_name.startswith("Bert")
    return find_file(name, "vocab.txt") is not None and find_file(name, "vocab.json") is None


def for_generator(tokenizer: PreTrainedTokenizerBase, model_type: str) -> PreTrainedTokenizerBase:
    """Return BERT's tokenizer with `[CLS]` as its start token and `[SEP]` as its end token. The ids do not change.

    The result gives no `token_type_ids`, and decodes Chinese without spaces. For GPT-2 it leaves out the closing
    `[SEP]`, after which a model would start a new text instead of continuing the prompt.
    """
    fitted = TercetWordPieceTokenizer(
        tokenizer_object=tokenizer.backend_tokenizer,
        model_max_length=tokenizer.model_max_length,
        model_input_names=["input_ids", "attention_mask"],
        chat_template=tokenizer.chat_template,
        **{"bos_token": tokenizer.cls_token, "eos_token": tokenizer.sep_token} | tokenizer.special_tokens_map,
    )
    fitted.backend_tokenizer.decoder = wordpiece_decoder()
    if model_type == "gpt2":
        start, separator = tokenizer.cls_token, tokenizer.sep_token
        fitted.backend_tokenizer.post_processor = processors.TemplateProcessing(
            single=f"{start} $A",
            pair=f"{start} $A {separator} $B",
            special_tokens=[(start, tokenizer.cls_token_id), (separator, tokenizer.sep_token_id)],
        )
    return fitted
