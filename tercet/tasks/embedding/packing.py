"""Packs texts of different lengths into the rows of a batch, several to a row.

A contrastive batch is a random sample. With one text to a row, more than half of it would be padding.
"""

import numpy as np
from torch import Tensor, nn

from ...data.batching.ragged import Ragged
from .vectors import pool_sentences


def pack(texts: Ragged, pad_id: int, share_rows: bool) -> dict[str, np.ndarray]:
    """Place the texts in rows as wide as the longest. Without `share_rows`, each text gets a row of its own.

    Returns:
        `input_ids`, `position_ids` and `text_numbers` (rows, width), where padding has the number 0 and the texts
        count from 1. `places` (texts, width) says where each text's tokens are in the flattened rows, and is -1 after
        its end.
    """
    lengths = texts.lengths
    width = int(lengths.max())
    starts = _first_fit(lengths, width) if share_rows else np.arange(len(lengths)) * width
    is_token = np.arange(width) < lengths[:, None]
    places = np.where(is_token, starts[:, None] + np.arange(width), -1)
    numbers, positions = is_token.nonzero()

    def in_rows(values: np.ndarray, padding: int) -> np.ndarray:
        rows = np.full((starts.max() // width + 1, width), padding, np.int64)
        rows.flat[places[is_token]] = values
        return rows

    return {
        "input_ids": in_rows(texts.flat(), pad_id),
        "position_ids": in_rows(positions, 0),
        "text_numbers": in_rows(numbers + 1, 0),
        "places": places,
    }


def _first_fit(lengths: np.ndarray, width: int) -> np.ndarray:
    """Put each text, the longest first, into the first row with room. Returns its start in the flattened rows."""
    used = np.zeros_like(lengths)
    starts = np.zeros_like(lengths)
    for text in np.argsort(-lengths, kind="stable"):
        row = np.argmax(used + lengths[text] <= width)
        starts[text] = row * width + used[row]
        used[row] += lengths[text]
    return starts


def can_share_rows(config: object) -> bool:
    """Return whether a model can keep the texts of one row apart. Only full attention takes such a mask."""
    return getattr(config, "attention_pattern", None) == "full"


def embed_packed(encoder: nn.Module, packed: dict[str, Tensor]) -> Tensor:
    """Return a vector for each of the packed texts, (texts, width)."""
    numbers = packed["text_numbers"]
    if can_share_rows(encoder.config):
        output = encoder(packed["input_ids"], position_ids=packed["position_ids"], text_numbers=numbers)
    else:
        output = encoder(packed["input_ids"], attention_mask=numbers > 0)
    places = packed["places"]
    tokens = output.last_hidden_state.flatten(0, 1).index_select(0, places.flatten().clamp(min=0))
    return pool_sentences(tokens.unflatten(0, places.shape), places >= 0, encoder.config, packed.get("unpooled"))
