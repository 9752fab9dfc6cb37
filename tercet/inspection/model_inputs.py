"""What a model is given to see: who may look at whom, how positions are told apart, and what masking hides."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.batching.masking import Masker, addressed_draws
from ..errors import TercetError
from ..modeling.backbone.stack import Stack
from ..modeling.layers.position_embeddings import rotation
from ..modeling.losses.loss_terms import IGNORE_INDEX
from ..tokenization.word_segmentation import WordFinder
from .trace import Trace, readable

_MOST_DRAWS = 50


def position_encoding(model: PreTrainedModel, length: int) -> np.ndarray | None:
    """(positions, width): what is added to the input. Of rotary positions, the sines and cosines of a head's angles."""
    stack, config = next(module for module in model.modules() if isinstance(module, Stack)), model.config
    positions = torch.arange(length, device=model.device)[None]
    if stack.embed_positions is not None:
        return stack.embed_positions(positions)[0].float().cpu().numpy()
    if config.position_encoding != "rotary":
        return None
    cos, sin = rotation(positions, config.head_dim, config.rope_parameters["rope_theta"])
    return torch.cat([part[0, :, 0, config.head_dim // 2 :] for part in (sin, cos)], dim=-1).cpu().numpy()


def masking(tokenizer: PreTrainedTokenizerBase, reading: Trace) -> dict[str, Any] | None:
    """One draw of each kind of masking that the tokenizer allows, by the code that training uses."""
    if tokenizer.mask_token_id is None:
        return None
    ids, starts = reading.inputs["input_ids"].cpu().numpy(), None
    with suppress(TercetError):  # only WordPiece tells where words are
        starts = np.array([WordFinder(tokenizer, getattr(tokenizer, "dictionary", ())).starts(ids[0].tolist())])
    masker, draws = Masker(tokenizer), {}
    for name, words in {"by token": None, **({} if starts is None else {"by whole word": starts})}.items():
        for seed in range(_MOST_DRAWS):  # a short text often has nothing masked
            inputs, labels = masker(ids, addressed_draws(seed, 0, np.array([0]), ids.shape[1]), None, words)
            if (inputs == tokenizer.mask_token_id).sum() > (ids == tokenizer.mask_token_id).sum():
                break
        draws[name] = {
            "tokens": readable(tokenizer, inputs[0].tolist()),
            "chosen": (labels[0] != IGNORE_INDEX).tolist(),
        }
    return {"starts": None if starts is None else starts[0].tolist(), "draws": draws}
