"""Shows what a model gets as input: its special tokens, its position encoding and, for BERT, an example of masking."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.stock_names import IGNORE_INDEX
from ..data.batching.masking import Masker, masking_draws
from ..errors import TercetError
from ..modeling.backbone.stack import Stack
from ..modeling.layers.position_embeddings import rotation_of
from ..tokenization.word_segmentation import WordFinder
from .trace import Trace, token_labels

_MAX_DRAWS = 500  # in a short text, few draws mask anything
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
    cos, sin = rotation_of(config, positions)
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
        shown = np.ones(ids.shape, bool)  # the tokens of which one should be masked
        if words is not None and not words.all():
            shown = ~words.astype(bool)  # only a word of several tokens shows the difference
        for seed in range(_MAX_DRAWS):
            inputs, labels = masker(ids, masking_draws(seed, 0, np.array([0]), ids.shape[1]), None, words)
            masked = (inputs == tokenizer.mask_token_id) & (inputs != ids)
            if (masked & shown).any() and (masked == (labels != IGNORE_INDEX)).all():
                break
        draws[name] = {
            "tokens": token_labels(tokenizer, inputs[0].tolist()),
            "chosen": (labels[0] != IGNORE_INDEX).tolist(),
        }
    return {"starts": None if starts is None else starts[0].tolist(), "draws": draws}
