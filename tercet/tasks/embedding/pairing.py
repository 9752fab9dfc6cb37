"""Makes matching pairs, anew in each epoch, of data that has only one text in a row.

An embedding table has the token ids of all texts of an example, joined, in `input_ids`. `lengths` and `keys` are
(examples, texts). Texts with the same key mean the same. Scored pairs also have `scores`. If the pooling leaves
out the prompts, `unpooled` (examples, texts) has their lengths.
"""

import numpy as np

from ...data.batching.ragged import Ragged, Table

_SHORTEST_CROP = 0.5  # as a share of the text


def texts_of(table: Table, rows: np.ndarray | None = None) -> Ragged:
    """Return the texts of the examples, each as a row of its own."""
    joined = table["input_ids"]
    assert isinstance(joined, Ragged)
    chosen = slice(None) if rows is None else rows
    lengths = np.asarray(table["lengths"])[chosen]
    ends = joined.starts[chosen, None] + lengths.cumsum(1)
    return Ragged(joined.values, (ends - lengths).flatten(), ends.flatten())


def pair_by_label(table: Table, generator: np.random.Generator) -> Table:
    """Pair each text with a random other text of its label. The only text of a label is paired with itself."""
    keys = np.asarray(table["keys"])[:, 0]
    order = np.lexsort((generator.random(len(keys)), keys))
    first = np.searchsorted(keys[order], keys[order], "left")
    last = np.searchsorted(keys[order], keys[order], "right") - 1
    places = np.arange(len(keys))
    partners = np.empty_like(order)
    partners[order] = order[np.where(places == last, first, places + 1)]  # each label's texts form a ring
    texts = texts_of(table).select(np.stack([places, partners], axis=1).flatten())
    return _table_of_pairs(texts.flat(), texts.lengths, table)


def pair_by_cropping(table: Table, before: int, after: int, generator: np.random.Generator) -> Table:
    """Pair two random stretches of each text, as Contriever does (Izacard et al. 2022).

    Each stretch keeps the `before` first and the `after` last tokens, which are the prompt and the special tokens.
    """
    texts = texts_of(table).select(np.arange(len(table["keys"])).repeat(2))
    available = (texts.lengths - before - after).clip(min=0)
    kept = np.ceil(available * generator.uniform(_SHORTEST_CROP, 1, len(texts))).astype(np.int64)
    crop_starts = texts.starts + before + generator.integers(available - kept + 1)
    starts = np.stack([texts.starts, crop_starts, texts.ends - after], axis=1)
    ends = np.stack([texts.starts + before, crop_starts + kept, texts.ends], axis=1)
    return _table_of_pairs(Ragged(texts.values, starts.flatten(), ends.flatten()).flat(), before + kept + after, table)


def _table_of_pairs(ids: np.ndarray, text_lengths: np.ndarray, singles: Table) -> Table:
    """Make the table of the pairs. Both texts of a pair have the key and the prompt of their row in `singles`."""
    lengths = text_lengths.reshape(-1, 2)
    shared: Table = {name: np.asarray(singles[name]).repeat(2, 1) for name in ("keys", "unpooled") if name in singles}
    return {"input_ids": Ragged.from_lengths(ids, lengths.sum(1)), "lengths": lengths, **shared}
