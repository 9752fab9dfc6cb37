"""Defines the tokenizer classes.

None may define `__init__`, or transformers would rebuild the tokenizer and ignore its `tokenizer.json`.
"""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

from tokenizers import Regex, decoders
from transformers import PreTrainedTokenizerBase, TokenizersBackend

from ..hub.private_uploads import PrivateUploads
from .boundaries import HAN
from .word_segmentation import WordFinder, require_wordpiece

_CHINESE = f"[{HAN}\u3001-\u303f\u30fb\uff01-\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uff65]"  # with its punctuation
# Chinese doubles its dash and its ellipsis, and each half is a token.
_SPACE_IN_CHINESE = f"(?<={_CHINESE}|“|— —|… …) | (?={_CHINESE}|”|— —|… …)|(?<=—) (?=—)|(?<=…) (?=…)"


def wordpiece_decoder() -> decoders.Decoder:
    """Make a decoder that joins words with spaces, except next to Chinese. It is saved in `tokenizer.json`."""
    return decoders.Sequence(
        [decoders.WordPiece(cleanup=False), decoders.Fuse(), decoders.Replace(Regex(_SPACE_IN_CHINESE), "")]
    )


def settings_of(tokenizer: PreTrainedTokenizerBase) -> dict[str, Any]:
    """Return the settings that `tokenizer.json` does not hold, as arguments for a tokenizer of another class."""
    names = ("model_max_length", "padding_side", "truncation_side", "split_special_tokens", "chat_template")
    return {name: getattr(tokenizer, name) for name in names} | tokenizer.special_tokens_map


class _PortableTokenizer(PrivateUploads, TokenizersBackend):
    """Saves the names of its outputs. Where tercet is not installed, a class that does not know them loads it."""

    def save_pretrained(self, save_directory: str | os.PathLike[str], *arguments: Any, **options: Any) -> Any:
        """Save as transformers does. `push_to_hub=True` uploads to a public repository only with `private=False`."""
        self.init_kwargs["model_input_names"] = self.model_input_names
        return super().save_pretrained(save_directory, *arguments, **options)


class TercetTokenizer(_PortableTokenizer):
    """Tokenizes with BPE, Unigram or single characters. Decoding gives back the exact text.

    An unknown character is encoded as its bytes. The arguments are those of `transformers.TokenizersBackend`.

    Example:
        >>> tokenizer = tercet.TercetTokenizer.from_pretrained("plays-gpt")
        >>> tokenizer.decode(tokenizer.encode("To be 或者"))
        'To be 或者'
    """

    model_input_names = ["input_ids", "attention_mask"]


class TercetWordPieceTokenizer(_PortableTokenizer):
    """Tokenizes as BERT does: `looked` can become `look`, `##ed`, and each Chinese character is one token.

    Decoding puts no spaces next to Chinese. The arguments are those of `transformers.TokenizersBackend`.

    Example:
        >>> tercet.TercetWordPieceTokenizer.from_pretrained("google-bert/bert-base-chinese").tokenize("苹果")
        ['苹', '果']
    """

    model_input_names = ["input_ids", "token_type_ids", "attention_mask"]

    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Self:
        """Load a tokenizer as transformers does. A decoder that puts spaces between Chinese characters is replaced."""
        tokenizer = super().from_pretrained(*args, **kwargs)
        if isinstance(tokenizer.backend_tokenizer.decoder, decoders.WordPiece):
            tokenizer.backend_tokenizer.decoder = wordpiece_decoder()
        return tokenizer


class TercetWholeWordTokenizer(TercetWordPieceTokenizer):
    """Tokenizes as WordPiece does, and also finds which tokens form a word, in Chinese too.

    Example:
        >>> wordpiece = transformers.AutoTokenizer.from_pretrained("google-bert/bert-base-chinese")
        >>> tercet.TercetWholeWordTokenizer.from_tokenizer(wordpiece).whole_word_ids("我吃苹果")
        [None, 0, 1, 2, 2, None]
    """

    @classmethod
    def from_tokenizer(cls, tokenizer: PreTrainedTokenizerBase) -> Self:
        """Make a whole-word tokenizer from a WordPiece tokenizer.

        Args:
            tokenizer: Any WordPiece tokenizer, such as that of bert-base-chinese.

        Returns:
            A tokenizer with the same vocabulary, rules and ids.
        """
        require_wordpiece(tokenizer)
        whole_word = cls(
            tokenizer_object=tokenizer.backend_tokenizer,
            user_dictionary=getattr(tokenizer, "dictionary", []),
            **settings_of(tokenizer),
        )
        whole_word.backend_tokenizer.decoder = wordpiece_decoder()
        return whole_word

    @property
    def dictionary(self) -> list[str]:
        """Return the terms that `add_words` has added. They are saved in `tokenizer_config.json`."""
        return list(self.init_kwargs.get("user_dictionary", ()))

    def add_words(self, words: Iterable[str]) -> None:
        """Make each term count as one word, even where the word segmenter would split it. The ids do not change.

        Args:
            words: The terms, or a single term.
        """
        new_words = [words] if isinstance(words, str) else words
        self.init_kwargs["user_dictionary"] = sorted({*self.dictionary, *new_words})
        self.__dict__.pop("_word_finder", None)

    def whole_word_ids(self, text: str | Sequence[int]) -> list[int | None]:
        """Find the word that each token belongs to.

        Args:
            text: A text, or its token ids.

        Returns:
            The number of each token's word, from 0. `[CLS]`, `[SEP]` and padding get None.
        """
        ids = self.encode(text) if isinstance(text, str) else [int(token_id) for token_id in text]
        if len(self._word_finder.pieces) != len(self):  # tokens were added since the finder was built
            del self._word_finder
        special_ids = {self.cls_token_id, self.sep_token_id, self.pad_token_id}
        word_ids: list[int | None] = []
        word = -1
        for token_id, starts_word in zip(ids, self._word_finder.starts(ids), strict=True):
            if starts_word and token_id not in special_ids:
                word += 1
            word_ids.append(None if token_id in special_ids else word)
        return word_ids

    @cached_property
    def _word_finder(self) -> WordFinder:
        return WordFinder(self, self.dictionary)
