"""Stores in a tokenizer how tercet's commands read a text, so that every other runtime reads the same tokens."""

import copy
import json
from collections.abc import Collection

from tokenizers import Regex, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerBase

from ..configuration import heads
from ..configuration.base_config import TercetConfig
from ..configuration.task_facts import LIKE_EDGES, TaggerFacts
from .boundaries import HAN
from .normalization import with_backend
from .templates import Template

_CHARACTERS = {"letter": r"[\p{L}\p{M}]", "digit": r"\p{N}", "sign": r"[^\p{L}\p{M}\p{N}\s]"}
# The inputs of these heads have special tokens, such as `[MASK]` or the marks of a chat, and may have any length.
_WITH_SPECIAL_TOKENS = (heads.MASKED_LM, heads.PRETRAINING, heads.NEXT_SENTENCE, heads.CAUSAL_LM, heads.SEQ2SEQ_LM)


def fit_to_model(tokenizer: PreTrainedTokenizerBase, config: TercetConfig, head: heads.Head) -> PreTrainedTokenizerBase:
    """Return a copy of the tokenizer that is to be saved beside a model with this config and head.

    The copy gives the segment ids that the model reads. For a model that labels or embeds texts, it also truncates at
    the trained length, and reads a literal `[SEP]` as ordinary text.
    """
    tokenizer = copy.copy(_divided_at(tokenizer, TaggerFacts.read(config).tercet_entity_edges))
    settings: dict[str, object] = {}
    takes_segments = getattr(config, "type_vocab_size", 0) > 1
    if (
        takes_segments
        and "token_type_ids" not in tokenizer.model_input_names
        and Template.of(tokenizer, 2).has_segments
    ):
        settings["model_input_names"] = [*tokenizer.model_input_names, "token_type_ids"]
    is_embedder = head is heads.BASE and config.family == "bert" and config.trained_length is not None
    if is_embedder or head not in (heads.BASE, *_WITH_SPECIAL_TOKENS):
        settings["model_max_length"] = config.input_length
        if config.trained_length:  # a published classifier may have been trained on texts with a literal `[SEP]`
            settings["split_special_tokens"] = True
    elif tokenizer.split_special_tokens:  # the tokenizer comes from a model that labels or embeds texts
        settings |= {"model_max_length": config.max_position_embeddings, "split_special_tokens": False}
    vars(tokenizer).update(settings, init_kwargs=tokenizer.init_kwargs | settings)
    return tokenizer


def _divided_at(tokenizer: PreTrainedTokenizerBase, edges: Collection[str]) -> PreTrainedTokenizerBase:
    """Return a tokenizer that reads a text as if it had a space at each edge between unlike characters."""
    sides = [edge.split("|") for edge in edges if "|" in edge and edge not in LIKE_EDGES]
    if not sides:
        return tokenizer
    places = "|".join(f"(?<={_CHARACTERS[left]})(?={_CHARACTERS[right]})" for left, right in sides)
    pattern = f"(?<![{HAN}])(?![{HAN}])(?:{places})"
    if json.dumps(pattern, ensure_ascii=False) in tokenizer.backend_tokenizer.to_str():
        return tokenizer
    backend = copy.deepcopy(tokenizer.backend_tokenizer)
    if _ignores_spaces(backend.pre_tokenizer):
        split = pre_tokenizers.Split(Regex(pattern), "isolated")
        backend.pre_tokenizer = pre_tokenizers.Sequence([split, backend.pre_tokenizer])
    else:
        add_spaces = normalizers.Replace(Regex(pattern), " ")
        backend.normalizer = normalizers.Sequence([add_spaces, *filter(None, [backend.normalizer])])
    return with_backend(tokenizer, backend)


def _ignores_spaces(pre_tokenizer: pre_tokenizers.PreTokenizer | None) -> bool:
    """Return whether a word gets the same tokens with and without a space before it."""
    if pre_tokenizer is None or isinstance(pre_tokenizer, pre_tokenizers.ByteLevel):
        return False
    first, *others = (piece for piece, _ in pre_tokenizer.pre_tokenize_str("a a"))
    return others == [first]
