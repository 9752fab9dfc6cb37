"""The tokenizer classes. None has an `__init__`: with one, transformers would rebuild it, not read its file."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Self

from transformers import PreTrainedTokenizerBase, TokenizersBackend

from .word_segmentation import WordFinder, require_wordpiece


class TercetTokenizer(TokenizersBackend):
    """BPE, Unigram or characters. Decoding returns the text as it was; unknown characters go through as bytes."""

    model_input_names = ["input_ids", "attention_mask"]


class TercetWordPieceTokenizer(TokenizersBackend):
    """BERT's tokenizer: `looked` becomes `look`, `##ed`, and Chinese is read by character."""

    model_input_names = ["input_ids", "token_type_ids", "attention_mask"]


class TercetWholeWordTokenizer(TercetWordPieceTokenizer):
    """WordPiece that also knows which tokens form a word, in Chinese too. Its ids are those of plain WordPiece."""

    @classmethod
    def from_tokenizer(cls, tokenizer: PreTrainedTokenizerBase) -> Self:
        """The same vocabulary and rules as any WordPiece tokenizer, such as bert-base-chinese's."""
        require_wordpiece(tokenizer)
        return cls(
            tokenizer_object=tokenizer.backend_tokenizer,
            model_max_length=tokenizer.model_max_length,
            user_dictionary=getattr(tokenizer, "dictionary", []),
            **tokenizer.special_tokens_map,
        )

    @property
    def dictionary(self) -> list[str]:
        """The user's own terms. They are saved in `tokenizer_config.json`."""
        return list(self.init_kwargs.get("user_dictionary", ()))

    def add_words(self, words: Iterable[str]) -> None:
        """Keep these terms whole, whatever the segmenter makes of them."""
        self.init_kwargs["user_dictionary"] = sorted(
            {*self.dictionary, *([words] if isinstance(words, str) else words)}
        )
        self.__dict__.pop("_word_finder", None)

    def whole_word_ids(self, text: str | Sequence[int]) -> list[int | None]:
        """The number of each token's word, for a text or for its ids. `[CLS]`, `[SEP]` and padding have None."""
        ids = self.encode(text) if isinstance(text, str) else [int(index) for index in text]
        if len(self._word_finder.pieces) != len(self):  # tokens were added
            del self._word_finder
        outside = {self.cls_token_id, self.sep_token_id, self.pad_token_id}
        starts = (
            start and index not in outside for index, start in zip(ids, self._word_finder.starts(ids), strict=True)
        )
        return [
            None if index in outside else count - 1
            for index, count in zip(ids, accumulate(map(int, starts)), strict=True)
        ]

    @cached_property
    def _word_finder(self) -> WordFinder:
        return WordFinder(self, self.dictionary)
