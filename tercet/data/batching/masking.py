"""Masks tokens as BERT does. Of the 15% that are chosen, 80% become `[MASK]`, 10% a random token, and 10% stay."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from ...configuration.stock_names import IGNORE_INDEX
from ...errors import TercetError
from ...tokenization.word_segmentation import WordFinder
from .ragged import Ragged

# A token has four random numbers: its word's rank, what it becomes, its replacement, and its row's offset.
DRAWS = 4


class Masker:
    """Masks a batch. The result depends only on the ids and on the random numbers that the caller gives."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, probability: float = 0.15) -> None:
        if tokenizer.mask_token_id is None:
            raise TercetError("This tokenizer has no mask token, which masking needs.")
        if not 0 <= probability <= 1:
            raise TercetError(f"mlm_probability must be between 0 and 1, not {probability}.")
        self.probability = probability
        self.mask_id = tokenizer.mask_token_id
        self.is_ordinary = np.ones(len(tokenizer), dtype=bool)
        added = [index for index, token in tokenizer.added_tokens_decoder.items() if token.special]
        self.is_ordinary[[*tokenizer.all_special_ids, *added]] = False
        self.ordinary_ids = np.flatnonzero(self.is_ordinary)

    def __call__(
        self,
        ids: np.ndarray,
        draws: np.ndarray,
        real: np.ndarray | None = None,
        word_starts: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the inputs and the labels for `ids` (batch, length).

        `draws` (DRAWS, batch, length) are uniform in [0, 1). `real` is the attention mask. With `word_starts`, whole
        words are masked.
        """
        ranks, actions, replacements, offsets = draws
        maskable = self.is_ordinary[ids] if real is None else self.is_ordinary[ids] & real.astype(bool)
        chosen = self._choose(maskable, word_starts, ranks, offsets[:, :1])
        random_ids = self.ordinary_ids[(replacements * len(self.ordinary_ids)).astype(np.int64)]
        inputs = np.select([~chosen, actions < 0.8, actions < 0.9], [ids, self.mask_id, random_ids], default=ids)
        return inputs, np.where(chosen, ids, IGNORE_INDEX)

    def _choose(
        self, maskable: np.ndarray, word_starts: np.ndarray | None, ranks: np.ndarray, offset: np.ndarray
    ) -> np.ndarray:
        """Choose the tokens to mask.

        A row's words are laid on a circle in random order, and the words that begin within a random 15% of the circle
        are chosen. So every word has the same chance, whatever its length, and a row misses its 15% by at most one
        word. Adding words until 15% is reached would favour short words, which fit into what is left.
        """
        positions = np.broadcast_to(np.arange(maskable.shape[1]), maskable.shape)
        first_tokens = positions  # for each token, the first token of its word
        if word_starts is not None:
            starts_word = word_starts.astype(bool) | ~maskable | ~np.roll(maskable, 1, axis=1)
            first_tokens = np.maximum.accumulate(np.where(starts_word, positions, 0), axis=1)
        order = np.where(maskable, np.take_along_axis(ranks, first_tokens, 1), 2).argsort(axis=1, kind="stable")
        start_on_circle = np.take_along_axis(order.argsort(axis=1), first_tokens, 1)
        circle_length = np.maximum(1, maskable.sum(axis=1, keepdims=True))
        return maskable & ((start_on_circle / circle_length + offset) % 1 < self.probability)


def masking_draws(seed: int, epoch: int, examples: np.ndarray, length: int) -> np.ndarray:
    """Return `Masker`'s random numbers. They depend on the seed, epoch, example and position, but not on the batch."""
    key = np.random.SeedSequence([seed, epoch]).generate_state(1, np.uint64)
    counters = np.arange(length * DRAWS, dtype=np.uint64).reshape(length, 1, DRAWS).T
    addresses = (examples.astype(np.uint64)[:, None] << np.uint64(28)) + counters
    bits: np.ndarray = key + addresses * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):  # SplitMix64
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits >> np.uint64(11)) * 2.0**-53


class MaskingCollator:
    """Pads and masks a batch for masked language modelling, with a new mask on each call.

    The collator can be the `data_collator` of a `transformers.Trainer`. A call takes a list of dicts with `input_ids`,
    and returns tensors of `input_ids`, `attention_mask` and `labels`. It passes on `token_type_ids` and
    `next_sentence_label` if the examples have them.

    Args:
        tokenizer: The tokenizer that encoded the examples. It must have a mask token.
        whole_word_mask: Whether to mask whole words instead of single tokens. In Chinese, `rjieba` finds the words,
            helped by the dictionary of a `TercetWholeWordTokenizer`. In other scripts, WordPiece's `##` marks them.
        mlm_probability: The share of tokens to predict.
        seed: Makes the masks repeatable. By default, torch's random generator decides.

    Example:
        >>> tokenizer = transformers.AutoTokenizer.from_pretrained("google-bert/bert-base-chinese")
        >>> collator = tercet.MaskingCollator(tokenizer, whole_word_mask=True)
        >>> batch = collator([tokenizer("北京是中国的首都。"), tokenizer("今天天气很好。")])
        >>> batch["labels"].shape
        torch.Size([2, 11])
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        whole_word_mask: bool = False,
        mlm_probability: float = 0.15,
        seed: int | None = None,
    ) -> None:
        self.tokenizer = tokenizer
        self._masker = Masker(tokenizer, mlm_probability)
        self._word_finder = WordFinder(tokenizer, getattr(tokenizer, "dictionary", ())) if whole_word_mask else None
        self._seed = seed
        self._calls = 0

    def __call__(self, examples: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        rows = [np.asarray(example["input_ids"]).tolist() for example in examples]
        masks = [example.get("attention_mask", [1] * len(row)) for example, row in zip(examples, rows, strict=True)]
        ids = Ragged.from_rows(rows).padded(self.tokenizer.pad_token_id or 0)
        batch = {"attention_mask": Ragged.from_rows(masks).padded(0)}
        if "token_type_ids" in examples[0]:
            batch["token_type_ids"] = Ragged.from_rows(example["token_type_ids"] for example in examples).padded(0)
        if "next_sentence_label" in examples[0]:
            batch["next_sentence_label"] = np.array([int(example["next_sentence_label"]) for example in examples])
        starts = None if self._word_finder is None else Ragged.from_rows(map(self._word_finder.starts, rows)).padded(1)
        draws = self._generator().random((DRAWS, *ids.shape))
        batch["input_ids"], batch["labels"] = self._masker(ids, draws, batch["attention_mask"], starts)
        return {name: torch.from_numpy(array) for name, array in batch.items()}

    def _generator(self) -> np.random.Generator:
        if self._seed is None:
            return np.random.default_rng(int(torch.randint(2**62, ())))
        # A data loader gives each worker a fresh copy of the collator in each epoch, but also a new seed.
        worker = torch.utils.data.get_worker_info()
        self._calls += 1
        return np.random.default_rng([self._seed, self._calls, 0 if worker is None else worker.seed])
