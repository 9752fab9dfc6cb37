"""Compares the vectors of one token in two contexts, layer by layer.

Shows what a model gets as input: its special tokens, its position encoding and, for BERT, an example of masking.

MERGED: rewrite this docstring as one idea.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.batching.masking import Masker, masking_draws
from ..errors import TercetError
from ..modeling.backbone.stack import Stack
from ..modeling.layers.position_embeddings import rotation
from ..modeling.losses.loss_terms import IGNORE_INDEX
from ..tokenization.word_segmentation import WordFinder
from .trace import BYTE_MARK, Trace, token_labels

_MAX_DRAWS = 50
_TOKEN_ROLES = ("pad", "unk", "bos", "sep", "eos", "cls", "mask")  # a token with several roles is known by the last


def special_tokens(tokenizer: PreTrainedTokenizerBase, decoder_start: list[str]) -> list[tuple[str, str]]:
    """Return each special token with its role. `decoder_start` holds a decoder's first token, if there is one."""
    roles = {token: role for role in _TOKEN_ROLES if (token := tokenizer.special_tokens_map.get(f"{role}_token"))}
    others = {token: role for token, role in roles.items() if token not in decoder_start or role == "eos"}
    return [*((token, "start") for token in decoder_start), *others.items()]


def position_encoding(model: PreTrainedModel, length: int) -> np.ndarray | None:
    """Return the vectors (positions, width) that are added to the input, or RoPE's sines and cosines, or None."""
    config = model.config
    stack = next(module for module in model.modules() if isinstance(module, Stack))
    positions = torch.arange(length, device=model.device)[None]
    if stack.embed_positions is not None:
        return stack.embed_positions(positions)[0].float().cpu().numpy()
    if config.position_encoding != "rotary":
        return None
    cos, sin = rotation(positions, config.head_dim, config.rope_parameters["rope_theta"], config.rope_parameters)
    return torch.cat([table[0, :, 0, config.head_dim // 2 :] for table in (sin, cos)], dim=-1).cpu().numpy()


def masking(tokenizer: PreTrainedTokenizerBase, trace: Trace) -> dict[str, Any] | None:
    """Mask the text as training does: by token and, if the tokenizer knows words, by whole word."""
    if tokenizer.mask_token_id is None:
        return None
    ids = trace.inputs["input_ids"].cpu().numpy()
    starts = None
    with suppress(TercetError):  # only WordPiece tells where words are
        starts = np.array([WordFinder(tokenizer, getattr(tokenizer, "dictionary", ())).starts(ids[0].tolist())])
    word_starts = {"token": None} if starts is None else {"token": None, "word": starts}
    masker = Masker(tokenizer)
    draws = {}
    for name, words in word_starts.items():
        for seed in range(_MAX_DRAWS):  # draw again until a token is masked, which is rare in a short text
            inputs, labels = masker(ids, masking_draws(seed, 0, np.array([0]), ids.shape[1]), None, words)
            if (inputs == tokenizer.mask_token_id).sum() > (ids == tokenizer.mask_token_id).sum():
                break
        draws[name] = {
            "tokens": token_labels(tokenizer, inputs[0].tolist()),
            "chosen": (labels[0] != IGNORE_INDEX).tolist(),
        }
    return {"starts": None if starts is None else starts[0].tolist(), "draws": draws}


Occurrence = tuple[Trace, range]


@dataclass
class Contexts:
    token: str
    occurrences: list[Occurrence]  # exactly two
    vectors: np.ndarray  # (2, layers + 1, width); for a word of several tokens, their mean
    cosines: np.ndarray  # (layers + 1,)


def two_contexts(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, traces: Sequence[Trace], token: str | None
) -> Contexts | None:
    """Compare two occurrences of `token`, by default the longest word that occurs twice. None if no word does."""
    for word in [token] if token else _repeated_words(traces, tokenizer.all_special_tokens):
        by_text = [[(trace, span) for span in _find_spans(trace.tokens, word)] for trace in traces]
        # Prefer occurrences in two different texts.
        found = [hits[0] for hits in by_text if hits] + [hit for hits in by_text for hit in hits[1:]]
        if len(found) >= 2:
            vectors = np.stack([trace.vectors(model)[:, span].mean(1) for trace, span in found[:2]])
            lengths = np.linalg.norm(vectors, axis=-1).prod(0)
            return Contexts(word, found[:2], vectors, vectors.prod(0).sum(-1) / np.maximum(lengths, 1e-30))
    if token:
        if tokenizer.unk_token_id in tokenizer.encode(token, add_special_tokens=False):
            raise TercetError(f"The token {token!r} is not in the model's vocabulary. Choose another --token.")
        raise TercetError(f"The token {token!r} must occur twice in the texts. Give a second --text that has it.")
    return None


def _letters(label: str) -> str:
    """Return a token's text without case and spaces. A character made of several tokens counts only at the first."""
    text, _, byte_number = label.partition(BYTE_MARK)
    if byte_number and not byte_number.startswith("1/"):
        return ""
    return "".join(text.removeprefix("##").casefold().split())


def _find_spans(tokens: Sequence[str], word: str) -> list[range]:
    """Return the token positions of each occurrence of `word`. Occurrences that fill whole tokens come first."""
    wanted = _letters(word)
    if not wanted:
        return []
    letters = list(map(_letters, tokens))
    token_of_letter = [position for position, text in enumerate(letters) for _ in text]
    spans = []
    for match in re.finditer(re.escape(wanted), "".join(letters)):
        stop = token_of_letter[match.end() - 1] + 1
        while stop < len(tokens) and BYTE_MARK in tokens[stop] and not letters[stop]:
            stop += 1
        spans.append(range(token_of_letter[match.start()], stop))
    return sorted(spans, key=lambda span: "".join(letters[span.start : span.stop]) != wanted)


def _repeated_words(traces: Sequence[Trace], special: Sequence[str]) -> list[str]:
    """List the words that occur more than once, longest first.

    Pairs of single characters count too, because a Chinese word is often two tokens.
    """
    words = []
    for trace in traces:
        letters = ["" if token in special else _letters(token) for token in trace.tokens]
        pairs = (one + other for one, other in pairwise(letters) if len(one) == len(other) == 1)
        words += [word for word in (*letters, *pairs) if word.isalnum()]
    return sorted((word for word in dict.fromkeys(words) if words.count(word) > 1), key=len, reverse=True)
