"""Stores token ids in flat arrays, and cuts them into batches with little padding.

A batch is gathered from the flat arrays in one step, with no loop over its rows.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from ...configuration.stock_names import IGNORE_INDEX
from ...tokenization.templates import AS_TEXT
from ...utils.iteration import chunks

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_TEXTS_AT_ONCE = 4096
_TIGHT_PADDING = 64  # tokens in a batch. One more batch costs about as much.


@dataclass
class Ragged:
    """Holds rows of different lengths. Row i is `values[starts[i]:ends[i]]`."""

    values: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: Sequence[int] | np.ndarray) -> "Ragged":
        ends = np.cumsum(lengths, dtype=np.int64)
        return cls(values, ends - np.asarray(lengths, dtype=np.int64), ends)

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[Any] | np.ndarray], dtype: type = np.int32) -> "Ragged":
        lengths: list[int] = []

        def record_lengths() -> Iterable[Sequence[Any] | np.ndarray]:
            for row in rows:
                lengths.append(len(row))
                yield row

        return cls.from_lengths(np.fromiter(chain.from_iterable(record_lengths()), dtype), lengths)

    @property
    def lengths(self) -> np.ndarray:
        return self.ends - self.starts

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.starts[row] : self.ends[row]]

    def select(self, rows: np.ndarray) -> "Ragged":
        return Ragged(self.values, self.starts[rows], self.ends[rows])

    def flat(self) -> np.ndarray:
        """Return the rows joined into one array."""
        lengths = self.lengths
        return self.values[np.arange(lengths.sum()) + np.repeat(self.starts - (lengths.cumsum() - lengths), lengths)]

    def padded(self, fill: int) -> np.ndarray:
        """Return the rows as (rows, longest length), padded on the right with `fill`."""
        indices = self.starts[:, None] + np.arange(self.lengths.max())
        return np.where(indices < self.ends[:, None], self.values.take(indices, mode="clip"), fill).astype(np.int64)


# Holds encoded examples, with a column for each argument of the model. A plain array has one entry per example.
TokenTable = dict[str, Ragged | np.ndarray]


def token_lengths(table: TokenTable) -> np.ndarray:
    """Return the lengths as (examples, sides). The sides are the input and, if they are sequences, the labels."""
    columns = (table.get(name) for name in ("input_ids", "past_values", "labels"))
    return np.stack([column.lengths.astype(np.int32) for column in columns if isinstance(column, Ragged)], axis=1)


def encode_texts(
    tokenizer: "PreTrainedTokenizerBase", texts: Sequence[str], side: str = "text", **options: Any
) -> Ragged:
    """Encode the texts. For a translator's targets, `side` is `text_target`: Marian has a tokenizer for each side."""
    options |= {"return_attention_mask": False, "return_token_type_ids": False, **AS_TEXT}

    def encode(chunk: list[str]) -> Iterable[list[int]]:
        if not tokenizer.is_fast:
            return tokenizer(**{side: chunk}, **options)["input_ids"]
        # The empty text configures the backend. Calling the backend directly then saves offsets and a dict per text.
        tokenizer(**{side: ""}, **options)
        add_special_tokens = options.get("add_special_tokens", True)
        encodings = tokenizer.backend_tokenizer.encode_batch_fast(chunk, add_special_tokens=add_special_tokens)
        return (encoding.ids for encoding in encodings)

    return Ragged.from_rows(row for chunk in chunks(texts, _TEXTS_AT_ONCE) for row in encode(chunk))


def concatenate_tables(tables: Sequence[TokenTable]) -> TokenTable:
    """Join the rows of several token tables."""

    def join(columns: list[Any]) -> Ragged | np.ndarray:
        if not isinstance(columns[0], Ragged):
            return np.concatenate(columns)
        values = np.concatenate([column.flat() for column in columns])
        lengths = np.concatenate([column.lengths for column in columns])
        return Ragged.from_lengths(values, lengths)

    return {name: join([table[name] for table in tables]) for name in tables[0]}


def plan_batches(
    lengths: np.ndarray, batch_tokens: int, generator: np.random.Generator | None = None, tight: bool = False
) -> list[np.ndarray]:
    """Group the examples of `lengths` (examples, sides) so that rows × the longest side is at most `batch_tokens`.

    A longer example gets a batch of its own. A generator shuffles the batches, and examples of equal length.
    A `tight` batch has hardly any padding. That suits a CPU, for which a padded token costs as much as a real one.
    """
    longest = np.maximum(lengths[:, 0], lengths[:, -1])
    order = np.arange(len(longest)) if generator is None else generator.permutation(len(longest))
    key_type = np.int16 if longest.max(initial=0) < 2**15 else np.int32  # numpy sorts 16-bit keys in linear time
    # Sort by the longer side, and within that by the shorter side.
    for key in (lengths[:, 0] - lengths[:, -1], longest):
        order = order[key.astype(key_type)[order].argsort(kind="stable")]
    widths = longest[order]
    batches = []
    start = 0
    while start < len(order):
        candidates = widths[start : start + batch_tokens // max(1, widths[start])]
        sizes = candidates * np.arange(1, len(candidates) + 1)
        limits = np.minimum(batch_tokens, candidates.cumsum() + _TIGHT_PADDING) if tight else batch_tokens
        rows = max(1, int(np.count_nonzero(sizes <= limits)))
        batches.append(order[start : start + rows])
        start += rows
    return batches if generator is None else [batches[index] for index in generator.permutation(len(batches))]


def gather(table: TokenTable, rows: np.ndarray, pad_id: int) -> dict[str, np.ndarray]:
    """Return the given rows, padded on the right. The batch has an attention mask only if it has padding."""
    batch = {}
    for name, column in table.items():
        if not isinstance(column, Ragged):
            batch[name] = column[rows]
        elif name != "input_ids":
            batch[name] = column.select(rows).padded(IGNORE_INDEX if name.endswith("labels") else 0)
        else:
            chosen = column.select(rows)
            batch[name] = chosen.padded(pad_id)
            if np.ptp(chosen.lengths):
                batch["attention_mask"] = np.arange(chosen.lengths.max()) < chosen.lengths[:, None]
    return batch
