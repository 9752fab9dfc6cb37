"""Token ids in flat arrays, from which a batch is gathered in one step."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from transformers import PreTrainedTokenizerBase

from ...tokenization.as_text import AS_TEXT
from ...utils.iteration import chunks

_TEXTS_AT_ONCE = 4096


@dataclass
class Ragged:
    """Rows of different lengths: row i is `values[starts[i]:ends[i]]`."""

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

        def counted() -> Iterable[Sequence[Any] | np.ndarray]:
            for row in rows:
                lengths.append(len(row))
                yield row

        return cls.from_lengths(np.fromiter(chain.from_iterable(counted()), dtype), lengths)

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
        """The rows end to end."""
        lengths = self.lengths
        return self.values[np.arange(lengths.sum()) + np.repeat(self.starts - (lengths.cumsum() - lengths), lengths)]

    def padded(self, fill: int) -> np.ndarray:
        places = self.starts[:, None] + np.arange(self.lengths.max())
        return np.where(places < self.ends[:, None], self.values.take(places, mode="clip"), fill).astype(np.int64)


# The examples of one epoch, by the name of the model's argument. A plain array holds one entry for each example.
Table = dict[str, Ragged | np.ndarray]


def token_lengths(table: Table) -> np.ndarray:
    """(examples, sides): the length of the input and, where they are sequences too, of the labels."""
    columns = (table.get(name) for name in ("input_ids", "past_values", "labels"))
    return np.stack([column.lengths.astype(np.int32) for column in columns if isinstance(column, Ragged)], axis=1)


def encode_texts(
    tokenizer: PreTrainedTokenizerBase, texts: Sequence[str], side: str = "text", **options: Any
) -> Ragged:
    """`side` is `text_target` for the targets of a translator, since Marian has a tokenizer for each language."""
    options |= {"return_attention_mask": False, "return_token_type_ids": False, **AS_TEXT}

    def encode(chunk: list[str]) -> Iterable[list[int]]:
        if not tokenizer.is_fast:
            return tokenizer(**{side: chunk}, **options)["input_ids"]
        # That call sets the backend up. Going to it directly then spares the offsets and a dict for each text.
        tokenizer(**{side: ""}, **options)
        framed = options.get("add_special_tokens", True)
        return (
            encoded.ids for encoded in tokenizer.backend_tokenizer.encode_batch_fast(chunk, add_special_tokens=framed)
        )

    return Ragged.from_rows(row for chunk in chunks(texts, _TEXTS_AT_ONCE) for row in encode(chunk))


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """One table of the rows of several."""

    def join(columns: list[Any]) -> Ragged | np.ndarray:
        if not isinstance(columns[0], Ragged):
            return np.concatenate(columns)
        values, lengths = [column.flat() for column in columns], [column.lengths for column in columns]
        return Ragged.from_lengths(np.concatenate(values), np.concatenate(lengths))

    return {name: join([table[name] for table in tables]) for name in tables[0]}
